"""The `divcap` command. Each subcommand imports its heavy parts when it runs."""

import gc
import sys
from collections.abc import Callable
from typing import Annotated

import typer

from divcap.cli.attention import attention
from divcap.cli.calibrate import calibrate
from divcap.cli.caption import caption
from divcap.cli.check import check
from divcap.cli.clips import clips
from divcap.cli.convert import convert
from divcap.cli.evaluate import evaluate
from divcap.cli.experiment import experiment
from divcap.cli.extract import extract
from divcap.cli.importing import import_
from divcap.cli.report import report
from divcap.cli.search import search
from divcap.cli.serve import serve
from divcap.cli.train import train
from divcap.errors import DivcapError, UsageError

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)


def _print_version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import version

        print(f"divcap {version('divcap')}")
        raise typer.Exit


@app.callback()
def _describe(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Describe a video with a set of different, correct captions. Start with: divcap caption VIDEO"""


_COMMANDS: dict[str, list[Callable[..., None]]] = {
    "Everyday": [caption, check, search, clips, serve, report, convert],
    "Your own model": [train, evaluate, calibrate, extract, import_],
    "Research": [experiment, attention],
}
for _panel, _commands in _COMMANDS.items():
    for _command in _commands:
        app.command(_command.__name__.rstrip("_"), rich_help_panel=_panel)(_command)


def main() -> None:
    """Exit with 0 for success, 1 when some input failed, 2 for a wrong call."""
    # Importing torch makes half a million objects that all stay. Python would look for cycles after each 700.
    gc.set_threshold(100_000)
    try:
        app(prog_name="divcap")
    except DivcapError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, UsageError) else 1)
