"""Choosing the packets that hold a video's samples, and decoding no more than they need."""

from collections.abc import Container as Members
from collections.abc import Iterable, Iterator
from itertools import islice

import av
import numpy as np
from numpy.typing import NDArray

from divcap.video.decode.container import Container
from divcap.video.decode.timeline import EPSILON, Index

_SNAP_SHARE = 0.25
_SNAP_SAVES_PACKETS = 12


def sample_packets(index: Index, usable: NDArray[np.bool_], count: int, low: float, high: float) -> list[int]:
    """The `usable` packets whose frames are the samples from `low` to `high`, in the order shown."""
    inside = np.flatnonzero(usable & (index.times >= low - EPSILON) & (index.times < high - EPSILON))
    if 0 < len(inside) <= count:
        return inside[np.argsort(index.times[inside], kind="stable")].tolist()
    count = count if len(inside) else 1
    span = (high - low) / count
    return [nearest_packet(index, usable, low + span * (sample + 0.5), span) for sample in range(count)]


def nearest_packet(index: Index, usable: NDArray[np.bool_], centre: float, span: float) -> int:
    """The packet on screen at `centre`, or a keyframe close to it if that saves much decoding."""
    begun = usable & (index.times <= centre + EPSILON)
    exact = int(np.where(begun, index.times, -np.inf).argmax() if begun.any() else usable.argmax())
    if exact - index.keyframe_of(exact) < _SNAP_SAVES_PACKETS:
        return exact
    distances = np.where(usable & index.is_key, np.abs(index.times - centre), np.inf)
    return int(distances.argmin()) if distances.min() <= _SNAP_SHARE * span else exact


def decode_some(
    container: Container, index: Index, wanted: Iterable[int], *, from_start: bool = False
) -> Iterator[tuple[int, av.VideoFrame]]:
    """Those `wanted` packets that decode, with their frames, in the order shown.

    With `from_start` nothing is skipped, which gives the frames of `decode_all` on a damaged file too.
    """
    due = set(wanted)
    runs: list[range] = []
    for number in sorted(due):
        key = 0 if from_start else index.keyframe_of(number)
        while runs and key < runs[-1].stop:
            key = min(key, runs.pop().start)
        runs.append(range(key, number + 1))
    packets = index.packets(container)
    position = 0
    for run in runs:
        stretch = enumerate(islice(packets, run.start - position, run.stop - position), run.start)
        for number, frame in _frames(container, stretch, None if from_start else due):
            if number in due:
                due.remove(number)
                yield number, frame
        position = run.stop


def decode_all(container: Container, index: Index) -> Iterator[tuple[int, av.VideoFrame]]:
    """Every packet that gives a frame, with the frame, in the order shown."""
    due = index.is_shown.copy()
    for number, frame in _frames(container, enumerate(index.packets(container)), None):
        if 0 <= number < len(due) and due[number]:
            due[number] = False
            yield number, frame


def _frames(
    container: Container, packets: Iterator[tuple[int, av.Packet]], wanted: Members[int] | None
) -> Iterator[tuple[int, av.VideoFrame]]:
    for number, packet in packets:
        container.skip_unreferenced(wanted is not None and number not in wanted)
        # The decoder copies this stamp to the packet's frame, whatever order it returns frames in.
        packet.pts = number
        yield from ((frame.pts, frame) for frame in container.decode(packet) if frame.pts is not None)
    yield from ((frame.pts, frame) for frame in container.decode(None) if frame.pts is not None)
