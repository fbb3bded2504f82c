"""Gathering a style's stories from books and story files, and holding some out for validation."""

import logging
import re
import zlib
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from pathlib import Path

from tqdm import tqdm

from fairseq_stylevsg.corpus.books import read_book
from fairseq_stylevsg.corpus.passages import Cutter, Passage
from fairseq_stylevsg.corpus.skipped import Skipped
from fairseq_stylevsg.corpus.story_files import normalise, read_story_file, usable_stories
from fairseq_stylevsg.errors import InputError
from fairseq_stylevsg.files import list_files
from fairseq_stylevsg.records import FACTUAL, Story

logger = logging.getLogger(__name__)

VALID_SHARE = 0.05
BOOK_SUFFIXES = (".txt", ".md")


def check_style_name(style: str) -> None:
    if not re.fullmatch(r"[a-z][a-z0-9_-]{0,39}", style) or style in (FACTUAL, "all"):
        raise InputError(
            f"cannot call a style {style!r}: use lower-case letters, digits, - and _, and not all or factual"
        )


def gather_style(
    style: str, paths: Sequence[Path], cutter: Cutter, max_passages: int | None, skipped: Skipped
) -> tuple[list[Story], list[Story]]:
    """Training and validation stories. Each path is a book, a story file or a folder of them."""
    passages: list[Passage] = []
    tales: list[Story] = []
    for path, name in tqdm(_files(paths), desc=f"{style}: reading", unit=" files", leave=False, disable=None):
        if path.suffix.lower() in BOOK_SUFFIXES:
            passages += _passages(path, name, cutter, skipped)
        elif path.suffix.lower() not in (".jsonl", ".json") and path.stem != "texts":
            raise InputError(f"{path}: a book must be plain text; save it as .txt")
        else:
            stories = [replace(story, photos=(), photo_ids=()) for story in normalise(read_story_file(path))]
            tales += usable_stories(stories, path, cutter.keep_offensive, skipped)
    passages = _best(_distinct(passages, style, skipped), max_passages, style, skipped)
    if not passages and not tales:
        raise InputError(f"style {style}: no five-sentence story could be cut from {', '.join(map(str, paths))}")
    held_out = _held_out(passages, lambda p: p.story.source) or _held_out(
        passages, lambda p: (p.story.source, p.chapter)
    )
    marked = [(replace(p.story, style=style), n in held_out) for n, p in enumerate(passages)]
    marked += [(replace(tale, style=style), _shuffle_key(tale.full_text) < VALID_SHARE) for tale in tales]
    return [story for story, held in marked if not held], [story for story, held in marked if held]


def _files(paths: Sequence[Path]) -> list[tuple[Path, str]]:
    files = []
    for path in paths:
        found = [path] if path.is_file() else list_files(path, (*BOOK_SUFFIXES, ".jsonl"))
        if not found:
            raise InputError(f"{path}: holds no books (.txt) or story files (.jsonl)")
        files += [(file, file.name if file == path else file.relative_to(path).as_posix()) for file in found]
    return files


def _passages(path: Path, name: str, cutter: Cutter, skipped: Skipped) -> list[Passage]:
    try:
        book = read_book(path, name)
    except InputError as error:
        logger.warning("%s", error)
        skipped.add("book", str(path), "unreadable", detail=str(error))
        return []
    passages, left_out = cutter.passages(book)
    if book.dropped:
        skipped.add("paragraph", str(path), "heading, verse, notes or licence", book.dropped)
    for reason, count in left_out.items():
        skipped.add("sentence", str(path), reason, count)
    if len(passages) < 2:
        logger.warning("%s: gave only %d stories; is it English prose?", path, len(passages))
    return passages


def _distinct(passages: list[Passage], style: str, skipped: Skipped) -> list[Passage]:
    """Two editions of a book would put the same text on both sides of the split."""
    seen: set[str] = set()
    kept = []
    for passage in passages:
        if passage.story.full_text in seen or sum(sentence in seen for sentence in passage.story.sentences) > 2:
            skipped.add("story", f"{style}: {passage.story.story_id}", "repeats another")
        else:
            kept.append(passage)
        seen.add(passage.story.full_text)
        seen.update(sentence for sentence in passage.story.sentences if len(sentence) > 50)  # not stock phrases
    return kept


def _best(passages: list[Passage], limit: int | None, style: str, skipped: Skipped) -> list[Passage]:
    if limit is None or len(passages) <= limit:
        return passages
    skipped.add("story", style, "over the limit on passages", len(passages) - limit)
    ranked = sorted(range(len(passages)), key=lambda n: (-passages[n].merit, _shuffle_key(passages[n].story.story_id)))
    return [passages[n] for n in sorted(ranked[:limit])]


def _held_out(passages: list[Passage], part_of: Callable[[Passage], Hashable]) -> set[int]:
    """Whole parts that come to about VALID_SHARE, or nothing where each part is too large to spare."""
    sizes, chosen, total = Counter(map(part_of, passages)), set(), 0
    for part in sorted(sizes, key=_shuffle_key):
        if total < VALID_SHARE * len(passages) and total + sizes[part] <= 2.5 * VALID_SHARE * len(passages):
            chosen.add(part)
            total += sizes[part]
    enough = total >= VALID_SHARE * len(passages) / 2
    return {n for n, passage in enumerate(passages) if enough and part_of(passage) in chosen}


def _shuffle_key(value: Hashable) -> float:
    """A number from 0 to 1 that looks random and is the same in every run."""
    return zlib.crc32(str(value).encode()) / 2**32
