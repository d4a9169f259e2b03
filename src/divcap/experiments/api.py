"""The Python twin of `divcap experiment`."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from divcap.errors import UsageError
from divcap.experiments.plan import read_plan
from divcap.progress import SILENT, Progress

PathLike = str | os.PathLike[str]


def run_experiments(
    files: PathLike | Sequence[PathLike],
    captions: PathLike,
    output: PathLike,
    *,
    videos: PathLike | None = None,
    features: PathLike | None = None,
    text: Sequence[PathLike] = (),
    settings: Mapping[str, Any] | None = None,
    split: str = "test",
    transfer_videos: PathLike | None = None,
    transfer_captions: PathLike | None = None,
    meteor: bool = True,
    device: str = "auto",
    on_table: Callable[[str], None] = lambda _: None,
    progress: Progress = SILENT,
) -> list[str]:
    """Train and score each file's variants, and return each file's table in Markdown.

    The same call carries on after a stop. Arguments that are not listed here are those of `train`.

    Args:
        files: experiment files (TOML).
        output: the folder for runs, tables and plots.
        split: the videos to score on: "train", "val" or "test".
        transfer_videos: videos of another kind, to score on as well.
        transfer_captions: their captions.
        meteor: run METEOR, if it is installed.
        on_table: gets each table as soon as it is ready.
    """
    if (videos is None) == (features is None):
        raise UsageError("give either --videos DIR or --features STORE")
    if (transfer_videos is None) != (transfer_captions is None):
        raise UsageError("give --transfer-videos and --transfer-captions together")
    listed = [files] if isinstance(files, str | os.PathLike) else files
    plans = [read_plan(Path(file), dict(settings or {})) for file in listed]

    # These import torch, for which a mistake in a file should not have to wait.
    from divcap.experiments.bench import Bench
    from divcap.experiments.runner import run_experiment
    from divcap.training.dataset import Sources

    sources = Sources(
        Path(captions),
        None if videos is None else Path(videos),
        None if features is None else Path(features),
        tuple(map(Path, text)),
    )
    transfer = None
    if transfer_captions and transfer_videos:
        transfer = Sources(Path(transfer_captions), Path(transfer_videos))
    bench = Bench(sources, Path(output), split, transfer, meteor, device, progress)
    tables = []
    for plan in plans:
        tables.append(run_experiment(plan, bench))
        on_table(tables[-1])
    return tables
