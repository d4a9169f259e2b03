"""Adding what is said to what is seen."""

import base64
import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from itertools import chain

import numpy as np

from divcap.batch.captioning import Task
from divcap.batch.workers import Setup, WorkerFactory
from divcap.errors import VideoError
from divcap.progress import SILENT, Progress
from divcap.results import CaptionSet, Utterance
from divcap.video import IsolatedDecoder

DEFAULT_SPEECH_MODEL = "openai/whisper-base"


class SpeechWorker:
    """The results of `factory`'s worker, each with the utterances whose middle lies in it."""

    def __init__(
        self, setup: Setup, factory: WorkerFactory[str, CaptionSet], model: str, progress: Progress = SILENT
    ) -> None:
        from divcap.pretrained.whisper import Transcriber

        with ExitStack() as stack:
            self._captioning = stack.enter_context(closing(factory(setup)))
            # A decoder of its own, as the other is busy with the next videos' pictures.
            self._decoder = stack.enter_context(
                IsolatedDecoder(time_limit=setup.time_limit, progress=progress)
            )
            self._transcriber = Transcriber(model, setup.device)
            self.close = stack.pop_all().close
        self._setting = f"|speech:{self._transcriber.fingerprint[:12]}"

    def identity(self) -> str:
        return self._captioning.identity() + self._setting

    def run(self, videos: Sequence[Task]) -> Iterator[CaptionSet]:
        path, heard, warnings = None, list[Utterance](), tuple[str, ...]()
        for result in self._captioning.run(videos):
            result = replace(result, signature=result.signature + self._setting)
            if result.error is None and result.path:
                if result.path != path:
                    path, (heard, warnings) = result.path, self._listen(result.path)
                result = replace(result, speech=_within(heard, result), warnings=result.warnings + warnings)
            yield result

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
