"""Measures over clips, with their intervals."""

from collections.abc import Callable

import numpy as np


def interval(measure: Callable[[np.ndarray], float], by_clip: list[list], scale: float = 100) -> str:
    """The measure of all clips' rows together, with a 95% bootstrap interval over clips."""
    if not any(by_clip):
        return ""
    draws = np.random.default_rng(0).integers(len(by_clip), size=(1000, len(by_clip)))
    value, *resampled = (
        scale * measure(np.array([row for clip in draw for row in by_clip[clip]]))
        for draw in (range(len(by_clip)), *draws)
    )
    low, high = np.percentile(resampled, [2.5, 97.5])
    digits = 0 if scale == 100 else 2
    return f"{value:.{digits}f} [{low:.{digits}f}, {high:.{digits}f}]"


def auc(rows: np.ndarray) -> float:
    """Of rows of score and truth: how often a true caption outscores a false one."""
    true = rows[rows[:, 1] == 1, 0]
    false = np.sort(rows[rows[:, 1] == 0, 0])
    beaten = (np.searchsorted(false, true, "left") + np.searchsorted(false, true, "right")) / 2
    return float(beaten.mean() / len(false))
