"""Finding a video's cuts in thumbnails of its frames, and choosing scenes between them."""

import math
from bisect import bisect_left
from collections.abc import Callable
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from divcap.video.frames import SceneSpec
from divcap.video.scenes.transitions import REACH_SECONDS, Transition, find_transitions

THUMBNAIL_SIZE = (64, 36)

_STRETCH_SECONDS = 60
# Bounds the memory at a very high frame rate, or where the clock stands still.
_MOST_FRAMES = 8000

Detector = Callable[[NDArray[np.uint8], NDArray[np.float64], float], list[Transition]]


class CutFinder:
    """Takes thumbnails in the order shown, and holds only the last minute or so of them."""

    def __init__(self, sensitivity: float = 1.0, detector: Detector = find_transitions) -> None:
        self._sensitivity = sensitivity
        self._detector = detector
        self._thumbnails: list[NDArray[np.uint8]] = []
        self._times: list[float] = []
        self._found: list[Transition] = []
        self._dropped = 0
        self._searched = 0

    def add(self, thumbnail: NDArray[np.uint8], time: float) -> None:
        """`thumbnail` is (height, width, 3). Its `time`, in seconds, may be that of a frame close to it."""
        self._thumbnails.append(thumbnail)
        self._times.append(time)
        count = len(self._times)
        if count >= _MOST_FRAMES or (count >= 16 and time - self._times[0] > _STRETCH_SECONDS):
            self._times.sort()
            # What lies near the end is left to the next stretch, which begins early enough to see around it.
            stop = min(max(bisect_left(self._times, time - REACH_SECONDS), count * 3 // 4), count - 3)
            self._search(stop)
            keep = min(max(bisect_left(self._times, self._times[stop] - REACH_SECONDS), count // 2), stop - 3)
            del self._thumbnails[:keep], self._times[:keep]
            self._dropped += keep

    def cuts(self) -> list[tuple[int, float]]:
        """Once all are added: the number of each new shot's first thumbnail, and the cut's strength."""
        return [(found.frame, found.strength) for found in self.transitions()]

    def transitions(self) -> list[Transition]:
        """Once all are added. Frames are numbered from the first thumbnail."""
        self._search(len(self._times))
        return self._found

    def _search(self, stop: int) -> None:
        for found in self._detector(np.stack(self._thumbnails), np.sort(self._times), self._sensitivity):
            if self._searched - self._dropped <= found.frame < stop:
                frame, first, last = (int(self._dropped + n) for n in (found.frame, found.first, found.last))
                self._found.append(Transition(frame, first, last, found.strength))
        self._searched = self._dropped + stop


def choose_scenes(
    cuts: list[tuple[float, float]], times: NDArray[np.float64], end: float, spec: SceneSpec
) -> list[tuple[float, float]]:
    """(start, end) of scenes that cover 0 to `end` without gaps. `times` are the frames' rising times.

    Of two cuts too close together the stronger stays. A shot over the longest is split into equal parts,
    though never into more parts than it has frames, and each begins on a frame where that can be.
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
        scenes += pairwise(_split_evenly(start, stop, parts, times, spec))
    return scenes


def _split_evenly(
    start: float, stop: float, parts: int, times: NDArray[np.float64], spec: SceneSpec
) -> list[float]:
    if parts == 1:
        return [start, stop]
    # Moving to a frame may make a part too long, which one more part mends.
    for count in (parts, parts + 1):
        inner = np.linspace(start, stop, count + 1)[1:-1]
        edges = [start, *times[np.searchsorted(times, inner - 1e-6).clip(max=len(times) - 1)].tolist(), stop]
        if spec.shortest - 1e-6 <= np.diff(edges).min() and np.diff(edges).max() <= spec.longest + 1e-6:
            return edges
    return np.linspace(start, stop, parts + 1).tolist()
