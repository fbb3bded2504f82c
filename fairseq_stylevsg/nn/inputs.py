"""What a network is given: a prompt to write from, or an example to learn from."""

from dataclasses import dataclass
from enum import IntEnum

from torch import Tensor

from fairseq_stylevsg.records import SENTENCES

FIRST, LAST = 0, SENTENCES - 1


class Form(IntEnum):
    """Passages of books teach a style but have no end. Told which is which, a model can be asked for a whole story."""

    WHOLE = 0
    PASSAGE = 1
    MID_TALE = 2  # a passage that does not even begin
    SHAPED = 3  # never trained on: between the first two, for a style known from passages alone


@dataclass(frozen=True)
class Prompt:
    style: int
    photos: Tensor  # n x D, centred
    concepts: list[list[int]]  # for each photo, WORDS_PER_PHOTO concept numbers
    form: Form = Form.WHOLE
    hero: str = ""
    about: str = ""


@dataclass(frozen=True)
class Example:
    prompt: Prompt
    sentences: list[list[int]]  # tokens, each closed by eos
    features: Tensor  # n x D, the sentences' CLIP features, centred


def places(count: int) -> list[int]:
    """Each photo's place among the five of a training story. Only the first opens and only the last closes."""
    middle = [1 + (2 * n + 1) * (LAST - 1) // (2 * (count - 2)) for n in range(count - 2)]
    return [FIRST, *middle, LAST][:count]
