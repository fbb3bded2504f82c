"""Edits: story records with the `original` beside them, and the training pairs that they yield."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path

from rapidfuzz.distance import DamerauLevenshtein

from fairseq_stylevsg.errors import InputError
from fairseq_stylevsg.metrics.inputs import collect
from fairseq_stylevsg.metrics.tokens import split_sentences, tokenise
from fairseq_stylevsg.records import Story

Sentences = tuple[str, ...]
MAX_WORDS = 200  # in a story that an editor reads


@dataclass(frozen=True)
class Edit:
    story: Story  # the record, for its id and photos
    before: Sentences
    after: Sentences


def sentences_of(story: Story) -> Sentences:
    return tuple(" ".join(sentence.split()) for sentence in story.sentences or split_sentences(story.text or ""))


def tokens_of(sentences: Sequence[str]) -> list[str]:
    return tokenise(" ".join(sentences))


def type_token_ratio(tokens: Sequence[str]) -> float:
    return len(set(tokens)) / max(len(tokens), 1)


def variety_gain(before: Sentences, after: Sentences) -> float:
    return type_token_ratio(tokens_of(after)) - type_token_ratio(tokens_of(before))


def distance(before: Sentences, after: Sentences) -> float:
    """Damerau-Levenshtein over tokens, divided by the longer length."""
    return DamerauLevenshtein.normalized_distance(tokens_of(before), tokens_of(after))


def read_edits(path: Path) -> list[Edit]:
    edits = []
    for story in collect(path, "").stories:
        original = story.extra.get("original")
        if isinstance(original, str):
            before = sentences_of(Story("", text=original))
        elif isinstance(original, list) and all(isinstance(sentence, str) for sentence in original):
            before = sentences_of(Story("", sentences=tuple(original)))
        else:
            raise InputError(f"{path}: story {story.story_id} needs `original`, a text or a list of sentences")
        edits.append(Edit(story, before, sentences_of(story)))
    return edits


def by_original(edits: Iterable[Edit]) -> list[list[Edit]]:
    """The edits of each story."""
    groups = defaultdict(list)
    for edit in edits:
        groups[edit.story.story_id, edit.before].append(edit)
    return list(groups.values())


def augmented(edits: Iterable[Edit]) -> Iterator[Edit]:
    """Each version of a story is a source for every version that lies further from the original: 15 pairs from 5."""
    for group in by_original(edits):
        original = group[0].before
        versions = sorted((edit.after for edit in group), key=lambda version: distance(original, version))
        for before, after in combinations([original, *versions], 2):
            yield Edit(group[0].story, before, after)
