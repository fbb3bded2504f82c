"""Concept words: the everyday nouns through which a model learns what is in a photo.

`concepts.tsv` lists concrete nouns with how often VIST's training captions use each. A concept's number is its line.
"""

from collections.abc import Iterable
from functools import cache
from importlib.resources import files

import torch
import torch.nn.functional as F
from torch import Tensor, nn

WORDS_PER_PHOTO = 4
_IRREGULAR = {"man": "men", "woman": "women", "child": "children", "goose": "geese", "mouse": "mice"}


@cache
def concept_counts() -> dict[str, int]:
    lines = files("fairseq_stylevsg.encoders").joinpath("concepts.tsv").read_text(encoding="utf-8").splitlines()
    return {word: int(count) for word, count in map(str.split, lines)}


def prompt_for(words: str) -> str:
    return f"a photo of {words}"


class ConceptIndex:
    """Finds a list's concepts among words, whether singular or plural."""

    def __init__(self, concepts: Iterable[str]) -> None:
        own = {word: n for n, word in enumerate(concepts)}
        self.numbers = {form: n for word, n in own.items() for form in _forms(word)} | own

    def find(self, words: Iterable[str]) -> list[int]:
        return list(dict.fromkeys(self.numbers[word] for word in words if word in self.numbers))


def _forms(word: str) -> list[str]:
    if word.endswith("ies"):
        return [word[:-3] + "y", word[:-1]]
    if word.endswith(("ches", "shes", "xes", "sses", "oes")):
        return [word[:-1] if word == "shoes" else word[:-2]]
    if word.endswith("s") and not word.endswith(("ss", "us")):
        return ["leaf" if word == "leaves" else word[:-1]]
    if word.endswith("y") and word[-2] not in "aeiou":
        return [word[:-1] + "ies"]
    return [_IRREGULAR.get(word) or word + ("es" if word.endswith(("s", "x", "ch", "sh", "to")) else "s")]


class FeatureSpace(nn.Module):
    """What a model must know of the features that it was trained on: each modality's mean, and the concepts."""

    photo_mean: Tensor
    text_mean: Tensor
    concepts: Tensor
    log_counts: Tensor

    def __init__(self, num_concepts: int, dim: int) -> None:
        super().__init__()
        self.register_buffer("photo_mean", torch.zeros(dim))
        self.register_buffer("text_mean", torch.zeros(dim))
        self.register_buffer("concepts", torch.zeros(num_concepts, dim))
        self.register_buffer("log_counts", torch.zeros(num_concepts))

    # CLIP keeps photos and sentences in two separate cones. Centred, one can stand in for the other.
    def centre_photos(self, features: Tensor) -> Tensor:
        return F.normalize(features.to(self.photo_mean) - self.photo_mean, dim=-1)

    def centre_texts(self, features: Tensor) -> Tensor:
        return F.normalize(features.to(self.text_mean) - self.text_mean, dim=-1)

    def name_photos(self, features: Tensor) -> Tensor:
        """Each photo's best concepts, best first and without near-synonyms: ... x dim -> ... x WORDS_PER_PHOTO.

        Most of a word's mean similarity to the pool is taken off, or the same few words would suit every photo.
        A rare word needs more evidence than a common one, or a snake is told as a saxophone.
        """
        scores = (features.to(self.concepts) - 0.7 * self.photo_mean) @ self.concepts.T + 0.007 * self.log_counts
        centred = F.normalize(self.concepts - self.concepts.mean(0), dim=-1)
        chosen = []
        for _ in range(WORDS_PER_PHOTO):
            chosen.append(scores.argmax(-1))
            scores = scores.masked_fill(centred[chosen[-1]] @ centred.T > 0.75, -torch.inf)
        return torch.stack(chosen, -1)
