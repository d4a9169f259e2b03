"""`divcap import`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from divcap.cli import batch_options as shared
from divcap.cli.console import ConsoleProgress


class Stream(StrEnum):
    appearance = "appearance"
    motion = "motion"
    objects = "objects"


def import_(
    features: Annotated[
        Path,
        typer.Argument(
            metavar="FEATURES", help="A folder of .npy files, or an .npz, HDF5 or safetensors file."
        ),
    ],
    output: shared.Store,
    stream: Annotated[Stream, typer.Option(help="What the features show.")] = Stream.appearance,
    encoder: Annotated[
        str | None, typer.Option(metavar="NAME|DIR", help="Declare that this encoder made them.")
    ] = None,
    like: Annotated[
        Path | None,
        typer.Option(
            metavar="STORE|MODEL_DIR", help="Declare that they were made as this one's features were."
        ),
    ] = None,
    videos: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Their videos, so that `extract` can add streams.")
    ] = None,
) -> None:
    """Put features made elsewhere into a store. Run it once for each file and stream."""
    from divcap.batch.importing import import_features

    progress = ConsoleProgress()
    with shared.interruptible(progress, is_saved=True):
        summary = import_features(
            features, output, stream.value, encoder=encoder, like=like, videos=videos, progress=progress
        )
    if summary.finished + summary.earlier == 0 and len(summary.failures) == 1:
        raise summary.failures[0]
    shared.conclude(summary, "imported", progress)
