"""The Python twin of `divcap clips`."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from divcap.batch.jobs.captioning import Captioning, CaptionOptions
from divcap.batch.sets.making import TrainingSet
from divcap.batch.sets.settings import ClipOptions
from divcap.batch.summary import Summary
from divcap.batch.workers import Setup
from divcap.errors import UsageError
from divcap.export import Selection, choose_format
from divcap.export.trainers import TRAINER_FORMATS
from divcap.export.trainers.summary import SetSummary
from divcap.progress import SILENT, Progress
from divcap.video.finding import gather_videos

PathLike = str | os.PathLike[str]


class ClipsOutcome(NamedTuple):
    """What the set now holds, and which videos of the footage were split or failed."""

    training_set: SetSummary
    footage: Summary


def make_clips(
    paths: PathLike | Sequence[PathLike],
    output: PathLike,
    options: ClipOptions | None = None,
    *,
    format_name: str = "musubi",
    setup: Setup | None = None,
    n: int = 1,
    long: bool | None = None,
    prefix: str = "",
    accepted_only: bool = False,
    overwrite: bool = False,
    progress: Progress = SILENT,
) -> ClipsOutcome:
    """Cut footage into captioned clips for training. The same call carries on where it stopped.

    Args:
        paths: videos, folders or globs.
        output: the set's folder.
        options: the clips' rate, lengths and size. What is left out stays as the set has it.
        format_name: the trainer whose files to write.
        setup: which model to load, and how to run it.
        n: captions for each clip.
        long: paragraphs, or sentences, whatever `setup` says. By default paragraphs, given a VLM.
        prefix: trigger words to put before each caption.
        accepted_only: keep only the clips that a person has accepted.
        overwrite: caption again with other settings. A person's edits stay.
        progress: told how far the run has come, and of each failure.
    """
    if format_name.lower() not in TRAINER_FORMATS:
        raise UsageError(f"{format_name!r} is no trainer's format; choose from {', '.join(TRAINER_FORMATS)}")
    setup = setup or Setup()
    setup = replace(setup, long=setup.has_vlm if long is None else long)
    passed_over = Counter[str]()
    videos = gather_videos(paths, progress, passed_over)
    captioning = partial(Captioning, options=CaptionOptions(n), progress=progress)
    made = TrainingSet(Path(output), options or ClipOptions(), setup, overwrite=overwrite, progress=progress)
    summary = made.make(videos, captioning, choose_format(format_name), prefix, Selection(accepted_only))
    return ClipsOutcome(summary, replace(made.summary, passed_over=passed_over))
