"""The metrics that ask trained judges: style accuracy and perplexity."""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from fairseq_stylevsg.metrics.base import Metric, Undefined, averaged
from fairseq_stylevsg.metrics.pairing import Sample

if TYPE_CHECKING:
    from fairseq_stylevsg.metrics.judges.panel import Panel


class JudgedMetric(Metric):
    kind: str

    def lacks(self, sample: Sample) -> str | None:
        if not self.settings.judges:
            return "judges (--judges, from `stylevsg train-judges`)"
        if not any(name.partition(".")[0] == self.kind for name in self.panel.judges):
            return f"a judge that {self.settings.judges} lacks; run `stylevsg train-judges` to its end"
        return None

    @cached_property
    def panel(self) -> "Panel":
        from fairseq_stylevsg.metrics.judges.panel import Panel

        assert self.settings.judges
        return Panel.open(self.settings.judges)

    def judge(self, sample: Sample) -> str:
        """The name of the judge for this sample's style."""
        if sample.style is None:
            raise Undefined("the stories name no style (give --style)")
        name = self.kind if self.kind == "cls_multi" else f"{self.kind}.{sample.style}"
        if name not in self.panel.judges or sample.style not in self.panel.judges[name]["styles"]:
            raise Undefined(f"there is no such judge for the style {sample.style}")
        return name

    def signature(self, sample: Sample) -> str:
        return self.panel.signature(self.judge(sample))


class StyleAccuracy(JudgedMetric):
    """The percentage of stories that their style's classifier tells from factual ones. An empty story never counts."""

    kind = "cls"

    def statistics(self, sample: Sample) -> np.ndarray:
        verdicts = self.panel.classify(self.judge(sample), [story.full_text for story in sample.stories])
        return averaged(
            [100.0 * (style == sample.style and bool(told)) for style, told in zip(verdicts, sample.tokens)]
        )


class MultiStyleAccuracy(StyleAccuracy):
    """The percentage of stories given their own style by one classifier over all styles, factual included."""

    kind = "cls_multi"


class Perplexity(JudgedMetric):
    """Perplexity over all tokens of all stories, under the language model tuned on their style's books."""

    kind = "ppl"
    higher_is_better = False

    def statistics(self, sample: Sample) -> np.ndarray:
        return self.panel.surprise(self.judge(sample), [story.full_text for story in sample.stories])

    def score(self, sums: np.ndarray) -> np.ndarray:
        return np.exp(super().score(sums))
