"""Writing stretches of a video as clips."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

from divcap.batch.sets.settings import SetSettings
from divcap.batch.workers import BatchJob, Setup
from divcap.progress import SILENT, Progress
from divcap.video import IsolatedDecoder


class Cuts(NamedTuple):
    """A video and, in rising time, each clip's start, end, the path at which it is made and its plan."""

    video: str
    clips: tuple[tuple[float, float, str, dict[str, Any]], ...]


class Cutting(BatchJob[None, Cuts, str, str]):
    """Gives the path of each clip, once it is on the disk."""

    def __init__(self, setup: Setup, settings: SetSettings, progress: Progress = SILENT) -> None:
        self._decoder = IsolatedDecoder(time_limit=setup.time_limit, progress=progress)
        self._settings = settings

    def identity(self) -> None:
        return None

    def prepare(self, video: Cuts) -> Iterator[str]:
        settings = self._settings
        return self._decoder.run(
            "divcap.video.scenes.cutting:write_clips",
            video.video,
            clips=video.clips,
            frame_rate=settings.frame_rate and str(settings.frame_rate),
            size=asdict(settings.size),
            side_step=settings.side_step,
        )

    def finish(self, group: Sequence[str]) -> Sequence[str]:
        for file in group:
            with Path(file).open("rb+") as written:
                os.fsync(written.fileno())
        return group

    def close(self) -> None:
        self._decoder.close()
