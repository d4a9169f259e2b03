"""Sampling frames evenly in time while decoding as few as possible."""

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice

import av
import numpy as np
from numpy.typing import NDArray

from divcap.errors import UsageError, VideoError
from divcap.video import timeline
from divcap.video.container import Container
from divcap.video.frames import Frames, FrameSpec
from divcap.video.pictures import Painter
from divcap.video.timeline import Index, Unseekable

DAMAGED = "the file is damaged or cut short; only what decodes was used"
BLACK = "every sampled frame is black, so there is nothing to describe"

_SNAP_SHARE = 0.25
_SNAP_SAVES_PACKETS = 12
_SALVAGED_PACKETS = 5000
_BLACK_LEVEL = 20
_MOST_THREADS = 4
_EPSILON = 1e-6

Picture = tuple[float, NDArray[np.uint8]]


def sample_frames(
    path: str | os.PathLike[str], spec: FrameSpec, start: float | None = None, end: float | None = None
) -> Frames:
    """The frames on screen at the centres of `spec.count` equal spans between `start` and `end` (seconds).

    A keyframe within a quarter of a span of the centre stands in for it where that saves much decoding.
    A video with no more than `spec.count` frames gives each of them once. Raises VideoError.
    """
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if cores > 1:
        with open_video(path, min(cores, _MOST_THREADS)) as video:
            frames = video.sample(spec, start, end)
        # How a decoder hides damage depends on its threads' timing, and results must be repeatable.
        if DAMAGED not in frames.warnings:
            return frames
    with open_video(path) as video:
        return video.sample(spec, start, end)


@contextmanager
def open_video(path: str | os.PathLike[str], threads: int = 1) -> Iterator["Video"]:
    """A video to sample several times. FFmpeg's errors inside the block become VideoError."""
    container = Container(path, threads)
    try:
        yield Video(container)
    except av.FFmpegError as error:
        raise VideoError(path, f"cannot decode: {error.strerror}") from error
    finally:
        container.close()


class Video:
    """An open video. `first` and `last` bound it, in seconds on the file's own clock."""

    def __init__(self, container: Container) -> None:
        self.container = container
        self._index: Index | None = None
        try:
            if not timeline.is_long(container):
                raise Unseekable
            self.first, self.last = timeline.extent_by_seeking(container)
        except Unseekable:
            self._read_index()

    def _read_index(self) -> Index:
        self._index = timeline.index_all(self.container)
        if self._index is None:
            raise VideoError(self.container.path, "the video stream has no frames")
        self.first, self.last = self._index.start, self._index.end
        return self._index

    def sample(self, spec: FrameSpec, start: float | None = None, end: float | None = None) -> Frames:
        """See `sample_frames`."""
        start, end = start or 0.0, math.inf if end is None else end
        if not 0 <= start < end:
            raise UsageError(f"cannot sample from {start:g} s to {end:g} s")
        if start >= self.last - self.first:
            raise VideoError(self.container.path, f"the video ends before {start:g} s")
        paint = Painter(spec, float(self.container.stream.sample_aspect_ratio or 1))
        pictures = self._pictures(spec.count, start, end, paint)
        if not pictures:
            raise VideoError(self.container.path, "no frame can be decoded")
        pixels = np.stack([picture for _, picture in pictures])
        length = self.last - self.first
        declared = self.container.declared_seconds or 0
        cut_short = declared - max(self.last, length) > max(0.5, 4 * self.container.frame_seconds)
        warnings = [DAMAGED] * (self.container.damaged or cut_short) + [BLACK] * _is_black(pixels)
        # Where a container stamps packets in decoding order, only the decoder's order is the shown one.
        times = tuple(sorted(round(time - self.first, 6) for time, _ in pictures))
        return Frames(pixels, times, round(start, 6), round(min(end, length), 6), tuple(warnings))

    def _pictures(self, count: int, start: float, end: float, paint: Painter) -> list[Picture]:
        if self._index is None:
            try:
                if pictures := self._by_seeking(count, *self._bounds(start, end), paint):
                    return pictures
            except Unseekable:
                pass
        index = self._index or self._read_index()
        low, high = self._bounds(start, end)
        wanted = _choose(index, index.is_shown, count, low, high)
        pictures = _decode(self.container, index, wanted, paint)
        if len(pictures) == len(wanted) or (pictures and len(index.times) > _SALVAGED_PACKETS):
            return pictures
        decodable = _decodable(self.container, index)
        if not decodable.any():
            return []
        self.container.damaged |= bool(decodable.sum() < 0.45 * index.is_shown.sum())
        numbers = np.flatnonzero(decodable & (index.times >= low - _EPSILON) & (index.times < high))
        numbers = numbers[np.argsort(index.times[numbers], kind="stable")]
        if len(numbers) > count:
            numbers = numbers[((np.arange(count) + 0.5) * len(numbers) / count).astype(int)]
        return _decode(self.container, index, numbers.tolist(), paint, from_start=True) or pictures

    def _bounds(self, start: float, end: float) -> tuple[float, float]:
        return self.first + start, min(self.first + end, self.last)

    def _by_seeking(self, count: int, low: float, high: float, paint: Painter) -> list[Picture]:
        container, span = self.container, (high - low) / count
        if span < 4 * max(container.frame_seconds, 1):
            # Samples this close share keyframes, so one stretch is read instead of one for each.
            index = timeline.index_around(container, low, high)
            return _decode(container, index, _choose(index, index.is_shown, count, low, high), paint)
        pictures = []
        for centre in low + span * (np.arange(count) + 0.5):
            index = timeline.index_around(container, centre, centre)
            pictures += _decode(container, index, [_nearest(index, index.is_shown, centre, span)], paint)
        container.damaged |= len(pictures) < count
        return pictures


