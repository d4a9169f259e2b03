"""Per-frame features, and the description that says which features are interchangeable."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Preprocessing:
    """Pixels are resized to `width` by `height` (cropped or squashed), then become (x/255 - mean) / std."""

    width: int
    height: int
    crop: bool
    mean: tuple[float, ...]
    std: tuple[float, ...]


@dataclass(frozen=True)
class StreamInfo:
    """Where a stream of features came from.

    `encoder` and `revision` say where to find the weights. `fingerprint` says which weights they are, so a
    hub model and a local copy of it count as the same encoder.
    """

    encoder: str
    revision: str | None
    fingerprint: str
    preprocessing: Preprocessing
    precision: str
    frames: int
    width: int
    has_int8: bool = True

    def interchangeable_with(self, other: "StreamInfo") -> bool:
        """Precision and frame count may differ: the features still lie in the same space."""
        return (self.fingerprint, self.preprocessing) == (other.fingerprint, other.preprocessing)

    def describe(self) -> str:
        size = f"{self.preprocessing.width}x{self.preprocessing.height}"
        return f"{self.encoder} (weights {self.fingerprint[:8]}, {size})"

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> "StreamInfo":
        steps = stored["preprocessing"]
        preprocessing = Preprocessing(**steps | {"mean": tuple(steps["mean"]), "std": tuple(steps["std"])})
        return cls(**stored | {"preprocessing": preprocessing})


@dataclass(frozen=True, eq=False)
class FrameFeatures:
    """`values` is (frames, width). The rest is carried over from the sampled frames."""

    values: NDArray[np.float16]
    times: tuple[float, ...]
    start: float | None = None
    end: float | None = None
    warnings: tuple[str, ...] = ()
