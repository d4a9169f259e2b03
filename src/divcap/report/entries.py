"""Lining up one or two result files, and the references, by video and scene."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import PureWindowsPath

from divcap.data import Record, match_records
from divcap.errors import name_a_few
from divcap.export.training_set import is_clip
from divcap.progress import Progress
from divcap.results import CaptionSet


@dataclass(frozen=True)
class Strip:
    """Frames side by side in one WebP image of `width` by `height` pixels, and their times in seconds."""

    image: bytes
    width: int
    height: int
    times: tuple[float, ...]


@dataclass
class Entry:
    """One video or scene. `results` and `scores` are keyed by the number of the result file."""

    video: Record
    results: dict[int, CaptionSet] = field(default_factory=dict)
    scores: dict[int, dict[str, float]] = field(default_factory=dict)
    references: tuple[str, ...] = ()
    strip: Strip | None = None
    why_no_strip: str | None = None

    @property
    def first(self) -> CaptionSet:
        return next(iter(self.results.values()))


def file_name(result: CaptionSet) -> str:
    """The results may come from another system, and this kind of path splits at both kinds of slash."""
    return PureWindowsPath(result.path).name if result.path else result.id


def span_of(result: CaptionSet) -> tuple[float | None, float | None]:
    """The part of its video that a result describes, as the decoder takes it."""
    return (None, None) if result.scene is None else (result.start, result.end)


def speech_of(result: CaptionSet) -> str:
    return " ".join(utterance.text for utterance in result.speech or ())


def dropped_because(result: CaptionSet) -> str | None:
    """Why `divcap clips` made no clip of this shot. A clip that is only out of the set can be reviewed."""
    shot = result.extra.get("shot")
    if not isinstance(shot, dict) or not shot.get("dropped") or is_clip(result):
        return None
    if shot.get("duplicate_of"):
        return f"{shot['dropped']} of {shot['duplicate_of']}"
    return str(shot["dropped"])


def video_of(result: CaptionSet) -> Record:
    """The names by which a result's video is matched with others."""
    return Record(result.id, (), aliases=(result.path,) if result.path else ())


def line_up(files: Sequence[Sequence[CaptionSet]], progress: Progress) -> list[Entry]:
    """An entry for each result, shared by the files that have the same video and span.

    Videos are matched as references are, so they may have moved between the two runs.
    """
    by_video: dict[Record, dict[tuple[object, ...], Entry]] = {}
    for side, results in enumerate(files):
        own = list(dict.fromkeys(map(video_of, results)))
        partners = match_records(list(by_video), own)
        known_as = {video: partner or video for video, partner in zip(own, partners, strict=True)}
        repeats: Counter[tuple[object, ...]] = Counter()
        for result in results:
            video = known_as[video_of(result)]
            span = () if result.scene is None else (round(result.start or 0, 2), round(result.end or 0, 2))
            repeats[video, span] += 1
            entries = by_video.setdefault(video, {})
            entries.setdefault((span, repeats[video, span]), Entry(video)).results[side] = result
    lined_up = [entry for entries in by_video.values() for entry in entries.values()]
    if alone := [file_name(entry.first) for entry in lined_up if len(entry.results) < len(files)]:
        progress.warn(f"videos or scenes in only one of the files: {len(alone)} ({name_a_few(alone)})")
    return lined_up
