"""The shots of some footage: measuring them, choosing among them and cutting them out."""

import base64
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

from divcap.batch.captioning import Task
from divcap.batch.workers import Setup
from divcap.data.locations import fingerprint
from divcap.errors import UsageError, VideoError
from divcap.progress import SILENT, Progress
from divcap.results import CaptionSet
from divcap.video import IsolatedDecoder, SceneSpec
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
    """A line of the measuring pass, the `clip` that it is or would be, and why it is not."""

    found: CaptionSet
    clip: Path
    dropped: str | None = None
    duplicate_of: str | None = None
    track: bytes = field(init=False, repr=False)

    def __post_init__(self) -> None:
        self.track = base64.b64decode(self.found.extra["track"])

    @property
    def seconds(self) -> float:
        return (self.found.end or 0) - (self.found.start or 0)


def choose(shots: Sequence[Shot], options: ClipOptions) -> None:
    """Set each shot's `dropped`. Of duplicates, one that is written already stays, or else the longest."""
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
    if "duplicate" in options.keep:
        return
    originals = Originals[str](len(shots))
    left = (shot for shot in shots if not shot.dropped)
    for shot in sorted(left, key=lambda shot: (not shot.clip.exists(), -len(shot.track))):
        if original := originals.find(shot.track):
            shot.dropped, shot.duplicate_of = "duplicate", original
        else:
            originals.add(shot.clip.name, shot.track)


class _DecodingWorker:
    def __init__(self, setup: Setup, options: ClipOptions, progress: Progress = SILENT) -> None:
        self._decoder = IsolatedDecoder(time_limit=setup.time_limit, progress=progress)
        self._options = options

    def identity(self) -> str:
        return f"shots|longest:{self._options.longest:g}|sensitivity:{self._options.sensitivity:g}"

    def close(self) -> None:
        self._decoder.close()


class MeasuringWorker(_DecodingWorker):
    def run(self, videos: Sequence[Task]) -> Iterator[list[CaptionSet]]:
        """For each video, a result without captions for each shot, or its error."""
        settings = {"longest": self._options.longest, "sensitivity": self._options.sensitivity}
        for path, first_scene in videos:
            names, content = (Path(path).stem, path, self.identity()), fingerprint(path)
            try:
                shots = list(self._decoder.run("divcap.video.scenes.shots:measure_shots", path, **settings))
            except VideoError as error:
                yield [CaptionSet(*names, error=error.cause, fingerprint=content)]
                continue
            yield [
                CaptionSet(
                    *names,
                    scene=scene,
                    start=shot.pop("start"),
                    end=shot.pop("end"),
                    warnings=tuple(shot.pop("warnings")),
                    extra=shot,
                    scene_count=len(shots),
                    fingerprint=content,
                )
                for scene, shot in enumerate(shots)
                if scene >= first_scene
            ]


class Cuts(NamedTuple):
    """A video and, in rising time, each clip's start, end and the path at which it is made."""

    video: str
    clips: list[tuple[float, float, str]]


class CuttingWorker(_DecodingWorker):
    def run(self, videos: Sequence[Cuts]) -> Iterator[str | VideoError]:
        """Each finished file, and each video's error."""
        rate, size = self._options.frame_rate, self._options.size
        for video, clips in videos:
            job = "divcap.video.scenes.cutting:write_clips"
            try:
                for file in self._decoder.run(
                    job, video, clips=clips, frame_rate=rate and str(rate), size=size
                ):
                    with Path(file).open("rb+") as written:
                        os.fsync(written.fileno())
                    yield file
            except VideoError as error:
                yield error
