"""The word-overlap metrics of the VIST protocol. The tests hold each to pycocoevalcap's value."""

import math
from abc import abstractmethod
from collections import Counter
from collections.abc import Sequence

import numpy as np

from fairseq_stylevsg.metrics.base import Metric, Undefined, averaged
from fairseq_stylevsg.metrics.pairing import Case, Sample
from fairseq_stylevsg.metrics.tokens import ngrams

ORDERS = (1, 2, 3, 4)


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
    """Corpus BLEU-4 (Papineni et al., 2002) from sacreBLEU's counts, without smoothing."""

    variant = "order:4|smooth:none|length:closest"

    def compare(self, cases: Sequence[Case]) -> np.ndarray:
        from sacrebleu.metrics import BLEU

        bleu = BLEU(tokenize="none", effective_order=True)  # which only quiets a warning: the counts are the same
        found = (bleu.sentence_score(" ".join(c.tokens), [" ".join(r) for r in c.references]) for c in cases)
        return np.array([[one.sys_len, one.ref_len, *one.counts, *one.totals] for one in found], float)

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
        return averaged(1000 * np.mean([self._similarities(cases, order) for order in ORDERS], axis=0))

    def _similarities(self, cases: Sequence[Case], order: int) -> list[float]:
        counts = [[Counter(ngrams(reference, order)) for reference in case.references] for case in cases]
        groups_using = Counter(gram for group in counts for gram in set().union(*group))
        unseen = math.log(len(cases)) ** 2
        squared_idf = {gram: math.log(len(cases) / n) ** 2 for gram, n in groups_using.items()}

        def norm(grams: Counter[tuple[str, ...]]) -> float:
            return math.sqrt(sum(n * n * squared_idf.get(gram, unseen) for gram, n in grams.items()))

        means = []
        for case, group in zip(cases, counts):
            ours = Counter(ngrams(case.tokens, order))
            our_norm, total = norm(ours), 0.0
            for reference, theirs in zip(case.references, group):
                shared = ours.keys() & theirs.keys()
                if product := math.fsum(min(ours[g], theirs[g]) * theirs[g] * squared_idf[g] for g in shared):
                    penalty = math.exp(-((len(case.tokens) - len(reference)) ** 2) / (2 * self.SIGMA**2))
                    total += penalty * product / (our_norm * norm(theirs))
            means.append(total / len(group))
        return means
