"""The bootstrap over albums. Stories of one album share photos and references, so they are drawn together."""

import numpy as np


def resampled_sums(statistics: np.ndarray, albums: np.ndarray, resamples: int, seed: int) -> np.ndarray:
    """The sums of the real sample in row 0, then those of each resample.

    The draws depend only on the seed and the number of albums, so they are the same for every metric and system:
    that is what makes tests paired and lets geometric means have intervals.
    """
    count = albums.max() + 1
    by_album = np.zeros((count, statistics.shape[1]))
    np.add.at(by_album, albums, statistics)
    random = np.random.default_rng(seed)
    draws = [np.bincount(random.integers(count, size=count), minlength=count) for _ in range(resamples * (count > 1))]
    return np.stack([np.ones(count), *draws]) @ by_album


def interval(resampled: np.ndarray) -> tuple[float, float] | None:
    """The central 95% of the resampled scores."""
    finite = resampled[np.isfinite(resampled)]
    return (float(np.percentile(finite, 2.5)), float(np.percentile(finite, 97.5))) if len(finite) else None


def p_value(difference: float, resampled: np.ndarray) -> float | None:
    """Two-sided: how often the resampled differences, moved to a mean of zero, are as large as the real one."""
    finite = resampled[np.isfinite(resampled)]
    if not len(finite):
        return None
    return float((1 + (np.abs(finite - finite.mean()) >= abs(difference)).sum()) / (1 + len(finite)))
