"""What an editor is given: the user's choices, and drafts."""

from dataclasses import dataclass
from pathlib import Path

from fairseq_stylevsg.editing.edits import Sentences
from fairseq_stylevsg.records import Story


@dataclass(frozen=True)
class Editing:
    merge: bool = False  # let a story with photos gain or lose sentences
    candidates: int = 16  # that `post_edit_lm` samples for a story
    caution: float = 0.0  # nats more that a candidate of `post_edit_lm` must score to replace the original
    beam: int = 5  # of the paper's editors
    photos: Path | None = None  # where `photo_ids` are looked up, for an editor that reads photos
    precision: str = "auto"
    seed: int = 1


@dataclass(frozen=True)
class Draft:
    story: Story
    sentences: Sentences
    aligned: bool  # whether each sentence must stay with its photo
