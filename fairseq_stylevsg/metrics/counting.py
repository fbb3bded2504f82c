"""The n-gram counts behind BLEU and CIDEr, for all stories and references at once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from fairseq_stylevsg.metrics.pairing import Case

ORDERS = 4


@dataclass(frozen=True)
class Ngrams:
    """The n-grams of one order. Each array has an entry for every distinct n-gram of every text."""

    text: np.ndarray
    count: np.ndarray  # in that text
    in_story: np.ndarray  # its count in the story of the same case
    in_references: np.ndarray  # its highest count in one of that case's references
    cases_using: np.ndarray  # how many cases have it in a reference


class Texts:
    """Every case's story and references, numbered in one run."""

    def __init__(self, cases: Sequence[Case]) -> None:
        texts = [text for case in cases for text in (case.tokens, *case.references)]
        self.case = np.repeat(np.arange(len(cases)), [1 + len(case.references) for case in cases])
        self.is_story = np.diff(self.case, prepend=-1) > 0
        self.length = np.array([len(text) for text in texts])
        numbers = {word: n for n, word in enumerate(dict.fromkeys(chain(*texts)))}
        self.words = np.fromiter(map(numbers.__getitem__, chain(*texts)), np.int64)

    def ngrams(self) -> Iterator[Ngrams]:
        """Orders 1 to 4. An n-gram's number comes from its last word and the number of the words before that."""
        owner, size = np.repeat(np.arange(len(self.length)), self.length), len(self.words)
        numbers = np.zeros(size + 1, np.int64)
        for n in range(ORDERS):
            _, numbers = np.unique(numbers[:-1] * size + self.words[n:], return_inverse=True)
            within_a_text = owner[: len(numbers)] == owner[n:]
            keys, count = np.unique((owner[n:] * size + numbers)[within_a_text], return_counts=True)
            yield self._counted(*np.divmod(keys, size), count)

    def _counted(self, text: np.ndarray, gram: np.ndarray, count: np.ndarray) -> Ngrams:
        size = len(self.words)
        keys, slot = np.unique(self.case[text] * size + gram, return_inverse=True)  # one slot for each case and n-gram
        in_story, in_references = np.zeros((2, len(keys)), np.int64)
        np.maximum.at(in_story, slot, count * self.is_story[text])
        np.maximum.at(in_references, slot, count * ~self.is_story[text])
        cases_using = np.bincount(keys[in_references > 0] % size, minlength=size)
        return Ngrams(text, count, in_story[slot], in_references[slot], cases_using[gram])

    def sum(self, grams: Ngrams, values: np.ndarray) -> np.ndarray:
        """For each text, the sum of its n-grams' values."""
        return np.bincount(grams.text, values, minlength=len(self.length))
