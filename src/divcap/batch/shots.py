"""The shots of some footage, and choosing among them."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from pathlib import Path

from divcap.data.identity import Span
from divcap.data.locations import fingerprint
from divcap.errors import UsageError
from divcap.export.training_set import is_clip
from divcap.results import CaptionSet
from divcap.video import SceneSpec
from divcap.video.quality.duplicates import TRACK_RATE, Originals

# Each lies between the val half of the everyday clips and spoiled copies of them:
# see benchmarks/robustness/training_set.py.
_MOST_BLANK = 0.5
_MOST_BARS = 0.02
_LEAST_SHARPNESS = 0.21
_LEAST_CHANGE = 10.0
_LARGEST_SIDE = 8192


@dataclass(frozen=True)
class ClipOptions:
    """`keep` names the filters that are off. `frame_rate` and `size` are as `write_clips` takes them."""

    shortest: float = 1.0
    longest: float = 10.0
    sensitivity: float = 1.0
    frame_rate: Fraction | None = None
    size: tuple[int, ...] = ()
    keep: frozenset[str] = frozenset()

    def __post_init__(self) -> None:
        if not 0 < self.shortest <= self.longest <= 600:
            raise UsageError("--min-length must be above 0 and at most --max-length, whose limit is 600 s")
        SceneSpec(self.longest / 2, self.longest, self.sensitivity)
        if self.frame_rate is not None and not 1 <= self.frame_rate <= 240:
            raise UsageError(f"--fps must be from 1 to 240, not {self.frame_rate}")
        if not all(16 <= side <= _LARGEST_SIDE and side % 2 == 0 for side in self.size):
            raise UsageError(f"--size takes even numbers from 16 to {_LARGEST_SIDE}")


@dataclass
class Shot:
    """A line of the measuring pass, the `clip` that it is or would be, and the filter that `dropped` it.

    `earlier` are the lines that it has had in the manifest. A person may have rejected its clip, or one that
    overlaps it and was cut at other times.
    """

    found: CaptionSet
    clip: Path
    is_cut: bool = False
    is_damaged: bool = False
    dropped: str | None = None
    duplicate_of: str | None = None
    earlier: list[CaptionSet] = field(default_factory=list)
    is_rejected: bool = False
    overlaps_rejected: bool = False
    track: bytes = field(init=False, repr=False)

    def __post_init__(self) -> None:
        self.track = base64.b64decode(self.found.extra["track"])

    @property
    def seconds(self) -> float:
        return self.span[1] - self.span[0]

    @property
    def is_wanted(self) -> bool:
        return not (self.dropped or self.is_rejected)

    def has_footage(self) -> bool:
        """That of an earlier run may be gone, or have changed."""
        return fingerprint(self.found.path or "") == self.found.fingerprint

    @property
    def span(self) -> Span:
        return self.found.start or 0, self.found.end or 0

    @property
    def earlier_clip(self) -> CaptionSet | None:
        """Its latest line as a clip. One that a person has corrected comes first."""
        clips = [line for line in self.earlier if is_clip(line)]
        return next((line for line in clips if line.corrections_key), clips[0] if clips else None)


def _precedence(shot: Shot) -> tuple[bool, bool, bool, int]:
    """Of duplicates, the first stays: one that a person has corrected, then a clip, then the longest."""
    line = shot.earlier_clip
    return not (line and line.corrections_key), line is None, not shot.is_cut, -len(shot.track)


def choose(shots: Sequence[Shot], options: ClipOptions) -> None:
    """Set each shot's `dropped`."""
    for shot in shots:
        measures = shot.found.extra["measures"]
        faults = {
            "blank": measures["blank"] > _MOST_BLANK,
            "pattern": measures["bars"] > _MOST_BARS,
            "short": shot.seconds < options.shortest - 1e-3,
            "frozen": measures["change"] < _LEAST_CHANGE and shot.seconds >= 2 / TRACK_RATE,
            "blurred": measures["sharpness"] < _LEAST_SHARPNESS,
        }
        # Blank frames and bars are still and have no edges, so one reason is the shot's, even if it is kept.
        reasons = [name for name, has in faults.items() if has]
        if faults["blank"] or faults["pattern"]:
            reasons = [reasons[0], *["short"] * faults["short"]]
        shot.dropped = next((name for name in reasons if name not in options.keep), None)
        if shot.overlaps_rejected and not shot.earlier_clip:
            shot.dropped = shot.dropped or "rejected"
    if "duplicate" in options.keep:
        return
    originals = Originals[str](len(shots))
    left = (shot for shot in shots if not shot.dropped)
    for shot in sorted(left, key=_precedence):
        if original := originals.find(shot.track):
            shot.dropped, shot.duplicate_of = "duplicate", original
        else:
            originals.add(shot.clip.name, shot.track)
