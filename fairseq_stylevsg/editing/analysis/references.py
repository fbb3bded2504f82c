"""People's versions of stories, by story id."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from fairseq_stylevsg.editing.edits import sentences_of, tokens_of
from fairseq_stylevsg.metrics.pairing import Case
from fairseq_stylevsg.records import read_stories

References = dict[str, list[list[str]]]


def read_references(paths: Iterable[Path]) -> References:
    """A record holds them as `references`, or is one itself, as an edit is. Several may share an id."""
    found = defaultdict(list)
    for story in (story for path in paths for story in read_stories(path)):
        for text in story.references or [sentences_of(story)]:
            if tokens := tokens_of(text):
                found[story.story_id].append(tokens)
    return dict(found)


def cases_of(ids: Sequence[str], texts: Sequence[Sequence[str]], references: References) -> list[Case]:
    return [Case(n, tokens_of(text), references[key]) for n, (key, text) in enumerate(zip(ids, texts))]
