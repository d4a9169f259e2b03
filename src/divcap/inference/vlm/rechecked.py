"""A set model whose captions a VLM checks."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from divcap.inference.types import Description, EncodedVideo, Model, Request, Style, too_few
from divcap.inference.vlm.model import CheckedModel
from divcap.video import FrameSpec

# The set model writes this many more than are wanted, so that the checker has a choice.
_SPARE = 5


class RecheckedModel:
    """Paragraphs, names and the user's instructions are beyond a set model, and are left to the VLM."""

    videos_at_once = 1

    def __init__(self, writer: Model, checker: CheckedModel[Any]) -> None:
        self._writer = writer
        self._checker = checker
        self.identity = writer.identity + checker.identity

    def frame_specs(self, style: Style) -> tuple[FrameSpec, ...]:
        return self._checker.frame_specs(style)

    def describe(self, videos: Sequence[EncodedVideo], request: Request) -> list[Description]:
        if request.style.long or request.style.prompt or request.style.subject:
            return self._checker.describe(videos, request)
        written = self._writer.describe(videos, Request(request.n + _SPARE, request.about))
        return [self._checked(video, own, request) for video, own in zip(videos, written, strict=True)]

    def _checked(self, video: EncodedVideo, written: Description, request: Request) -> Description:
        min_score = self._checker.min_score(request.style)
        texts = [caption.text for caption in written.captions]
        audited = self._checker.audit(video, texts, request.style, role="set model")
        captions = [
            replace(own, score=audit.score, doubtful=audit.doubtful if audit.score < min_score else None)
            for own, audit in zip(written.captions, audited.captions, strict=True)
        ]
        captions.sort(key=lambda caption: -caption.score)
        passed = [caption for caption in captions if caption.score >= min_score][: request.n]
        about_length = too_few(len(written.captions), request.n + _SPARE, None)
        notes = [note for note in written.notes if note not in about_length]
        notes += too_few(len(passed), request.n, min_score)
        shown = tuple(passed or captions[:1])
        return Description(shown, written.concepts, tuple(notes), min_score, audited.is_uncalibrated)
