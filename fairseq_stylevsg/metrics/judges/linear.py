"""A style classifier that trains in seconds: logistic regression on TF-IDF of words and word pairs."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression


def _vectoriser(vocabulary: list[str] | None = None) -> TfidfVectorizer:
    # The pattern skips punctuation and the name mark, whose frequency tells how a corpus was prepared.
    return TfidfVectorizer(
        lowercase=False, token_pattern=r"[a-z]+", ngram_range=(1, 2), min_df=2, sublinear_tf=True, vocabulary=vocabulary
    )


def train_classifier(texts: Sequence[str], labels: Sequence[int], folder: Path) -> None:
    vectoriser = _vectoriser()
    model = LogisticRegression(C=10, class_weight="balanced", max_iter=1000)
    model.fit(vectoriser.fit_transform(texts), labels)
    terms = np.frombuffer("\n".join(vectoriser.get_feature_names_out()).encode(), np.uint8)
    np.savez(folder / "linear.npz", terms=terms, idf=vectoriser.idf_, weights=model.coef_, bias=model.intercept_)


def classify(texts: Sequence[str], folder: Path) -> list[int]:
    with np.load(folder / "linear.npz") as saved:
        vectoriser = _vectoriser(saved["terms"].tobytes().decode().split("\n"))
        vectoriser.idf_ = saved["idf"]
        logits = vectoriser.transform(texts) @ saved["weights"].T + saved["bias"]
    return (logits.argmax(axis=1) if logits.shape[1] > 1 else (logits[:, 0] > 0).astype(int)).tolist()
