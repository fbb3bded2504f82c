"""Results with bootstrap intervals over stories, as text or JSON."""

import json
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from tabulate import tabulate

from fairseq_stylevsg.editing.diff import printable
from fairseq_stylevsg.metrics.bootstrap import interval

RESAMPLES = 1000


@dataclass(frozen=True)
class Estimate:
    value: float | None  # None where it is undefined
    interval: tuple[float, float] | None = None


@dataclass(frozen=True)
class Table:
    name: str
    about: str
    rows: list[dict[str, Any]]
    decimals: int = 3

    def to_text(self) -> str:
        cells = [{column: self._cell(column, value) for column, value in row.items()} for row in self.rows]
        return f"{self.about}\n{tabulate(cells, 'keys', disable_numparse=True)}\n"

    def to_lines(self) -> str:
        return "\n".join(json.dumps({"table": self.name, **row}, default=asdict) for row in self.rows)

    def _cell(self, column: str, value: Any) -> str:
        if isinstance(value, Estimate):
            ends = " to ".join(self._cell(column, end) for end in value.interval or ())
            return self._cell(column, value.value) + (ends and f" ({ends})")
        if isinstance(value, float):
            return f"{value:.2g}" if column == "p" else f"{round(value, self.decimals) + 0.0:.{self.decimals}f}"
        return "n/a" if value is None else printable(str(value))


def finite(value: float) -> float | None:
    return float(value) if np.isfinite(value) else None


def estimate(statistic: Callable[[np.ndarray], float], rows: np.ndarray | Sequence[Any]) -> Estimate:
    """`rows` has one entry for each story. The statistic is NaN where it is undefined."""
    stories = np.asarray(rows, float)
    draws = np.random.default_rng(1).integers(len(stories), size=(RESAMPLES * (len(stories) > 1), len(stories)))
    with np.errstate(divide="ignore", invalid="ignore"):
        return Estimate(finite(statistic(stories)), interval(np.array([statistic(stories[draw]) for draw in draws])))
