"""Measures mining: its speed beside a plain open_clip loop, and its recall on captioned photos.

    python benchmarks/mining.py speed PHOTO_DIR STORIES.jsonl
    python benchmarks/mining.py recall PHOTO_DIR CAPTIONS.tsv

`speed` starts from an empty cache of sentences. Both sides parse, embed each sentence and its noun chunks, and search
the same photo features. CAPTIONS.tsv has the columns photo, style and caption, under a header.
"""

import argparse
import csv
import os
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
import open_clip
import torch

from fairseq_stylevsg.corpus.mining import nearest_photos, queries
from fairseq_stylevsg.corpus.parsing import english, parse
from fairseq_stylevsg.encoders.cache import FeatureCache
from fairseq_stylevsg.encoders.clip import DEFAULT_ENCODER, load_clip
from fairseq_stylevsg.encoders.photos import PHOTO_SUFFIXES
from fairseq_stylevsg.files import list_files, read_text
from fairseq_stylevsg.hardware import keep_freed_memory
from fairseq_stylevsg.records import read_stories
from fairseq_stylevsg.text import fill_names


def asked(sentences: list[str]) -> np.ndarray:
    cache = FeatureCache(load_clip())
    return queries(cache.texts(sentences), parse(sentences), cache)


@torch.no_grad()
def plain_loop(sentences: list[str], pool: torch.Tensor) -> tuple[list[int], float]:
    """Eq. 2 as written, one batch for each sentence and its chunks. Returns the photos and the seconds."""
    model, tokenizer = open_clip.create_model(DEFAULT_ENCODER).eval(), open_clip.get_tokenizer("ViT-B-32")
    chosen, start = [], time.perf_counter()
    for sentence in sentences:
        chunks = [f"a photo of {chunk.text}" for chunk in english()(sentence, disable=["ner"]).noun_chunks]
        scores = model.encode_text(tokenizer([sentence, *chunks]), normalize=True) @ pool.T
        chosen.append(int((scores[0] + (scores[1:].mean(dim=0) if chunks else 0)).argmax()))
    return chosen, time.perf_counter() - start


def speed(pool: np.ndarray, stories: Path, count: int, plain_count: int) -> None:
    sentences = [fill_names(sentence) for story in read_stories(stories) for sentence in story.sentences][:count]
    english()
    with tempfile.TemporaryDirectory() as os.environ["STYLEVSG_CACHE"]:
        start = time.perf_counter()
        wanted = asked(sentences)
        nearest_photos(wanted, pool)
        ours = len(sentences) / (time.perf_counter() - start)
    sample = slice(None, None, len(sentences) // plain_count)
    chosen, seconds = plain_loop(sentences[sample], torch.from_numpy(pool).float())
    same = np.mean(nearest_photos(wanted[sample], pool, correct_hubs=False) == chosen)
    plain = len(chosen) / seconds
    print(f"sentences/s: ours {ours:.0f}, plain {plain:.1f}, {ours / plain:.0f} times; Eq. 2 agrees on {same:.0%}")


def recall(pool: np.ndarray, names: list[str], captions: Path, styles: list[str]) -> None:
    by_style = defaultdict(list)
    for row in csv.DictReader(read_text(captions).splitlines(), delimiter="\t", quoting=csv.QUOTE_NONE):
        by_style[row["style"]].append(row)
    for style in styles or by_style:
        rows = [row for row in by_style[style] if row["photo"] in names]
        wanted = asked([row["caption"] for row in rows])
        for label, corrected in (("Eq. 2", False), ("corrected", True)):
            found = nearest_photos(wanted, pool, corrected)
            right = np.mean([names[n] == row["photo"] for n, row in zip(found, rows)])
            print(f"{style}, {len(rows)} captions, {len(pool)} photos, {label}: recall at 1 {right:.1%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("measure", choices=["speed", "recall"])
    parser.add_argument("photos", type=Path)
    parser.add_argument("texts", type=Path)
    parser.add_argument("--sentences", type=int, default=5000)
    parser.add_argument("--plain-sentences", type=int, default=100, help="an even sample of them, for the plain loop")
    parser.add_argument("--styles", nargs="*", default=[], help="of the captions (default: all)")
    args = parser.parse_args()
    keep_freed_memory()
    cache = FeatureCache(load_clip())
    keys, _ = cache.add_photos(list_files(args.photos, PHOTO_SUFFIXES))
    pool = cache.features(keys.values())
    if args.measure == "speed":
        speed(pool, args.texts, args.sentences, args.plain_sentences)
    else:
        recall(pool, [path.name for path in keys], args.texts, args.styles)


if __name__ == "__main__":
    main()
