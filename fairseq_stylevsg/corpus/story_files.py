"""Reading stories in any of three layouts: our records, VIST's story-in-sequence JSON, and the StyleVSG authors'."""

from collections import defaultdict
from collections.abc import Sequence, Set
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import Any

from fairseq_stylevsg.corpus.names import Names, from_vist
from fairseq_stylevsg.corpus.skipped import Skipped
from fairseq_stylevsg.errors import InputError
from fairseq_stylevsg.files import read_text
from fairseq_stylevsg.records import SENTENCES, Story, parse_json, stories_from_json
from fairseq_stylevsg.safety import is_offensive
from fairseq_stylevsg.text import PLACEHOLDER, detokenise, finish_sentence, words_of

MAX_SENTENCE_WORDS = 100


def read_story_file(path: Path) -> list[Story]:
    """For the authors' layout, `path` is `raw/texts.SPLIT`."""
    if path.stem == "texts" and path.parent.name == "raw":
        return _from_authors(path)
    values = parse_json(read_text(path), path)
    if len(values) == 1 and isinstance(values[0][1], dict) and "annotations" in values[0][1]:
        return _from_vist_json(values[0][1]["annotations"], path)
    return stories_from_json(values, path)


def _from_vist_json(annotations: Any, path: Path) -> list[Story]:
    parts = defaultdict(list)
    try:
        for (annotation,) in annotations:
            parts[str(annotation["story_id"])].append(annotation)
        for sentences in parts.values():
            sentences.sort(key=lambda part: int(part["worker_arranged_photo_order"]))
        return [
            Story(
                story_id,
                album_id=str(sentences[0].get("album_id") or "") or None,
                photo_ids=tuple(str(part["photo_flickr_id"]) for part in sentences),
                sentences=tuple(part["text"].strip() for part in sentences),  # `text` has VIST's own placeholders
            )
            for story_id, sentences in parts.items()
        ]
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise InputError(f"{path}: not VIST's story-in-sequence format (an annotation fails on {error})") from None


def _from_authors(path: Path) -> list[Story]:
    split, processed = path.suffix[1:], path.parent.parent / "processed"
    texts = read_text(path).strip().split("\n")
    columns = []
    for other in (processed / f"{split}.tgt.sen.pos", processed / f"img_seq.{split}"):
        columns.append(read_text(other).strip().split("\n"))
        if len(columns[-1]) != len(texts):
            raise InputError(f"{other} has {len(columns[-1])} lines but {path} has {len(texts)}; they must pair up")
    stories = []
    for n, (text, numbers, photos) in enumerate(zip(texts, *columns)):
        if len(text.split()) != len(numbers.split()):
            raise InputError(f"{path}, line {n + 1}: its tokens and their sentence numbers differ in count")
        groups = groupby(zip(numbers.split(), text.split()), key=lambda pair: pair[0])
        sentences = tuple(" ".join(token for _, token in group) for _, group in groups)
        stories.append(Story(str(n), photo_ids=tuple(photos.split()), sentences=sentences))
    return stories


def normalise(stories: list[Story]) -> list[Story]:
    """Cased, untokenised sentences with placeholders for names, however the file had them."""
    cased = [s for story in stories if not _is_lower(story) for s in story.sentences]
    names = Names([sentence for sentence in cased if not PLACEHOLDER.search(sentence)])

    def clean(sentence: str, lower: bool) -> str:
        sentence = detokenise(" ".join(sentence.replace("’", "'").split()))
        return finish_sentence(from_vist(sentence) if lower else names.replace(sentence)[0])

    return [replace(s, sentences=tuple(clean(sentence, _is_lower(s)) for sentence in s.sentences)) for s in stories]


def _is_lower(story: Story) -> bool:
    return story.full_text == story.full_text.lower()


def text_key(sentences: Sequence[str]) -> str:
    """Equal for two copies of a story, however each was cased and tokenised."""
    return "".join(words_of(" ".join(sentences)))


def usable_stories(
    stories: list[Story], path: Path, keep_offensive: bool, skipped: Skipped, held_out: Set[str] = frozenset()
) -> list[Story]:
    """Those that a model can learn from. `held_out` has the `text_key` of each story in a later split."""
    kept: dict[str, Story] = {}
    for story in stories:
        key = text_key(story.sentences)
        if len(story.sentences) != SENTENCES or not all(map(words_of, story.sentences)):
            skipped.add("story", f"{path}: {story.story_id}", "not five sentences")
        elif max(len(sentence.split()) for sentence in story.sentences) > MAX_SENTENCE_WORDS:
            skipped.add("story", f"{path}: {story.story_id}", f"a sentence of over {MAX_SENTENCE_WORDS} words")
        elif key in kept or key in held_out:
            skipped.add("story", f"{path}: {story.story_id}", "repeats another" if key in kept else "also held out")
        elif not keep_offensive and any(map(is_offensive, story.sentences)):
            skipped.add("story", f"{path}: {story.story_id}", "offensive")
        else:
            kept[key] = story
    return list(kept.values())
