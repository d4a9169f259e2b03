"""Adding what is said to what is seen."""

import base64
import math
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import lru_cache
from itertools import chain
from typing import Any

import numpy as np

from divcap.batch.workers import BatchJob, JobFactory, Setup
from divcap.errors import VideoError
from divcap.progress import SILENT, Progress
from divcap.results import CaptionSet, Utterance
from divcap.video import IsolatedDecoder
from divcap.video.loop import Task

DEFAULT_SPEECH_MODEL = "openai/whisper-base"


class WithSpeech(BatchJob[str, Task, Any, CaptionSet]):
    """The results of `factory`'s job, each with the utterances whose middle lies in it."""

    def __init__(
        self,
        setup: Setup,
        factory: JobFactory[str, Task, CaptionSet],
        model: str,
        progress: Progress = SILENT,
    ) -> None:
        from divcap.pretrained.whisper import Transcriber

        with ExitStack() as stack:
            self._captioning = stack.enter_context(closing(factory(setup)))
            # A decoder of its own, as the other is busy with the next videos' pictures.
            self._decoder = stack.enter_context(
                IsolatedDecoder(time_limit=setup.time_limit, progress=progress)
            )
            self._transcriber = Transcriber(model, setup.device)
            self._resources = stack.pop_all()
        self.group_size = self._captioning.group_size
        self._setting = f"|speech:{self._transcriber.fingerprint[:12]}"
        # A video's scenes come one after another, and share one transcript.
        self._transcript = lru_cache(maxsize=1)(self._listen)

    def identity(self) -> str:
        return self._captioning.identity() + self._setting

    def prepare(self, video: Task) -> Iterable[Any]:
        return self._captioning.prepare(video)

    def finish(self, group: Sequence[Any]) -> list[CaptionSet]:
        return [self._with_speech(result) for result in self._captioning.finish(group)]

    def close(self) -> None:
        self._resources.close()

    def _with_speech(self, result: CaptionSet) -> CaptionSet:
        heard, warnings = self._transcript(result.path)
        return replace(
            result,
            signature=result.signature + self._setting,
            speech=_within(heard, result),
            warnings=result.warnings + warnings,
        )

    def _listen(self, path: str) -> tuple[list[Utterance], tuple[str, ...]]:
        """What is said, and a warning if the sound breaks off."""
        heard: list[Utterance] = []
        job = self._decoder.run("divcap.video.decode.sound:mono_pieces", path, rate=self._transcriber.rate)
        try:
            with closing(job):
                if first := next(job, None):
                    pieces = (np.frombuffer(base64.b64decode(p), np.float32) for _, p in chain([first], job))
                    heard.extend(self._transcriber.transcribe(pieces, first[0]))
        except VideoError as error:
            return heard, (f"not all of the sound was transcribed: {error.cause}",)
        return heard, ()


def _within(heard: list[Utterance], result: CaptionSet) -> tuple[Utterance, ...]:
    """Sound may start before the first picture and outlast the last."""
    is_last = result.scene is None or result.scene + 1 == result.scene_count
    low, high = result.start if result.scene else -math.inf, math.inf if is_last else result.end
    return tuple(said for said in heard if (low or 0) <= (said.start + said.end) / 2 < (high or 0))
