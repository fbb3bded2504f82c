"""What a metric is: a row of statistics for each story, and a score from their sums."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fairseq_stylevsg.metrics.pairing import Sample

# No model of this project trains on or reranks with ViT-B/16, so none can be fitted to this judge.
GROUNDING_ENCODER = "hf-hub:timm/vit_base_patch16_clip_224.openai"


@dataclass(frozen=True)
class Settings:
    """Everything that scoring needs besides stories and references."""

    group: str = "album"  # whose references a story is compared with: album, sequence or story
    style: str | None = None  # of stories that name none
    judges: Path | None = None  # the folder that `stylevsg train-judges` wrote
    data: Path | None = None  # the prepared dataset whose books `copied` searches
    photos: Path | None = None  # where `photo_ids` are looked up, for records without `photos`
    encoder: str = GROUNDING_ENCODER
    quality_model: Path | None = None  # from `stylevsg train-quality`, in place of the bundled one
    resamples: int = 1000  # 0 turns intervals and significance tests off
    seed: int = 1
    java_timeout: int = 30  # seconds that METEOR may stay silent


class Undefined(Exception):
    """A metric has no value for this sample. The message says why."""


class Metric(ABC):
    """Because a score depends on sums alone, albums can be resampled without scoring anything twice."""

    higher_is_better = True
    decimals = 2
    on_request = False  # too slow to be scored unless it is named

    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    def lacks(self, sample: Sample) -> str | None:
        """What the user must supply before this metric applies."""
        return None

    @abstractmethod
    def signature(self, sample: Sample) -> str:
        """The settings that can move the score, as `key:value|key:value`."""

    @abstractmethod
    def statistics(self, sample: Sample) -> np.ndarray:
        """Stories x statistics. A story that does not count has a row of zeros."""

    def score(self, sums: np.ndarray) -> np.ndarray:
        """One score for each row of summed statistics. By default, the first over the second."""
        return sums[:, 0] / sums[:, 1]


def averaged(values: np.ndarray | list[float]) -> np.ndarray:
    """The statistics of a plain mean."""
    return np.column_stack([values, np.ones(len(values))])
