"""Finding a video's cuts in thumbnails of its frames, and choosing scenes between them."""

import math
from array import array
from bisect import bisect_left
from collections import deque
from itertools import pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from divcap.video.frames import SceneSpec

THUMBNAIL_SIZE = (32, 24)

# Changes are mean absolute differences between thumbnails, in levels of 255.
_SMALLEST_CUT = 12.0
_TIMES_THE_MOTION = 1.5
_REPEATED_FRAME = 0.75
_FLASH_FRAMES = 3
_SHAKE_PIXELS = 3
_NEARBY_SECONDS = 1.1
_NEARBY_CHANGES = 3


class CutFinder:
    """Takes thumbnails in the order shown, and keeps two numbers for each.

    A cut is a change that is large, lasts (unlike a flash) and stands out from the motion on both sides.
    """

    def __init__(self) -> None:
        self._recent: deque[NDArray[np.int16]] = deque(maxlen=_FLASH_FRAMES + 1)
        self._steps = array("f")
        self._lasting = array("f")

    def add(self, thumbnail: np.ndarray) -> None:
        """`thumbnail` is (height, width, 3) uint8."""
        now = thumbnail.astype(np.int16)
        step = _change(now, self._recent[-1]) if self._recent else 0.0
        self._steps.append(step)
        self._lasting.append(step if step < _SMALLEST_CUT else _change_beyond_shake(now, self._recent[-1]))
        # If this frame is like one from a moment ago, nothing that happened between them has lasted.
        for back in range(2, len(self._recent) + 1):
            if max(self._lasting[-back:]) >= _SMALLEST_CUT:
                change = _change(now, self._recent[-back])
                for frame in range(-back, 0):
                    self._lasting[frame] = min(self._lasting[frame], change)
        self._recent.append(now)

    def cuts(self, times: NDArray[np.float64]) -> list[tuple[float, float]]:
        """(time, strength) of each cut, given the thumbnails' rising times in seconds."""
        steps, lasting = np.array(self._steps), np.array(self._lasting)
        found = []
        for frame in np.flatnonzero(lasting >= _SMALLEST_CUT):
            low, high = np.searchsorted(times, times[frame] + _NEARBY_SECONDS * np.array([-1, 1]))
            motion = (_motion(steps[low:frame][::-1]) + _motion(steps[frame + 1 : high])) / 2
            if lasting[frame] >= _SMALLEST_CUT + _TIMES_THE_MOTION * motion:
                found.append((float(times[frame]), float(lasting[frame] - motion)))
        return found


def _change(one: NDArray[np.int16], other: NDArray[np.int16]) -> float:
    return float(np.abs(one - other).sum()) / one.size


def _change_beyond_shake(one: NDArray[np.int16], other: NDArray[np.int16]) -> float:
    """The change that is left after the best small shift, which is little for a jerk of the camera."""
    inner = one[_SHAKE_PIXELS:-_SHAKE_PIXELS, _SHAKE_PIXELS:-_SHAKE_PIXELS]
    shifted = sliding_window_view(other, inner.shape)
    return float(np.abs(shifted - inner).sum(axis=(3, 4, 5)).min()) / inner.size


def _motion(steps: NDArray[np.float32]) -> float:
    """The usual change among `steps`, nearest first. Repeated frames would make any motion look sudden."""
    moving = steps[steps > _REPEATED_FRAME][:_NEARBY_CHANGES]
    return float(np.median(moving)) if len(moving) else 0.0


def choose_scenes(
    cuts: list[tuple[float, float]], times: NDArray[np.float64], end: float, spec: SceneSpec
) -> list[tuple[float, float]]:
    """(start, end) of scenes that cover 0 to `end` without gaps. `times` are the frames' rising times.

    Of two cuts too close together the stronger stays. A shot over the longest is split into equal parts,
    though never into more parts than it has frames.
    """
    edges = [0.0, end]
    shortest = spec.shortest - 1e-6
    for time, _ in sorted(cuts, key=lambda cut: -cut[1]):
        place = bisect_left(edges, time)
        if 0 < place < len(edges) and min(time - edges[place - 1], edges[place] - time) >= shortest:
            edges.insert(place, time)
    scenes: list[tuple[float, float]] = []
    for start, stop in pairwise(edges):
        frames = int(np.searchsorted(times, stop) - np.searchsorted(times, start))
        parts = max(min(math.ceil((stop - start) / spec.longest - 1e-6), frames), 1)
        scenes += pairwise(np.linspace(start, stop, parts + 1).tolist())
    return scenes
