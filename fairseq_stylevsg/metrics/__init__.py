"""Scoring stories. Nothing here imports fairseq, and torch is imported only by the metrics that run a network."""

from fairseq_stylevsg.metrics.base import Metric, Settings
from fairseq_stylevsg.metrics.scoring import METRICS, Row, Score, corpus_score, evaluate

__all__ = ["METRICS", "Metric", "Row", "Score", "Settings", "corpus_score", "evaluate"]
