"""A video's sound, on the clock of its pictures."""

import base64
import os
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count

import av
import numpy as np
from av.container import InputContainer
from av.format import Flags
from av.stream import Discard
from numpy.typing import NDArray

from divcap.errors import VideoError
from divcap.video.decode.container import open_file, sound_tracks
from divcap.video.decode.sampling import open_video
from divcap.video.scenes.splitting import SplitProgress

_LEAST_GAP_SECONDS = 0.05
_BROADCAST_JUMP_SECONDS = 10
_PIECE_SECONDS = 10

Samples = NDArray[np.float32]


class Sound:
    """One track at `rate` samples a second, read forwards. Times are seconds from the first picture."""

    def __init__(
        self,
        file: InputContainer,
        stream: av.AudioStream,
        zero: float,
        rate: int,
        most_channels: int | None,
        progress: SplitProgress,
    ) -> None:
        self._file = file
        self._stream = stream
        self._zero = zero
        self._progress = progress
        for other in file.streams:
            if other.index != stream.index:
                other.discard = Discard.all
        self.rate = rate
        self.channels = max(min(stream.channels, most_channels or stream.channels), 1)
        self.layout = {1: "mono", 2: "stereo"}.get(self.channels) or stream.layout.name
        self._blocks = self._placed()
        self._block = next(self._blocks, None)

    @property
    def has_ended(self) -> bool:
        return self._block is None

    def take(self, start: float, seconds: float) -> Samples:
        """(channels, samples), with silence where the track has none. Each call starts after the last."""
        first = round(start * self.rate)
        taken = np.zeros((self.channels, round(seconds * self.rate)), np.float32)
        while self._block is not None:
            place = self._block[0] - first
            block = self._block[1]
            low = max(place, 0)
            high = min(place + block.shape[1], taken.shape[1])
            if low < high:
                taken[:, low:high] = block[:, low - place : high - place]
            if place + block.shape[1] >= taken.shape[1]:
                break
            self._block = next(self._blocks, None)
        return np.nan_to_num(taken, posinf=0, neginf=0)

    def _placed(self) -> Iterator[tuple[int, Samples]]:
        """Blocks with the number of their first sample. They follow each other unless stamps show a gap."""
        may_jump = Flags.ts_discont in Flags(self._file.format.flags)
        shape = None
        resampler = None
        due = None
        shift = 0.0
        for frame in self._frames():
            time = None if frame.time is None else frame.time - self._zero + shift
            if due is None:
                due = round((time or 0) * self.rate)
            elif time is not None:
                gap = time - due / self.rate
                if may_jump and not -1 < gap < _BROADCAST_JUMP_SECONDS:
                    shift -= gap
                elif abs(gap) > _LEAST_GAP_SECONDS:
                    due = round(time * self.rate)
            # Broadcasts change between stereo and surround in mid-stream, which a resampler refuses.
            if shape != (shape := (frame.format.name, frame.layout.name, frame.sample_rate)) or not resampler:
                resampler = av.AudioResampler("flt", self.layout, self.rate)
            for block in resampler.resample(frame):
                yield due, np.asarray(block.to_ndarray(), np.float32).reshape(-1, self.channels).T
                due += block.samples

    def _frames(self) -> Iterator[av.AudioFrame]:
        try:
            for packet in self._file.demux(self._stream):
                self._progress.on_packet()
                try:
                    yield from packet.decode()
                except av.FFmpegError:
                    continue
        except (av.FFmpegError, IndexError):
            # What was read of a damaged file is kept. Its pictures give the warning.
            return


@contextmanager
def _opened(path: str | os.PathLike[str]) -> Iterator[InputContainer | None]:
    try:
        file = open_file(path)
    except VideoError:
        # The pictures opened, so this is an image format that only Pillow reads.
        yield None
        return
    with file:
        yield file


@contextmanager
def open_sound(
    path: str | os.PathLike[str],
    zero: float,
    rate: int,
    most_channels: int | None,
    progress: SplitProgress,
    track: int | None = None,
) -> Iterator[Sound | None]:
    """None for a video without sound. `zero` is the first picture's time on the file's own clock.

    `most_channels` is 1 or 2 to mix down, or None to keep them all. `track` is a number from `track_numbers`.
    """
    with _opened(path) as file:
        if file is None or not (tracks := sound_tracks(file)):
            yield None
        else:
            yield Sound(file, tracks[track or next(iter(tracks))], zero, rate, most_channels, progress)


def track_numbers(path: str, progress: SplitProgress) -> Iterator[int]:
    """A job for `IsolatedDecoder.run`: the number of each sound track, the default one first."""
    with _opened(path) as file:
        yield from sound_tracks(file) if file else ()


def pieces(path: str, progress: SplitProgress, rate: int, track: int) -> Iterator[tuple[float, int, str]]:
    """A job for `IsolatedDecoder.run`: a track, as each piece's start, channels and float32 in base64."""
    with open_video(path, 1, progress.on_packet) as video:
        zero = video.first
        offset = video.timing.offset
    with open_sound(path, zero, rate, None, progress, track) as sound:
        for start in count(-offset, _PIECE_SECONDS):
            if sound is None or sound.has_ended:
                return
            progress.stage = f"listening, {start:.0f} s in"
            yield (
                start,
                sound.channels,
                base64.b64encode(sound.take(start, _PIECE_SECONDS).tobytes()).decode(),
            )
