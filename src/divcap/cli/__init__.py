"""The `divcap` command. Each subcommand imports its heavy parts when it runs."""

import gc
import sys

import typer

from divcap.cli.attention import attention
from divcap.cli.caption import caption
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


@app.callback()
def _describe() -> None:
    """Describe a video with a set of different, correct captions."""


app.command()(caption)
app.command()(convert)
app.command()(extract)
app.command("import")(import_)
app.command()(train)
app.command()(evaluate)
app.command()(experiment)
app.command()(attention)
app.command()(report)
app.command()(search)
app.command()(serve)


def main() -> None:
    """Exit with 0 for success, 1 when some input failed, 2 for a wrong call."""
    # Importing torch makes half a million objects that all stay. Python would look for cycles after each 700.
    gc.set_threshold(100_000)
    try:
        app(prog_name="divcap")
    except DivcapError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, UsageError) else 1)
