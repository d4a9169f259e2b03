"""Finding a video's shots, and measuring what would make each useless for training."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from divcap.batch.shots import ClipOptions
from divcap.batch.workers import BatchJob, Setup
from divcap.data.locations import fingerprint
from divcap.progress import SILENT, Progress
from divcap.results import CaptionSet
from divcap.video import IsolatedDecoder
from divcap.video.loop import Task


class Measuring(BatchJob[str, Task, CaptionSet, CaptionSet]):
    """Gives a result without captions for each shot. Its measures are in `extra`."""

    def __init__(self, setup: Setup, options: ClipOptions, progress: Progress = SILENT) -> None:
        self._decoder = IsolatedDecoder(time_limit=setup.time_limit, progress=progress)
        self._options = options

    def identity(self) -> str:
        return f"shots|longest:{self._options.longest:g}|sensitivity:{self._options.sensitivity:g}"

    def prepare(self, video: Task) -> Iterator[CaptionSet]:
        path, options = video.video, self._options
        content, pictures = fingerprint(path), self._decoder.pictures_digest(path)
        job = "divcap.video.scenes.shots:measure_shots"
        shots = list(self._decoder.run(job, path, longest=options.longest, sensitivity=options.sensitivity))
        for scene, shot in enumerate(shots[video.first_scene :], video.first_scene):
            yield CaptionSet(
                Path(path).stem,
                path,
                self.identity(),
                scene=scene,
                start=shot.pop("start"),
                end=shot.pop("end"),
                warnings=tuple(shot.pop("warnings")),
                extra=shot,
                scene_count=len(shots),
                fingerprint=content,
                pictures_digest=pictures,
            )

    def finish(self, group: Sequence[CaptionSet]) -> Sequence[CaptionSet]:
        return group

    def close(self) -> None:
        self._decoder.close()
