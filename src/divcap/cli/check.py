"""`divcap check`."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from divcap.cli import batch_options as shared
from divcap.cli import column_options as columns
from divcap.cli.console import ConsoleProgress
from divcap.export import Destination, choose_format


def check(
    captions: Annotated[Path, typer.Argument(metavar="CAPTIONS", help="Any file that evaluate reads.")],
    videos: Annotated[str, typer.Option(metavar="DIR", help="The folder with their videos.")],
    split: Annotated[str | None, typer.Option(metavar="NAME", help="Only train, val or test.")] = None,
    model: shared.Model = None,
    vlm: shared.Vlm = None,
    frames: shared.VlmFrames = None,
    calibration: shared.CalibrationFile = None,
    encoder: shared.LocalEncoder = None,
    id_column: columns.IdColumn = None,
    caption_columns: columns.CaptionColumns = None,
    sidecars: columns.Sidecars = None,
    format_name: shared.FormatName = None,
    output: shared.Output = None,
    overwrite: shared.Overwrite = False,
    device: shared.Device = "auto",
    precision: shared.PrecisionName = shared.Precision.auto,
    time_limit: shared.TimeLimit = None,
    engine: shared.EngineName = shared.Engine.local,
    ray_address: shared.RayAddress = None,
) -> None:
    """Score captions made elsewhere against their videos, and name each one's most doubtful clause."""
    from divcap.batch import cluster, runs
    from divcap.batch.jobs import checking
    from divcap.batch.resuming import Rules
    from divcap.data import named_columns
    from divcap.data.annotations import annotation_files

    progress = ConsoleProgress()
    form = choose_format(format_name, Path(output) if output else None)
    for_vlm = {"vlm": vlm, "frames": frames, "calibration": calibration}
    setup = shared.make_setup(model, encoder, device, precision, time_limit, engine, ray_address, **for_vlm)
    with named_columns(id_column, caption_columns, required_in=captions, sidecars=sidecars):
        texts = checking.captions_by_video(
            captions, shared.gather_videos([videos], progress), split, progress
        )
    start = partial(
        cluster.start_worker, partial(checking.Checking, captions=texts, progress=progress), setup
    )
    scenes = any(map(checking.is_timed, texts.values()))
    rules = Rules(setup.earlier_models, is_current=partial(checking.is_check_of, texts))
    with shared.stdout_for_results() as stdout:
        destination = Destination(
            form, output, stdout, overwrite=overwrite, inputs=annotation_files(captions)
        )
        with shared.interruptible(progress, is_saved=destination.stream is None):
            summary = runs.caption_all(
                list(texts), start, destination, scenes=scenes, rules=rules, progress=progress
            )
    shared.conclude(summary, "checked", progress)
