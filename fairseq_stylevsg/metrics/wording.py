"""Metrics that read only the stories' words: repetition, diversity, openings and copying."""

from collections import Counter
from functools import cached_property

import numpy as np

from fairseq_stylevsg.metrics.base import Metric, Undefined, averaged
from fairseq_stylevsg.metrics.books import book_passages, fingerprint
from fairseq_stylevsg.metrics.pairing import Sample
from fairseq_stylevsg.metrics.tokens import ngrams, only_words, tokenise
from fairseq_stylevsg.records import FACTUAL
from fairseq_stylevsg.text import opens_mid_tale


class Repetition(Metric):
    """The percentage of word trigrams that already occurred earlier in their own story."""

    higher_is_better = False

    def signature(self, sample: Sample) -> str:
        return "order:3|tok:vist-words|scale:100"

    def statistics(self, sample: Sample) -> np.ndarray:
        trigrams = (list(ngrams(only_words(tokens), 3)) for tokens in sample.tokens)
        return np.array([[100 * (len(grams) - len(set(grams))), len(grams)] for grams in trigrams], float)


class DistinctBigrams(Metric):
    """Distinct bigrams over all bigrams. It falls as stories are added, so compare only sets of one size."""

    decimals = 3

    def signature(self, sample: Sample) -> str:
        return "order:2|tok:vist|scale:1"

    def statistics(self, sample: Sample) -> np.ndarray:
        # A bigram's one credit is shared among its uses. Counting afresh in each resample would bias the interval,
        # since an album drawn twice adds nothing distinct.
        bigrams = [list(ngrams(tokens, 2)) for tokens in sample.tokens]
        uses = Counter(gram for grams in bigrams for gram in grams)
        return np.array([[sum(1 / uses[gram] for gram in grams), len(grams)] for grams in bigrams], float)


class CommonestOpening(Metric):
    """The percentage of stories that start with the commonest five tokens."""

    higher_is_better = False

    def signature(self, sample: Sample) -> str:
        return "tokens:5|tok:vist|scale:100"

    def statistics(self, sample: Sample) -> np.ndarray:
        openings = [tuple(tokens[:5]) for tokens in sample.tokens]
        commonest = Counter(openings).most_common(1)[0][0]
        return averaged([100.0 * (opening == commonest) for opening in openings])


class MidTale(Metric):
    """The percentage of stories whose first words lean on something before them."""

    higher_is_better = False

    def signature(self, sample: Sample) -> str:
        return "rule:first-words|tok:vist|scale:100"

    def statistics(self, sample: Sample) -> np.ndarray:
        return averaged([100.0 * opens_mid_tale(" ".join(tokens[:20])) for tokens in sample.tokens])


class Copied(Metric):
    """The percentage of words that lie in a run of eight which also occurs in a training passage of any book."""

    RUN = 8
    higher_is_better = False

    def lacks(self, sample: Sample) -> str | None:
        return None if self.settings.data else "the prepared dataset (--data)"

    @cached_property
    def passages(self) -> list[str]:
        from fairseq_stylevsg.corpus.databin import DataBin

        assert self.settings.data
        data = DataBin(self.settings.data)
        styles = [style for style in data.styles if style != FACTUAL]
        return [story.full_text for style in styles for story in book_passages(data, "train", style)]

    def signature(self, sample: Sample) -> str:
        return f"run:{self.RUN}|books:{fingerprint(self.passages)}|tok:vist-words|scale:100"

    def statistics(self, sample: Sample) -> np.ndarray:
        if not self.passages:
            raise Undefined(f"{self.settings.data} has no training passages from books")
        stories = [only_words(tokens) for tokens in sample.tokens]
        runs = {run for words in stories for run in ngrams(words, self.RUN)}
        copied = set()
        for passage in self.passages:
            copied |= runs.intersection(ngrams(only_words(tokenise(passage)), self.RUN))
        rows = []
        for words in stories:
            starts = [n for n, run in enumerate(ngrams(words, self.RUN)) if run in copied]
            rows.append([100 * len({start + n for start in starts for n in range(self.RUN)}), len(words)])
        return np.array(rows, float)
