"""Scoring captions made elsewhere against their videos."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from divcap.batch.workers import BatchJob, Setup, decoder_starting
from divcap.data import read_annotations
from divcap.data.matching import records_by_video
from divcap.errors import InputError, UsageError
from divcap.inference.job import Sampled, sample
from divcap.progress import SILENT, Progress
from divcap.results import CaptionSet
from divcap.video.loop import Task


def captions_by_video(
    file: Path, videos: Sequence[str], split: str | None, progress: Progress
) -> dict[str, tuple[str, ...]]:
    records = [r for r in read_annotations(file, split, predicted=True, progress=progress) if r.captions]
    return {v: record.captions for v, record in records_by_video(records, videos, file, progress).items()}


def is_check_of(captions: Mapping[str, Sequence[str]], result: CaptionSet) -> bool:
    """Whether a stored result scores the captions that its video has now."""
    return [caption.text for caption in result.captions] == list(captions[result.path or ""])


class Checking(BatchJob[str, Task, Sampled, CaptionSet]):
    """`captions` has the texts of each video."""

    def __init__(
        self, setup: Setup, captions: Mapping[str, Sequence[str]], progress: Progress = SILENT
    ) -> None:
        with decoder_starting(setup, progress) as self._decoder:
            self._captioner = setup.captioner(progress)
            self._signature = self._captioner.check_signature()
        self._captions = captions

    def identity(self) -> str:
        return self._signature

    def prepare(self, video: Task) -> Iterator[Sampled]:
        return sample(self._decoder, video, self._captioner.frame_spec)

    def finish(self, group: Sequence[Sampled]) -> list[CaptionSet]:
        return [part.label(self._check(part), self._signature) for part in group]

    def _check(self, part: Sampled) -> CaptionSet:
        try:
            return self._captioner.check_frames(part.frames, self._captions[str(part.path)])
        except UsageError as error:
            raise InputError(part.path, str(error)) from error

    def close(self) -> None:
        self._decoder.close()
