"""Cutting METEOR's paraphrase table down to the pairs that can match.

Java spends longer loading all five million pairs than aligning a test set. The pairs kept stay in order, so the
alignments are the same.
"""

import gzip
from collections import defaultdict
from collections.abc import Sequence
from itertools import count
from pathlib import Path

import numpy as np

from fairseq_stylevsg.files import cache_folder, replacing
from fairseq_stylevsg.metrics.pairing import Case
from fairseq_stylevsg.metrics.tokens import ngrams

LONGEST_PHRASE = 7  # words, in the English table


def write_relevant(table: Path, cases: Sequence[Case], destination: Path) -> None:
    """Keeps the pairs with one phrase in some story, and the other's words or word pairs all in some references."""
    phrases, pairs = _indexed(table)
    in_stories = {" ".join(gram) for gram in _ngrams_of([case.tokens for case in cases], LONGEST_PHRASE)}
    told = np.fromiter(map(in_stories.__contains__, phrases), bool, len(phrases))
    pairs = pairs[told[pairs[:, 0]] | told[pairs[:, 1]]]

    in_references = _ngrams_of([reference for case in cases for reference in case.references], 2)
    possible = np.zeros(len(phrases), bool)
    for n in np.flatnonzero(np.bincount(pairs.ravel())).tolist():
        words = phrases[n].split()
        possible[n] = (words[0],) in in_references and in_references.issuperset(zip(words, words[1:]))
    pairs = pairs[(told[pairs] & possible[pairs[:, ::-1]]).any(axis=1)]

    # Each entry is a probability, which METEOR skips, and two phrases.
    entries = "".join(f"0\n{phrases[first]}\n{phrases[second]}\n" for first, second in pairs.tolist())
    destination.write_bytes(gzip.compress(entries.encode(), compresslevel=0))


def _ngrams_of(texts: Sequence[list[str]], longest: int) -> set[tuple[str, ...]]:
    return set().union(*(ngrams(tokens, n + 1) for tokens in texts for n in range(longest)))


def _indexed(table: Path) -> tuple[list[str], np.ndarray]:
    """The table's distinct phrases, and its pairs as numbers into them. Built once, and kept in the cache folder."""
    path = cache_folder() / "meteor" / f"paraphrases-{table.stat().st_size}-1.npz"
    if not path.exists():
        _build_index(table, path)
    with np.load(path) as index:
        return index["phrases"].tobytes().decode().split("\n"), index["pairs"]


def _build_index(table: Path, path: Path) -> None:
    numbers: defaultdict[bytes, int] = defaultdict(count().__next__)
    blocks, unfinished = [], b""
    with gzip.open(table) as file:
        while block := file.read(2**18):
            lines = (unfinished + block).split(b"\n")
            whole = (len(lines) - 1) // 3 * 3
            unfinished = b"\n".join(lines[whole:])
            del lines[whole:], lines[::3]
            blocks.append(np.fromiter(map(numbers.__getitem__, lines), np.int32, len(lines)))
    with replacing(path) as partial, partial.open("wb") as file:
        phrases = np.frombuffer(b"\n".join(numbers), np.uint8)
        np.savez(file, phrases=phrases, pairs=np.concatenate(blocks).reshape(-1, 2))
