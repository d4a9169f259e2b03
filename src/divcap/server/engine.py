"""Captioning for the server: one job at a time, and the frames that are kept for steering."""

import secrets
import threading
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

import numpy as np
from cachetools import TTLCache
from starlette.exceptions import HTTPException

from divcap.batch.jobs.captioning import CaptionOptions
from divcap.errors import VideoError, counted
from divcap.inference.job import LONG_SECONDS
from divcap.results import CaptionSet
from divcap.server.settings import ServerSettings
from divcap.video import Frames, IsolatedDecoder, SceneSpec
from divcap.video.loop import End, Job, run_job

if TYPE_CHECKING:
    from divcap.inference.captioner import Captioner


@dataclass(frozen=True)
class SampledScene:
    """The sampled frames of an upload called `name`, or of one of its scenes."""

    name: str
    scene: int | None
    frames: Frames


class CaptionEngine:
    """Not for several threads at once: the model already uses every core.

    `captioner` may be a function that loads one. It is called when the model is first needed.
    """

    def __init__(
        self,
        captioner: "Captioner | Callable[[], Captioner]",
        decoder: IsolatedDecoder,
        settings: ServerSettings,
    ) -> None:
        self._captioner = captioner
        self._loading = threading.Lock()
        self.most_scenes = settings.most_scenes
        self.decoder = decoder
        self.cache: TTLCache[str, SampledScene] = TTLCache(
            settings.kept_bytes, settings.kept_seconds, getsizeof=lambda part: part.frames.nbytes
        )

    @property
    def captioner(self) -> "Captioner":
        with self._loading:
            if callable(self._captioner):
                self._captioner = self._captioner()
            return self._captioner

    def warm_up(self) -> None:
        """Load the image encoder now, so that a missing one stops the start and no request waits for it."""
        from divcap.hardware import single_threaded  # It imports torch, which a review does without.

        with single_threaded():
            spec = self.captioner.frame_spec
            pixels = np.zeros((1, spec.height, spec.width, 3), np.uint8)
            self.captioner.caption_frames(Frames(pixels, (0.0,), 0.0, 1.0), 1)

    def caption_file(
        self, path: Path, name: str, options: CaptionOptions, keep: bool, abandoned: threading.Event
    ) -> list[tuple[CaptionSet, str | None]]:
        """Each result with its handle if `keep` is set. Stops once `abandoned` is. Raises VideoError."""
        if abandoned.is_set():
            return []
        job = _Upload(self, name, options, abandoned)
        results = []
        for event in run_job(job, [path], abandoned):
            if not isinstance(event, End):
                part, result = event.outcome
                results.append((result, self._keep(part) if keep else None))
            elif event.error:
                raise VideoError(name, event.error.cause.replace(str(path), name)) from event.error
        return results

    def _keep(self, part: SampledScene) -> str:
        handle = secrets.token_urlsafe(16)
        with suppress(ValueError):  # Larger than the whole cache.
            self.cache[handle] = part
        return handle

    def steer(self, handle: str, n: int, about: Sequence[str]) -> CaptionSet:
        if (part := self.cache.get(handle)) is None:
            raise HTTPException(404, "no frames are kept under that handle; upload the video again")
        self.cache[handle] = part  # Its time starts again.
        return self.caption_part(part, n, about)

    def caption_part(self, part: SampledScene, n: int, about: Sequence[str]) -> CaptionSet:
        result = self.captioner.caption_frames(part.frames, n, about=about)
        warnings = result.warnings
        if part.scene is None and part.frames.end > LONG_SECONDS:
            sampled = counted(len(part.frames.times), "frame stands", "frames stand")
            fact = f"{sampled} for {part.frames.end:.0f} s"
            warnings += (f"{fact}; split it into scenes to caption each part",)
        result = replace(result, id=PurePosixPath(part.name).stem, path=part.name, warnings=warnings)
        options = CaptionOptions(scenes=None if part.scene is None else SceneSpec())
        return options.finish(result, part.scene or 0)


@dataclass
class _Upload(Job[Path, SampledScene, tuple[SampledScene, CaptionSet]]):
    engine: CaptionEngine
    name: str
    options: CaptionOptions
    abandoned: threading.Event

    def prepare(self, video: Path) -> list[SampledScene]:
        """All its parts at once, so that a video with too many is refused before any is captioned."""
        engine = self.engine
        scenes = self.options.scenes
        parts = []
        with closing(engine.decoder.parts(video, engine.captioner.frame_spec, scenes)) as decoded:
            for number, frames in enumerate(decoded):
                if self.abandoned.is_set():
                    return []
                if number == engine.most_scenes:
                    cause = f"has over {counted(number, 'scene')}, this server's limit"
                    raise HTTPException(413, f"{self.name}: {cause}; use `divcap caption --scenes`")
                parts.append(SampledScene(self.name, number if scenes else None, frames))
        return parts

    def finish(self, group: Sequence[SampledScene]) -> list[tuple[SampledScene, CaptionSet]]:
        return [(part, self.engine.caption_part(part, self.options.n, self.options.about)) for part in group]
