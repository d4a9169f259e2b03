"""Writing stretches of a video as clips."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from divcap.batch.shots import ClipOptions
from divcap.batch.workers import BatchJob, Setup
from divcap.progress import SILENT, Progress
from divcap.video import IsolatedDecoder


class Cuts(NamedTuple):
    """A video and, in rising time, each clip's start, end and the path at which it is made."""

    video: str
    clips: tuple[tuple[float, float, str], ...]


class Cutting(BatchJob[None, Cuts, str, str]):
    """Gives the path of each clip, once it is on the disk."""

    def __init__(self, setup: Setup, options: ClipOptions, progress: Progress = SILENT) -> None:
        self._decoder = IsolatedDecoder(time_limit=setup.time_limit, progress=progress)
        self._options = options

    def identity(self) -> None:
        return None

    def prepare(self, video: Cuts) -> Iterator[str]:
        rate, size = self._options.frame_rate, self._options.size
        job = "divcap.video.scenes.cutting:write_clips"
        return self._decoder.run(
            job, video.video, clips=video.clips, frame_rate=rate and str(rate), size=size
        )

    def finish(self, group: Sequence[str]) -> Sequence[str]:
        for file in group:
            with Path(file).open("rb+") as written:
                os.fsync(written.fileno())
        return group

    def close(self) -> None:
        self._decoder.close()
