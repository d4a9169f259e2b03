"""Adding what is said to what is seen."""

import math
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any

from divcap.batch.workers import BatchJob, JobFactory, Setup
from divcap.progress import SILENT, Progress
from divcap.results import CaptionSet, Utterance
from divcap.video import IsolatedDecoder
from divcap.video.loop import Task

DEFAULT_SPEECH_MODEL = "openai/whisper-base"


@dataclass(frozen=True)
class SpeechOptions:
    """Without a `language`, each part is written in its own. Without a `track` (from 1), all are heard."""

    model: str = DEFAULT_SPEECH_MODEL
    language: str | None = None
    track: int | None = None


class WithSpeech(BatchJob[str, Task, Any, CaptionSet]):
    """The results of `factory`'s job, each with the utterances whose middle lies in it."""

    def __init__(
        self,
        setup: Setup,
        factory: JobFactory[str, Task, CaptionSet],
        options: SpeechOptions,
        progress: Progress = SILENT,
    ) -> None:
        from divcap.pretrained.speech.listener import Listener

        with ExitStack() as stack:
            self._captioning = stack.enter_context(closing(factory(setup)))
            # A decoder of its own, as the other is busy with the next videos' pictures.
            decoder = stack.enter_context(IsolatedDecoder(time_limit=setup.time_limit, progress=progress))
            listener = Listener(options.model, setup.device, options.language, options.track)
            self._resources = stack.pop_all()
        self.group_size = self._captioning.group_size
        self._setting = listener.setting
        # A video's scenes come one after another, and share one transcript.
        self._transcript = lru_cache(maxsize=1)(partial(listener.listen, decoder))

    def identity(self) -> str:
        return self._captioning.identity() + self._setting

    def prepare(self, video: Task) -> Iterable[Any]:
        return self._captioning.prepare(video)

    def finish(self, group: Sequence[Any]) -> list[CaptionSet]:
        return [self._with_speech(result) for result in self._captioning.finish(group)]

    def close(self) -> None:
        self._resources.close()

    def _with_speech(self, result: CaptionSet) -> CaptionSet:
        transcript = self._transcript(result.path)
        return replace(
            result,
            signature=result.signature + self._setting,
            speech=_within(transcript.utterances, result),
            warnings=result.warnings + transcript.warnings,
        )


def _within(heard: Sequence[Utterance], result: CaptionSet) -> tuple[Utterance, ...]:
    """Sound may start before the first picture and outlast the last."""
    is_last = result.scene is None or result.scene + 1 == result.scene_count
    low = result.start if result.scene else -math.inf
    high = math.inf if is_last else result.end
    return tuple(said for said in heard if (low or 0) <= (said.start + said.end) / 2 < (high or 0))
