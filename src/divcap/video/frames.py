"""What to sample from a video, and what comes back."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from divcap.errors import UsageError

DAMAGED = "the file is damaged or cut short; only what decodes was used"
BLACK = "every sampled frame is black, so there is nothing to describe"


@dataclass(frozen=True)
class FrameSpec:
    """How many frames an encoder wants, and their size in pixels.

    With `crop`, the picture is scaled to cover that size and its centre is kept. Without, it is squashed.
    With `keep_shape` it keeps its proportions, and has about as many pixels as that size.
    `companions` are further samples of the same stretch of video, for a model with several encoders.
    """

    count: int
    width: int
    height: int
    crop: bool = False
    keep_shape: bool = False
    companions: tuple["FrameSpec", ...] = ()

    def __post_init__(self) -> None:
        if min(self.count, self.width, self.height) < 1:
            raise UsageError(f"the frame count and size must be at least 1, not {self}")


@dataclass(frozen=True)
class SceneSpec:
    """The shortest and longest scene, in seconds."""

    shortest: float = 0.5
    longest: float = 30.0

    def __post_init__(self) -> None:
        # A scene just over the longest is halved, and both halves must still be long enough.
        if not (0 < 2 * self.shortest <= self.longest < math.inf):
            raise UsageError(
                "the shortest scene must be above 0 s and the longest at least twice that, "
                f"not {self.shortest:g} s and {self.longest:g} s"
            )


@dataclass(frozen=True, eq=False)
class Frames:
    """Frames sampled from the part of a video between `start` and `end`.

    `pixels` is (frames, height, width, 3), RGB and upright. All times are seconds from the video's first
    frame. `companions` answer those of the `FrameSpec`.
    """

    pixels: NDArray[np.uint8]
    times: tuple[float, ...]
    start: float
    end: float
    warnings: tuple[str, ...] = ()
    companions: tuple["Frames", ...] = ()

    @property
    def nbytes(self) -> int:
        return self.pixels.nbytes + sum(companion.nbytes for companion in self.companions)
