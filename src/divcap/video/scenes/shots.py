"""Splitting footage at every cut, and measuring what would make a shot useless for training."""

import base64
import heapq
import math
from bisect import bisect_right
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any

import av
import numpy as np
from av.video.reformatter import Interpolation
from numpy.typing import NDArray

from divcap.video.decode.colour import RgbScaler
from divcap.video.decode.decoding import decode_all
from divcap.video.decode.sampling import Video
from divcap.video.frames import DAMAGED, FrameSpec, SceneSpec
from divcap.video.quality.blankness import is_black, shows_something, thumbnails
from divcap.video.quality.duplicates import TRACK_RATE, TRACK_SIDE
from divcap.video.scenes.splitting import SplitProgress, open_scenes

# Far less than a frame, and more than the rounding of stored times.
SAME_TIME = 1e-4

_SAMPLES = FrameSpec(8, 256, 256, keep_shape=True)
_CELLS = 4 * TRACK_SIDE
_REORDERED_FRAMES = 8
_STRONGEST_EDGES = 99.5
_PURITY = 0.25


def timed_frames(video: Video) -> Iterator[tuple[float, av.VideoFrame]]:
    """Every frame in the order shown, with its seconds from the first."""
    index = video.index()
    # Some containers stamp frames in decoding order, so the stamps are sorted apart from the frames.
    times: list[float] = []
    frames: deque[av.VideoFrame] = deque()
    for number, frame in decode_all(video.container, index):
        heapq.heappush(times, float(index.times[number]) - video.first)
        frames.append(frame)
        if len(frames) > _REORDERED_FRAMES:
            yield heapq.heappop(times), frames.popleft()
    yield from zip(sorted(times), frames, strict=True)


def measure_shots(
    path: str, progress: SplitProgress, longest: float, sensitivity: float
) -> Iterator[dict[str, Any]]:
    """A job for `IsolatedDecoder.run`: each shot's start, end, warnings, measures and track.

    No cut is passed over, however short the shot, or a clip would hold some of its neighbour.
    """
    with open_scenes(path, SceneSpec(SAME_TIME, longest, sensitivity), progress) as (video, bounds, _):
        starts = [start - SAME_TIME for start, _ in bounds]
        for place, frames in groupby(timed_frames(video), lambda timed: bisect_right(starts, timed[0])):
            progress.stage = f"measuring shot {place} of {len(bounds)}"
            start, end = bounds[place - 1]
            shot = {"start": round(start, 6), "end": round(end, 6)} | _measure(video, frames, start, end)
            yield shot | {"warnings": [DAMAGED] * video.container.damaged}


def _measure(
    video: Video, frames: Iterable[tuple[float, av.VideoFrame]], start: float, end: float
) -> dict[str, Any]:
    convert, scale = video.converter(_SAMPLES), RgbScaler(Interpolation.AREA)
    steps = max(math.floor((end - start) * TRACK_RATE), 1)
    sums, counts = np.zeros((steps, _CELLS, _CELLS, 3), np.float32), np.zeros(steps)
    samples: list[NDArray[np.uint8]] = []
    due = 0.5
    for time, frame in frames:
        step = min(int((time - start + SAME_TIME) * TRACK_RATE), steps - 1)
        sums[step] += scale(frame, _CELLS, _CELLS)
        counts[step] += 1
        if (reached := (time - start) / (end - start) * _SAMPLES.count) >= due:
            samples.append(convert(frame))
            due = math.floor(reached - 0.5) + 1.5
    pixels = np.stack(samples or [convert(frame)])
    # A step without a frame of its own still shows the one before.
    shown = np.maximum.accumulate(np.where(counts > 0, np.arange(steps), counts.astype(bool).argmax()))
    cells = sums[shown] / counts[shown, None, None, None]
    is_picture = shows_something(thumbnails(pixels)) & ~np.array([is_black(picture) for picture in pixels])
    measures = {
        "blank": 1 - is_picture.mean(),
        "bars": np.median([colour_bars(picture) for picture in pixels]),
        "sharpness": np.percentile([sharpness(picture) for picture in pixels], 75),
        "change": np.ptp(cells, axis=0).mean(-1).max(),
    }
    track = cells.reshape(steps, TRACK_SIDE, 4, TRACK_SIDE, 4, 3).mean((2, 4, 5))
    return {
        "measures": {name: round(float(value), 3) for name, value in measures.items()},
        "track": base64.b64encode(np.rint(track).astype(np.uint8).tobytes()).decode(),
    }


def sharpness(picture: NDArray[np.uint8]) -> float:
    """How steep the strongest edges are: their change over 1 pixel, as a share of that over 8.

    A perfect edge gives 1 and a ramp 1/8, whatever the contrast, and one sharp subject is enough. Of the two
    directions the softer counts, as black borders are sharp in one.
    """
    grey, ratios = picture.mean(-1, dtype=np.float32), []
    for lines in (grey, grey.T):
        near, far = (np.percentile(np.abs(lines[gap:] - lines[:-gap]), _STRONGEST_EDGES) for gap in (1, 8))
        ratios.append(near / max(far, 1))
    return float(min(ratios))


def colour_bars(picture: NDArray[np.uint8]) -> float:
    """The share of the picture in the rarest of pure red, green, blue, cyan, magenta and yellow."""
    colours = picture.reshape(-1, 3).astype(np.float32)
    peak = colours.max(1, keepdims=True)
    is_on, is_off = colours > (1 - _PURITY) * peak, colours < _PURITY * peak
    is_pure = (is_on | is_off).all(1) & (peak[:, 0] > 128)
    return float(np.bincount(is_on[is_pure] @ np.array([1, 2, 4]), minlength=8)[1:7].min() / len(colours))
