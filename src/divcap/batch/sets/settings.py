"""What decides a set's clips. A set remembers it, so a later run gives only what is to change."""

from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import Literal

from pydantic import TypeAdapter, ValidationError

from divcap.errors import InputError, UsageError
from divcap.export.trainers.buckets import bucket_of
from divcap.export.training_set import SetFolder, clip_name, is_clip
from divcap.results import CaptionSet
from divcap.storage.files import write_atomically
from divcap.storage.migrations import early_set_settings
from divcap.video import SceneSpec
from divcap.video.scenes.framing import SIDE_STEP, Size
from divcap.video.scenes.lengths import Lengths

SETTINGS_FORMAT = 1
SHOTS_JOURNAL = "shots.jsonl"

_FILE = "settings.json"
# 4:2:0 video has one sample of colour for each 2 by 2 pixels.
_EVEN = 2


@dataclass(frozen=True)
class SetSettings:
    """A `frame_rate` of None is the footage's own. `subject_kind` is a noun such as "cat", once known."""

    frame_rate: Fraction | None
    lengths: Lengths = field(default_factory=Lengths)
    size: Size = field(default_factory=Size)
    sensitivity: float = 1.0
    subject_kind: str = ""

    def __post_init__(self) -> None:
        SceneSpec(sensitivity=self.sensitivity)
        if self.frame_rate is not None and not 1 <= self.frame_rate <= 240:
            raise UsageError(f"--fps must be from 1 to 240, not {self.frame_rate}")

    @property
    def side_step(self) -> int:
        return SIDE_STEP if self.lengths.for_trainer else _EVEN

    @property
    def plan_rate(self) -> str | None:
        """The rate at which lengths are counted. Clips of any length keep their times at every rate."""
        return str(self.frame_rate) if self.frame_rate and self.lengths.for_trainer else None

    @property
    def plan_signature(self) -> str:
        """Names all that decides where clips begin and end."""
        counts = ",".join(map(str, self.lengths.counts))
        parts = ["shots", f"frames:{counts}" if counts else f"longest:{self.lengths.longest:g}"]
        parts.append(f"sensitivity:{self.sensitivity:g}")
        if self.lengths.for_trainer:
            parts.append(f"rate:{self.plan_rate or 'source'}")
        return "|".join(parts)


@dataclass(frozen=True)
class ClipOptions:
    """What one run asks for, as the options of `divcap clips` have it. None leaves the set's own setting.

    `size` is as the `sides` of a `Size`. `keep` names the filters that are off in this run.
    """

    frame_rate: Fraction | Literal["source"] | None = None
    frame_counts: tuple[int, ...] | Literal["any"] | None = None
    shortest: float | None = None
    longest: float | None = None
    size: tuple[int, ...] | None = None
    crop: bool | None = None
    sensitivity: float | None = None
    keep: frozenset[str] = frozenset()

    def applied_to(self, settings: SetSettings) -> SetSettings:
        """Raises UsageError."""
        rate = settings.frame_rate if self.frame_rate is None else self.frame_rate
        size = replace(settings.size, **_given(sides=self.size, crop=self.crop))
        if self.crop and not size.is_exact:
            raise UsageError("--crop needs a --size with both sides, such as 832x480")
        return replace(
            settings,
            frame_rate=None if rate == "source" else rate,
            lengths=self._lengths(settings.lengths),
            size=size,
            **_given(sensitivity=self.sensitivity),
        )

    def _lengths(self, lengths: Lengths) -> Lengths:
        limits = _given(shortest=self.shortest, longest=self.longest)
        if self.frame_counts == "any":
            return replace(lengths, counts=(), for_trainer=False, **limits)
        if self.frame_counts is None:
            return replace(lengths, counts=(), **limits) if limits else lengths
        if limits:
            raise UsageError("give clips' lengths by --frame-counts or by --min-length and --max-length")
        return Lengths(tuple(sorted(set(self.frame_counts))))


@dataclass(frozen=True)
class _Stored:
    format: int
    settings: SetSettings


_STORED = TypeAdapter(_Stored)


def read_settings(folder: SetFolder, lines: list[CaptionSet]) -> SetSettings | None:
    """Those of the set whose manifest has these `lines`. None for a new set."""
    file = folder.work / _FILE
    if not file.exists():
        return _early_settings(folder, lines)
    try:
        stored = _STORED.validate_json(file.read_bytes())
    except (ValidationError, UsageError, ZeroDivisionError) as error:
        raise InputError(file, "is damaged; delete it, and give the set's options again") from error
    if stored.format > SETTINGS_FORMAT:
        raise InputError(file, "needs a newer divcap")
    return stored.settings


def save_settings(folder: SetFolder, settings: SetSettings) -> None:
    write_atomically(folder.work / _FILE, _STORED.dump_json(_Stored(SETTINGS_FORMAT, settings), indent=2))


def _early_settings(folder: SetFolder, lines: list[CaptionSet]) -> SetSettings | None:
    files = ((line, folder.find(clip_name(line))) for line in lines if is_clip(line))
    clips = (
        (file.stem, line.extra["shot"], bucket.frame_rate, (bucket.width, bucket.height))
        for line, file in files
        if file and (bucket := bucket_of(file))
    )
    early = early_set_settings(folder.work / SHOTS_JOURNAL, [line.to_dict() for line in lines], clips)
    return None if early is None else TypeAdapter(SetSettings).validate_python(early)


def _given(**values: object) -> dict:
    return {name: value for name, value in values.items() if value is not None}
