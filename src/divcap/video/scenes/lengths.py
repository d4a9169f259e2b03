"""How many frames a clip has, and where in its shot it lies."""

import math
from dataclasses import dataclass
from fractions import Fraction

from divcap.errors import UsageError

# The autoencoders of video models take a first frame and then groups of four, so a clip has 4n + 1 frames.
FRAME_STEP = 4

_MOST_SECONDS = 600
_MOST_FRAMES = 10_001
# In frames. Some containers round their times to a millisecond.
_SLACK = 0.05


@dataclass(frozen=True)
class Lengths:
    """Clips have one of `counts` frames.

    Without `counts`, a shot of `shortest` seconds or more is split into equal parts of at most `longest`.
    Each part has 4n + 1 frames if `for_trainer`, and otherwise any number.
    """

    counts: tuple[int, ...] = (33, 49, 81)
    shortest: float = 1.0
    longest: float = 10.0
    for_trainer: bool = True

    def __post_init__(self) -> None:
        if not 0 < self.shortest <= self.longest <= _MOST_SECONDS:
            raise UsageError(
                f"--min-length must be above 0 and at most --max-length, whose limit is {_MOST_SECONDS} s"
            )
        for count in self.counts:
            if not FRAME_STEP < count <= _MOST_FRAMES:
                raise UsageError(f"--frame-counts must be from 5 to {_MOST_FRAMES}, not {count}")
            if count != (below := trainable(count)):
                raise UsageError(
                    f"trainers take 4n+1 frames, so --frame-counts can have {below} or {below + FRAME_STEP}, "
                    f"but not {count}"
                )

    def split(self, seconds: float, rate: Fraction, filmed: int) -> list[int]:
        """The frames of each clip, longest first, that a shot of `filmed` frames gives at `rate`.

        From the first to the last of 81 frames there are 80 steps. So 5 s at 16 frames a second give all 81,
        if they were filmed at a higher rate and no picture need be shown twice.
        """
        available = math.floor(seconds * rate + _SLACK)
        if not self.counts:
            return self._equal_parts(available, rate)
        if filmed > available + 1:
            available += 1
        clips = []
        for count in sorted(self.counts, reverse=True):
            fitting, available = divmod(available, count)
            clips += [count] * fitting
        return clips

    def _equal_parts(self, available: int, rate: Fraction) -> list[int]:
        most = max(math.floor(self.longest * rate + _SLACK), 1)
        parts = math.ceil(available / most)
        count = available // max(parts, 1)
        if not self.for_trainer:
            return [count] * parts
        return [trainable(count)] * parts if count > FRAME_STEP else []


def trainable(frames: int) -> int:
    """The greatest 4n + 1 that is at most `frames`."""
    return (frames - 1) // FRAME_STEP * FRAME_STEP + 1
