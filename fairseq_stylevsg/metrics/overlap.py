"""The word-overlap metrics of the VIST protocol. The tests hold each to pycocoevalcap's value."""

from abc import abstractmethod
from collections.abc import Sequence

import numpy as np

from fairseq_stylevsg.metrics.base import Metric, Undefined, averaged
from fairseq_stylevsg.metrics.counting import ORDERS, Texts
from fairseq_stylevsg.metrics.pairing import Case, Sample


class OverlapMetric(Metric):
    """Scores each group's first story against all of the group's references."""

    variant: str

    def lacks(self, sample: Sample) -> str | None:
        return (
            None if sample.references and any(sample.references.tokens.values()) else "people's stories (--references)"
        )

    def signature(self, sample: Sample) -> str:
        return f"{self.variant}|group:{self.settings.group}|tok:vist|scale:100"

    def statistics(self, sample: Sample) -> np.ndarray:
        if not sample.cases:
            raise Undefined("no story has a reference to be compared with")
        found = self.compare(sample.cases)
        rows = np.zeros((len(sample.stories), found.shape[1]))
        rows[[case.place for case in sample.cases]] = found
        return rows

    @abstractmethod
    def compare(self, cases: Sequence[Case]) -> np.ndarray:
        """Cases x statistics."""


class Bleu(OverlapMetric):
    """Corpus BLEU-4 (Papineni et al., 2002), without smoothing."""

    variant = "order:4|smooth:none|length:closest"

    def compare(self, cases: Sequence[Case]) -> np.ndarray:
        lengths = np.array([len(case.tokens) for case in cases])
        closest = [min((abs(len(r) - len(case.tokens)), len(r)) for r in case.references)[1] for case in cases]
        texts, matched = Texts(cases), []
        for grams in texts.ngrams():
            clipped = np.minimum(grams.in_story, grams.in_references)
            matched.append(texts.sum(grams, clipped)[texts.is_story])
        return np.column_stack([lengths, closest, *matched, *(np.maximum(lengths - n, 0) for n in range(ORDERS))])

    def score(self, sums: np.ndarray) -> np.ndarray:
        length, wanted, matched, total = sums[:, 0], sums[:, 1], sums[:, 2:6], sums[:, 6:]
        brevity = np.exp(np.minimum(0, 1 - wanted / np.maximum(length, 1)))
        return 100 * brevity * (matched / np.maximum(total, 1)).prod(axis=1) ** 0.25


class RougeL(OverlapMetric):
    """ROUGE-L (Lin, 2004) as the COCO toolkit has it: the best precision and the best recall over the references."""

    BETA = 1.2
    variant = f"beta:{BETA}"

    def compare(self, cases: Sequence[Case]) -> np.ndarray:
        from rapidfuzz.distance import LCSseq

        scores = []
        for case in cases:
            common = [LCSseq.similarity(case.tokens, reference) for reference in case.references]
            precision = max(common) / max(len(case.tokens), 1)
            recall = max(n / len(reference) for n, reference in zip(common, case.references))
            scores.append(recall and (1 + self.BETA**2) * precision * recall / (recall + self.BETA**2 * precision))
        return averaged(100 * np.array(scores))


class Cider(OverlapMetric):
    """CIDEr-D (Vedantam et al., 2015), with n-gram weights from the references of the groups being scored."""

    SIGMA = 6
    variant = f"variant:D|sigma:{SIGMA}|idf:scored-groups"

    def compare(self, cases: Sequence[Case]) -> np.ndarray:
        if len(cases) < 2:
            raise Undefined("CIDEr weighs words by how few groups use them, which takes at least two groups")
        texts, cosines = Texts(cases), []
        story = np.flatnonzero(texts.is_story)[texts.case]  # for each text, the story of its case
        for grams in texts.ngrams():
            squared_idf = np.log(len(cases) / np.maximum(grams.cases_using, 1)) ** 2
            norms = np.sqrt(texts.sum(grams, grams.count**2 * squared_idf))
            products = texts.sum(grams, np.minimum(grams.in_story, grams.count) * grams.count * squared_idf)
            cosines.append(products / np.where(products > 0, norms * norms[story], 1))
        penalty = np.exp(-((texts.length - texts.length[story]) ** 2) / (2 * self.SIGMA**2))
        scores, cases_of = (penalty * np.mean(cosines, axis=0))[~texts.is_story], texts.case[~texts.is_story]
        return averaged(1000 * np.bincount(cases_of, scores) / np.bincount(cases_of))
