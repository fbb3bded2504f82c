"""Reading a system's stories, from story records or from what fairseq-generate printed."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from fairseq_stylevsg.errors import InputError
from fairseq_stylevsg.files import read_text
from fairseq_stylevsg.records import Story, parse_json, stories_from_json

Source = str | Path | Sequence[Story]
GENERATED_LINE = re.compile(r"^([SHD])-(\d+)\t(.*)$", re.MULTILINE)


@dataclass(frozen=True)
class Collection:
    """Stories under the name by which tables and messages call them."""

    name: str
    stories: Sequence[Story]


def collect(source: Source, name: str) -> Collection:
    """A file is named by its path, and its photos are found from where it lies."""
    if isinstance(source, str | Path):
        path = Path(source)
        name = str(path)
        source = [replace(s, photos=tuple(str(path.parent / p) for p in s.photos)) for s in _read(path)]
    if not source:
        raise InputError(f"{name}: holds no stories")
    return Collection(name, source)


def _read(path: Path) -> list[Story]:
    text = read_text(path)
    if lines := GENERATED_LINE.findall(text):
        return _from_fairseq(lines, path)
    return stories_from_json(parse_json(text, path), path)


def _from_fairseq(lines: Sequence[tuple[str, str, str]], path: Path) -> list[Story]:
    """An S line names a story and its style. The first D line with its number is the best text for it."""
    stories: list[Story] = []
    places: dict[str, int] = {}
    for kind, number, content in lines:
        if kind == "S":
            story_id, _, style = content.strip().rpartition(" ")
            if not story_id:
                raise InputError(f"{path}: line S-{number} should hold a story id and a style")
            places[number] = len(stories)
            stories.append(Story(story_id, style=style))
        elif number not in places:
            raise InputError(f"{path}: line {kind}-{number} follows no S line; give all that fairseq-generate printed")
        elif kind == "D" and stories[places[number]].text is None:
            stories[places[number]] = replace(stories[places[number]], text=content.partition("\t")[2])
    return stories
