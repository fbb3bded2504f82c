"""The part of a prepared dataset that people wrote, which is all that stories are judged by."""

import hashlib
from collections.abc import Iterable
from typing import TYPE_CHECKING

from fairseq_stylevsg.records import FACTUAL, Story

if TYPE_CHECKING:
    from fairseq_stylevsg.corpus.databin import DataBin


def book_passages(data: "DataBin", split: str, style: str) -> list[Story]:
    """A style's passages without the model-written tales, which name no book. Factual stories are all kept."""
    return [story for story in data.stories(split, style) if story.source or style == FACTUAL]


def fingerprint(texts: Iterable[str]) -> str:
    return hashlib.sha256("\n".join(texts).encode()).hexdigest()[:8]
