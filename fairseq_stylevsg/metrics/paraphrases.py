"""Cutting METEOR's paraphrase table down to the pairs that can match.

Java spends longer loading all five million pairs than aligning a test set. Here a phrase is hashed as the sum of a
random weight for each byte, which NumPy does for the whole table in a second. A collision only keeps a needless
pair, and the pairs kept stay in order, so the alignments are the same.
"""

import gzip
import zlib
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from fairseq_stylevsg.metrics.pairing import Case

LONGEST_PHRASE = 7  # words, in the English table
BUCKETS = 2**26
NEWLINE = ord("\n")
WEIGHTS = np.random.default_rng(0).integers(BUCKETS, size=256, dtype=np.uint32)
WEIGHTS[[NEWLINE, ord(" ")]] = 0  # so a phrase's hash is the sum of its words' hashes


def write_relevant(table: Path, cases: Sequence[Case], destination: Path) -> None:
    """Keeps the pairs that have one phrase in a story and the other in a reference from the same eighth of cases."""
    in_stories, in_references = np.zeros((2, BUCKETS), np.uint8)
    for bit in range(8):
        in_stories[_phrases_of([case.tokens for case in cases[bit::8]])] |= 1 << bit
        in_references[_phrases_of([reference for case in cases[bit::8] for reference in case.references])] |= 1 << bit

    def relevant(block: bytes) -> bytes:
        starts, hashes = _lines(block)
        _, first, second = hashes.reshape(-1, 3).T
        found = np.flatnonzero(in_stories[first] & in_references[second] | in_stories[second] & in_references[first])
        return b"".join(block[start:end] for start, end in zip(starts[3 * found], starts[3 * found + 3]))

    with ThreadPoolExecutor(1) as pool:  # hashes one block while the next is unzipped
        destination.write_bytes(gzip.compress(b"".join(pool.map(relevant, _blocks(table))), compresslevel=0))


def _lines(text: bytes) -> tuple[np.ndarray, np.ndarray]:
    """The offsets at which lines start and the text ends, and each line's hash."""
    codes = np.frombuffer(text, np.uint8)
    starts = np.append(0, np.flatnonzero(codes == NEWLINE) + 1)
    return starts, np.add.reduceat(WEIGHTS.take(codes), starts[:-1], dtype=np.uint32) % BUCKETS


def _phrases_of(texts: Sequence[list[str]]) -> np.ndarray:
    """The hashes of every run of words that could be a phrase."""
    _, words = _lines("".join("\n".join(tokens) + "\n" for tokens in texts).encode())
    runs = [words]
    for length in range(1, LONGEST_PHRASE):
        runs.append(runs[-1][:-1] + words[length:])
    return np.concatenate(runs) % BUCKETS


def _blocks(table: Path) -> Iterator[bytes]:
    """Whole entries. Each is three lines: a probability and two phrases."""
    unzip, unfinished = zlib.decompressobj(wbits=31), b""
    with table.open("rb") as file:
        while zipped := file.read(2**18):
            text = unfinished + unzip.decompress(zipped)
            whole = text.rsplit(b"\n", text.count(b"\n") % 3 + 1)[0] + b"\n"
            unfinished = text[len(whole) :]
            yield whole
