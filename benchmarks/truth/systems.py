"""Running today's models over the clips. Each function gives, by system and clip, rows of text and score."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.truth import store
from divcap.cli.console import ConsoleProgress
from divcap.inference.loading import Choices, Models
from divcap.inference.types import Candidate, EncodedVideo, Request, Style
from divcap.inference.vlm.selection import select
from divcap.methods.vlm_slots.grammar import CHANGE, THEN
from divcap.modules.fusion import fuse
from divcap.video import FrameSpec, sample_frames

Outputs = dict[str, dict[str, list]]
_SET_SIZE = 5


def _row(candidate: Candidate, *, with_signals: bool = False) -> list:
    if not with_signals:
        return [candidate.text, candidate.score]
    signals = {name: round(value, 3) for name, value in candidate.signals.items()}
    return [candidate.text, candidate.score, candidate.role, candidate.phrase, signals]


def _groups(
    clips: dict[str, Path], specs: tuple[FrameSpec, ...], size: int
) -> Iterator[dict[str, EncodedVideo]]:
    names = list(clips)
    for first in ConsoleProgress().track(range(0, len(names), size), "captioning"):
        yield {
            name: EncodedVideo({}, tuple(sample_frames(clips[name], spec) for spec in specs))
            for name in names[first : first + size]
        }


def checked(name: str, choices: Choices, clips: dict[str, Path], *, long: bool) -> Outputs:
    """A model with a VLM: what it shows by default, its five best with no bar, and all its candidates."""
    model = Models(choices, ConsoleProgress()).checker
    request = Request(_SET_SIZE)
    long_request = Request(1, style=Style(long=True))
    found: Outputs = {}

    def keep(system: str, clip: str, rows: list) -> None:
        found.setdefault(system, {})[clip] = rows

    for group in _groups(clips, model.frame_specs(Style(long=long)), model.videos_at_once):
        videos = list(group.values())
        drafts = model.drafts(videos, request)
        # With no bar, the slots also write about a doubtful action, as they do for a paragraph.
        unbarred = model.drafts(videos, Request(_SET_SIZE, style=Style(min_score=0)))
        for clip, draft, whole in zip(group, drafts, unbarred, strict=True):
            shown = model.description(draft, model.select(draft, request), request).captions
            candidates = {c.text: c for c in [*whole.candidates, *draft.candidates]}.values()
            keep(name, clip, [[caption.text, caption.score] for caption in shown])
            keep(f"{name}-filled", clip, list(map(_row, select(whole.candidates, _SET_SIZE, 0))))
            keep(f"{store.CANDIDATES}-{name}", clip, [_row(c, with_signals=True) for c in candidates])
        if not long:
            continue
        for clip, draft, own in zip(
            group, unbarred, model.paragraphs(unbarred, videos, long_request), strict=True
        ):
            sentences = [c for c in draft.candidates if c.role in (CHANGE, THEN)]
            keep(f"{store.LONG}-{name}", clip, list(map(_row, own)))
            keep(f"{store.CANDIDATES}-{store.LONG}", clip, [_row(c, with_signals=True) for c in sentences])
    return found


def fast(clips: dict[str, Path]) -> Outputs:
    """The five captions of `fast`, and those of them that its exports keep."""
    models = Models(Choices("fast"), ConsoleProgress())
    model = models.set_model
    found: Outputs = {"fast": {}, "fast-exported": {}, f"{store.CANDIDATES}-fast": {}}
    for clip, path in ConsoleProgress().track(list(clips.items()), "captioning"):
        streams = models.extractor.embed(sample_frames(path, models.extractor.frame_spec))
        encoding = model.encode(fuse(streams))
        chosen = model.select(model.check(encoding, model.propose(encoding, _SET_SIZE)), _SET_SIZE)
        bar = model.calibration.min_score if model.calibration else 0
        found["fast"][clip] = list(map(_row, chosen))
        found["fast-exported"][clip] = [_row(c) for c in chosen if c.score >= bar]
        found[f"{store.CANDIDATES}-fast"][clip] = [_row(c, with_signals=True) for c in chosen]
    return found
