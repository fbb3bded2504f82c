"""SARI (Xu et al., 2016): how well a revision keeps, deletes and adds n-grams, judged by people's revisions."""

from collections import Counter
from collections.abc import Sequence
from statistics import fmean

import numpy as np

from fairseq_stylevsg.metrics.tokens import ngrams

Grams = Counter[tuple[str, ...]]


def sari_parts(source: Sequence[str], revision: Sequence[str], references: Sequence[Sequence[str]]) -> np.ndarray:
    """Keeping's F1, deletion's precision and addition's F1, from 0 to 100. SARI is their mean.

    This is the authors' definition, in which doing none of an operation scores 0 for it.
    """
    parts = []
    for order in (1, 2, 3, 4):
        # The references are pooled, so the source and the revision count once for each.
        old, new = (Counter([*ngrams(text, order)] * len(references)) for text in (source, revision))
        people = Counter(gram for reference in references for gram in ngrams(reference, order))
        added, wanted = (Counter(grams.keys() - old.keys()) for grams in (new, people))
        parts.append([_f1(old & new, old & people), _share(old - new - people, old - new), _f1(added, wanted)])
    return 100 * np.mean(parts, axis=0)


def _share(part: Grams, whole: Grams) -> float:
    return fmean(part[gram] / count for gram, count in whole.items()) if whole else 0.0


def _f1(done: Grams, wanted: Grams) -> float:
    precision, recall = _share(done & wanted, done), _share(done & wanted, wanted)
    return precision and 2 * precision * recall / (precision + recall)
