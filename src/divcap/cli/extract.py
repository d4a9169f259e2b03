"""`divcap extract`."""

from pathlib import Path
from typing import Annotated

import typer

from divcap.cli import batch_options as shared
from divcap.cli.console import ConsoleProgress
from divcap.features import DEFAULT_ENCODER


def extract(
    output: Annotated[Path, typer.Option("-o", "--output", metavar="STORE", help="The store's folder.")],
    paths: shared.Paths = None,
    encoder: Annotated[
        str, typer.Option(metavar="NAME|DIR", help="An image encoder on the hub or in a folder.")
    ] = DEFAULT_ENCODER,
    device: shared.Device = "auto",
    precision: shared.PrecisionName = shared.Precision.auto,
    time_limit: shared.TimeLimit = None,
    engine: shared.EngineName = shared.Engine.local,
    ray_address: shared.RayAddress = None,
) -> None:
    """Save videos' features in a store, for training or captioning. Videos already in it are skipped."""
    from divcap.batch import runs, workers

    progress = ConsoleProgress()
    setup = shared.make_setup(None, encoder, device, precision, time_limit)
    start = shared.on_engine(workers.ExtractWorker, setup, engine, ray_address)
    videos = shared.gather_videos(paths, progress)
    with shared.interruptible(progress, is_saved=True):
        summary = runs.extract_all(videos, start, output, progress)
    summary.report("extracted", progress)
    if summary.failures:
        raise typer.Exit(1)
