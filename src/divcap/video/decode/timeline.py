"""When a video's frames are shown, learnt from its packets: headers are often wrong."""

from array import array
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice, pairwise

import av
import numpy as np
from numpy.typing import NDArray

from divcap.video.decode.container import Container

EPSILON = 1e-6

_HELD_BYTES = 32 << 20
_SCANNED_SECONDS = 120
_BROADCAST_JUMP_SECONDS = 10
_REORDER_PACKETS = 16
# MPEG-TS seeks land between keyframes, so a seek is tried again from further back.
_SEEK_BACK_SECONDS = (0, 2, 12, 70)


class Unseekable(Exception):
    """Seeking gave no usable packets, so the file has to be read from its start."""


@dataclass(frozen=True)
class Index:
    """Consecutive packets in decoding order. Times are seconds on the file's own clock.

    `times`, `is_key` and `is_shown` have one entry per packet. The packets themselves are in `held`, or
    else follow a seek to `sought`, or else follow the start of the file.
    """

    times: NDArray[np.float64]
    is_key: NDArray[np.bool_]
    is_shown: NDArray[np.bool_]
    end: float
    held: list[av.Packet] | None = None
    sought: int | None = None

    @property
    def start(self) -> float:
        return float(self.times[self.is_shown].min())

    def keyframe_of(self, number: int) -> int:
        """The packet from which packet `number` can be decoded."""
        # A frame stored after a keyframe but shown before it needs the keyframe before that.
        usable = self.is_key[: number + 1] & (self.times[: number + 1] <= self.times[number])
        return int(np.flatnonzero(usable)[-1]) if usable.any() else 0

    def packets(self, container: Container) -> Iterator[av.Packet]:
        if self.held is not None:
            return iter(self.held)
        if self.sought is None:
            container.rewind()
        else:
            container.seek(self.sought)
        return islice(container.packets(), len(self.times))


def timed(container: Container, packets: Iterable[av.Packet]) -> Iterator[tuple[av.Packet, float, float]]:
    """Each packet with its time and duration, repaired where stamps are missing or the clock restarts."""
    shift = 0.0
    due = None
    for packet in packets:
        duration = max(packet.duration or 0, 0) * container.tick or container.frame_seconds
        pts = packet.pts
        dts = packet.dts
        stamp = pts if pts is not None else dts
        if stamp is None:
            decoded = shown = due or 0.0
            duration = container.frame_seconds
        else:
            decoded = (stamp if dts is None else dts) * container.tick
            if container.clock_may_jump and due is not None:
                jump = decoded + shift - due
                if not -4 * duration <= jump <= _BROADCAST_JUMP_SECONDS + duration:
                    shift -= jump
            decoded += shift
            shown = stamp * container.tick + shift
        due = decoded + duration
        yield packet, shown, duration


def is_long(container: Container) -> bool:
    """Whether seeking is likely to be cheaper than reading every packet."""
    return container.size > _HELD_BYTES or container.file_seconds > _SCANNED_SECONDS


def index_all(container: Container) -> Index | None:
    """Read every packet, decoding none. None if there are no frames."""
    container.rewind()
    hold = not is_long(container)
    return _index(container, container.packets(), hold=hold)


def index_around(container: Container, start: float, end: float) -> Index:
    """The packets from a keyframe at or before `start` to just after `end`."""
    for back in _SEEK_BACK_SECONDS:
        sought = int((start - back) / container.tick)
        if not container.seek(sought):
            continue
        index = _index(container, _until(container, end), sought=sought)
        if index and (index.is_key & (index.times <= start + EPSILON)).any():
            return index
    raise Unseekable


def extent_by_seeking(container: Container) -> tuple[float, float]:
    """The times of the first frame and of the end of the last, from the packets at both ends."""
    if not container.has_timestamps:
        raise Unseekable
    head = _index(container, islice(_stamped(container), 4 * _REORDER_PACKETS))
    if head is None or not head.is_key.any():
        raise Unseekable
    if container.clock_may_jump and not _clock_is_steady(container):
        raise Unseekable
    # Without a declared length, a seek far past the end lands on the last keyframe.
    length = container.file_seconds or 1e6
    for back in _SEEK_BACK_SECONDS:
        if container.seek(int((head.start + length - back) / container.tick)):
            tail = _index(container, _stamped(container))
            if tail and tail.is_key.any() and tail.end > head.end:
                return head.start, tail.end
    raise Unseekable


def _index(
    container: Container, packets: Iterable[av.Packet], *, hold: bool = False, sought: int | None = None
) -> Index | None:
    times = array("d")
    durations = array("d")
    keys = array("b")
    discards = array("b")
    held = []
    with container.watching_log():
        for packet, time, duration in timed(container, packets):
            times.append(time)
            durations.append(duration)
            keys.append(packet.is_keyframe)
            discards.append(packet.is_discard)
            if hold:
                held.append(packet)
    when = np.array(times)
    is_key = np.array(keys, bool)
    is_shown = ~np.array(discards, bool)
    if is_key.any():
        # A stream cut between keyframes starts with frames that cannot be decoded.
        first = int(is_key.argmax())
        is_shown[:first] = False
        is_shown[first : first + _REORDER_PACKETS] &= when[first : first + _REORDER_PACKETS] >= when[first]
    if not is_shown.any():
        return None
    last = int(np.where(is_shown, when, -np.inf).argmax())
    return Index(when, is_key, is_shown, times[last] + durations[last], held if hold else None, sought)


def _stamped(container: Container) -> Iterator[av.Packet]:
    for number, packet in enumerate(container.packets()):
        if number == 0 and packet.pts is None and packet.dts is None:
            raise Unseekable
        yield packet


def _until(container: Container, end: float) -> Iterator[av.Packet]:
    late = 0
    for packet, time, _ in timed(container, _stamped(container)):
        yield packet
        late += time > end
        if late > _REORDER_PACKETS:
            return


def _clock_is_steady(container: Container, probes: int = 16) -> bool:
    """Whether time rises through the file. It restarts in broadcast recordings joined end to end."""
    damaged = container.damaged
    stamps: list[int] = []
    for probe in range(probes):
        if not container.seek(container.size * probe // probes, in_bytes=True):
            return False
        stamps += islice((p.dts for p in container.packets() if p.dts is not None), 1)
    # Landing in the middle of a packet is not damage.
    container.damaged = damaged
    return all(earlier <= later for earlier, later in pairwise(stamps))