def _choose(index: Index, usable: NDArray[np.bool_], count: int, low: float, high: float) -> list[int]:
    """The packets whose frames are the samples, in the order shown."""
    inside = np.flatnonzero(usable & (index.times >= low - _EPSILON) & (index.times < high - _EPSILON))
    if 0 < len(inside) <= count:
        return inside[np.argsort(index.times[inside], kind="stable")].tolist()
    count = count if len(inside) else 1
    span = (high - low) / count
    return [_nearest(index, usable, low + span * (sample + 0.5), span) for sample in range(count)]


def _nearest(index: Index, usable: NDArray[np.bool_], centre: float, span: float) -> int:
    begun = usable & (index.times <= centre + _EPSILON)
    exact = int(np.where(begun, index.times, -np.inf).argmax() if begun.any() else usable.argmax())
    if exact - index.keyframe_of(exact) < _SNAP_SAVES_PACKETS:
        return exact
    distances = np.where(usable & index.is_key, np.abs(index.times - centre), np.inf)
    return int(distances.argmin()) if distances.min() <= _SNAP_SHARE * span else exact


def _decode(
    container: Container, index: Index, wanted: list[int], paint: Painter, *, from_start: bool = False
) -> list[Picture]:
    """The pictures of those `wanted` packets that decode, in the order shown."""
    runs: list[range] = []
    for number in sorted(set(wanted)):
        key = 0 if from_start else index.keyframe_of(number)
        if runs and key < runs[-1].stop:
            key = min(key, runs.pop().start)
        runs.append(range(key, number + 1))
    pictures: list[Picture] = []
    packets, position = index.packets(container), 0
    for run in runs:
        stretch = islice(packets, max(run.start - position, 0), run.stop - position)
        numbered = enumerate(stretch, max(run.start, position))
        for frame in _frames(container, numbered, None if from_start else set(wanted)):
            if frame.pts is not None and frame.pts in wanted:
                pictures += [(float(index.times[frame.pts]), paint(frame))] * wanted.count(frame.pts)
                wanted = [number for number in wanted if number != frame.pts]
        position = run.stop
    return pictures


def _frames(
    container: Container, packets: Iterator[tuple[int, av.Packet]], wanted: set[int] | None
) -> Iterator[av.VideoFrame]:
    """Decode numbered packets. Each frame's `pts` is its packet's number."""
    # Only in H.264 is a frame marked as no reference certain to be needed by no other.
    may_skip = container.decoder.name == "h264"
    for number, packet in packets:
        if may_skip:
            container.decoder.skip_frame = "DEFAULT" if wanted is None or number in wanted else "NONREF"
        packet.pts = number
        yield from container.decode(packet)
    yield from container.decode(None)


def _decodable(container: Container, index: Index) -> NDArray[np.bool_]:
    """Which packets give a frame when all are decoded in turn."""
    decodable = np.zeros(len(index.times), bool)
    for frame in _frames(container, enumerate(index.packets(container)), None):
        if frame.pts is not None and 0 <= frame.pts < len(decodable):
            decodable[frame.pts] = True
    return decodable & index.is_shown


def _is_black(pixels: NDArray[np.uint8]) -> bool:
    return bool(np.count_nonzero(pixels > _BLACK_LEVEL) <= pixels.size // 2000)
