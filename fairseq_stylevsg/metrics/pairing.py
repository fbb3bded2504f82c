"""Pairing stories with references by id, and grouping them as the VIST protocol does."""

import logging
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fairseq_stylevsg.errors import InputError
from fairseq_stylevsg.metrics.inputs import Collection
from fairseq_stylevsg.metrics.tokens import split_sentences, tokenise
from fairseq_stylevsg.records import Story

logger = logging.getLogger(__name__)

GROUPS = ("album", "sequence", "story")
CONSTANT_STORY = (
    "The family got together for a day out.",
    "There were a lot of people there.",
    "We took a lot of pictures of the place.",
    "Everyone was having a great time.",
    "At the end of the day, we were all happy to go home.",
)


@dataclass(frozen=True)
class Case:
    """A group's first story, by its place in the sample, with all of the group's references."""

    place: int
    tokens: list[str]
    references: list[list[str]]


@dataclass(frozen=True)
class Sample:
    """What one row of the table scores: one system's stories in one style."""

    system: str
    style: str | None
    stories: Sequence[Story]
    references: "References | None" = None
    missing: Sequence[str] = ()  # ids of references that have no story
    unknown: Sequence[str] = ()  # ids of stories that have no reference, and are left out
    is_human: bool = False  # the stories are references, so none may be compared with itself

    @cached_property
    def tokens(self) -> list[list[str]]:
        return [tokenise(story.full_text) for story in self.stories]

    @cached_property
    def sentences(self) -> list[Sequence[str]]:
        return [story.sentences or split_sentences(story.full_text) for story in self.stories]

    @cached_property
    def empty(self) -> list[str]:
        return [story.story_id for story, tokens in zip(self.stories, self.tokens) if not tokens]

    @cached_property
    def albums(self) -> np.ndarray:
        """Each story's album, numbered from 0."""
        numbers: dict[Hashable, int] = {}
        return np.array([numbers.setdefault(group_key(story, "album"), len(numbers)) for story in self.stories])

    @cached_property
    def cases(self) -> list[Case]:
        if self.references is None:
            return []
        firsts: dict[Hashable, int] = {}
        for place, story in enumerate(self.stories):
            firsts.setdefault(group_key(self.references.records[story.story_id], self.references.group), place)
        cases = [Case(n, self.tokens[n], list(self.references.tokens[key])) for key, n in firsts.items()]
        for case in cases:
            if self.is_human and case.tokens:
                case.references.remove(case.tokens)
        return [case for case in cases if case.references]


class References:
    """People's stories by id. A record holds them as `references`, or is one itself."""

    def __init__(self, collection: Collection, group: str) -> None:
        if group not in GROUPS:
            raise InputError(f"unknown grouping {group!r}; choose from {', '.join(GROUPS)}")
        _refuse_duplicates(collection.name, collection.stories)
        self.name, self.group = collection.name, group
        self.records = {record.story_id: record for record in collection.stories}

    @cached_property
    def tokens(self) -> dict[Hashable, list[list[str]]]:
        """Each group's references."""
        groups: dict[Hashable, list[list[str]]] = defaultdict(list)
        blank = []
        for record in self.records.values():
            told = [tokens for parts in _told(record) if (tokens := tokenise(" ".join(parts)))]
            groups[group_key(record, self.group)] += told
            if not told:
                blank.append(record.story_id)
        if len(blank) < len(self.records):  # a file of bare photo sequences still serves for grounding
            warn(self.name, "records without a reference story", blank)
        return groups

    def pair(self, system: str, style: str | None, stories: Sequence[Story]) -> Sample:
        """Puts stories in the references' order, so that an album's first story is the same for every system."""
        by_id = {story.story_id: story for story in stories}
        if "#1" in self.records and by_id.keys() != self.records.keys():
            raise InputError(f"{self.name} has no ids, and {system} does not match it line for line; add `story_id`")
        paired = [self._join(system, by_id[key], record) for key, record in self.records.items() if key in by_id]
        if not paired:
            raise InputError(
                f"{system} and {self.name} share no story id: "
                f"one has {listed(list(by_id), 3)}, the other {listed(list(self.records), 3)}"
            )
        missing, unknown = [k for k in self.records if k not in by_id], [k for k in by_id if k not in self.records]
        return Sample(system, style, paired, self, missing, unknown)

    def _join(self, system: str, story: Story, record: Story) -> Story:
        if story.photo_ids and record.photo_ids and story.photo_ids != record.photo_ids:
            raise InputError(
                f"story {story.story_id} has other photo_ids in {system} than in {self.name}; "
                "score it against the references that it was numbered by"
            )
        photos, photo_ids = record.photos or story.photos, record.photo_ids or story.photo_ids
        return replace(story, album_id=record.album_id, photos=photos, photo_ids=photo_ids)

    def baselines(self, like: Sample) -> list[Sample]:
        """One story for every sequence, and each sequence's first reference, in place of a sample's stories."""
        constant = [replace(story, sentences=CONSTANT_STORY) for story in like.stories]
        human = []
        for story in like.stories:
            first = next((parts for parts in _told(self.records[story.story_id]) if "".join(parts)), ())
            human.append(replace(story, sentences=first if len(first) > 1 else (), text=" ".join(first)))
        return [
            Sample("constant story", like.style, constant, self),
            Sample("human", like.style, human, self, is_human=True),
        ]


def samples_of(collection: Collection, references: References | None, default_style: str | None) -> list[Sample]:
    """One sample for each style in a collection."""
    by_style = defaultdict(list)
    for story in collection.stories:
        by_style[story.style or default_style].append(story)
    if not any(story.sentences or story.text is not None for story in collection.stories):
        raise InputError(f"{collection.name}: no record has `sentences` or `text`, so there is nothing to score")
    samples = []
    for style, stories in by_style.items():
        _refuse_duplicates(collection.name, stories)
        pair = references.pair if references else Sample
        samples.append(pair(collection.name, style, stories))
    return samples


def group_key(story: Story, group: str) -> Hashable:
    """A story without an album is grouped by its photos, and one without those stands alone."""
    if group == "album" and story.album_id:
        return "album", story.album_id
    if group != "story" and (sequence := story.photo_ids or story.photos):
        return "sequence", sequence
    return "story", story.story_id


def _told(record: Story) -> Sequence[tuple[str, ...]]:
    return record.references or [record.sentences or (record.full_text,)]


def _refuse_duplicates(name: str, stories: Sequence[Story]) -> None:
    if twice := [key for key, count in Counter(story.story_id for story in stories).items() if count > 1]:
        raise InputError(f"{name}: duplicate story ids: {listed(twice)}; keep one record for each")


def listed(names: Sequence[str], limit: int = 10) -> str:
    return ", ".join(names[:limit]) + (f" and {len(names) - limit} more" if len(names) > limit else "")


def warn(where: str, what: str, names: Sequence[str]) -> None:
    if names:
        logger.warning("%s: %s (%d): %s", where, what, len(names), listed(names))
