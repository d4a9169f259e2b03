"""The flags that name the columns of a captions file, for every command that reads one."""

from functools import partial
from typing import Annotated, Literal

import typer

_column = partial(typer.Option, metavar="NAME", rich_help_panel="Captions files")

IdColumn = Annotated[str | None, _column("--id-column", help="The column or key that names the videos.")]
CaptionColumns = Annotated[
    list[str] | None, _column("--caption-column", help="A column or key with the captions. Repeatable.")
]
Sidecars = Annotated[
    Literal["lines", "whole"] | None,
    _column(metavar="lines|whole", help="A .txt sidecar has a caption a line, or is one caption."),
]
