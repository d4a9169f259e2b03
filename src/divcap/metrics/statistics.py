"""Scores as sums of per-video statistics, so that a video, the corpus and a resample share one path."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from divcap.metrics.ngrams import Floats

RESAMPLES = 1000
SEED = 0

_DRAWS_PER_BLOCK = 1 << 22


def _ratio(sums: Floats) -> Floats:
    with np.errstate(invalid="ignore"):
        return sums[..., 0] / sums[..., 1]


@dataclass(frozen=True)
class Statistic:
    """(V, d) numbers per video, and the function from their sum over any videos, (..., d), to a score."""

    rows: Floats
    reduce: Callable[[Floats], Floats] = _ratio

    @classmethod
    def average(cls, totals: Floats, counts: Floats | int = 1) -> "Statistic":
        """Σ totals / Σ counts. A video whose total is NaN is left out."""
        known = ~np.isnan(totals)
        return cls(np.column_stack([np.where(known, totals, 0), known * counts]))

    def overall(self) -> float:
        return 100 * float(self.reduce(self.rows.sum(axis=0)))

    def per_video(self) -> Floats:
        return 100 * self.reduce(self.rows)


# Keyed by group and metric, as in ("top1", "cider").
Statistics = dict[tuple[str, str], Statistic]


def resample(statistics: Mapping[tuple[str, str], Statistic]) -> dict[tuple[str, str], Floats]:
    """Each score, times 100, on the same `RESAMPLES` draws of the videos with replacement.

    The draws depend on the number of videos alone, so two systems scored on the same videos are paired.
    """
    videos = len(next(iter(statistics.values())).rows)
    generator = np.random.default_rng(SEED)
    blocks: dict[tuple[str, str], list[Floats]] = {key: [] for key in statistics}
    step = max(_DRAWS_PER_BLOCK // videos, 1)
    for start in range(0, RESAMPLES, step):
        draws = generator.integers(videos, size=(min(step, RESAMPLES - start), videos))
        times = np.array([np.bincount(draw, minlength=videos) for draw in draws], np.float64)
        for key, statistic in statistics.items():
            blocks[key].append(100 * statistic.reduce(times @ statistic.rows))
    return {key: np.concatenate(parts) for key, parts in blocks.items()}


def interval(samples: Floats) -> tuple[float, float] | None:
    """The 95% percentile interval."""
    samples = samples[~np.isnan(samples)]
    if not len(samples):
        return None
    low, high = np.percentile(samples, [2.5, 97.5])
    return float(low), float(high)


def p_value(observed: float, differences: Floats) -> float:
    """Two-sided: how often a resampled difference, centred on zero, is as large as the observed one."""
    differences = differences[~np.isnan(differences)]
    # The margin makes equal systems, whose differences are rounding noise, count as equal.
    as_large = np.abs(differences - observed) >= abs(observed) - 1e-9
    return float((as_large.sum() + 1) / (len(differences) + 1))
