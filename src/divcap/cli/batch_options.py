"""The options and plumbing that `caption`, `extract` and `convert` share."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TextIO

import typer

from divcap.errors import InputError, UsageError
from divcap.export import FORMATS
from divcap.progress import Progress

if TYPE_CHECKING:
    from divcap.batch.workers import Identity, Outcome, Setup, Worker


class Precision(StrEnum):
    auto = "auto"
    int8 = "int8"
    bfloat16 = "bfloat16"
    float32 = "float32"


class Engine(StrEnum):
    local = "local"
    ray = "ray"


OUTPUT, RUNNING = "Output", "Running"

Paths = Annotated[
    list[str] | None,
    typer.Argument(metavar="PATH...", help="Videos, folders or globs; - reads a list from standard input."),
]
FormatName = Annotated[
    str | None,
    typer.Option(
        "--format",
        metavar="FORMAT",
        help=f"One of {', '.join(FORMATS)}. By default it follows the name given to -o.",
        rich_help_panel=OUTPUT,
    ),
]
Output = Annotated[
    Path | None,
    typer.Option(
        "-o", "--output", metavar="OUT", help="A file, or a folder for sidecars.", rich_help_panel=OUTPUT
    ),
]
Prefix = Annotated[
    str,
    typer.Option(metavar="TEXT", help="Trigger words to put before each caption.", rich_help_panel=OUTPUT),
]
Overwrite = Annotated[
    bool, typer.Option("--overwrite", help="Replace existing output.", rich_help_panel=OUTPUT)
]
Model = Annotated[str | None, typer.Option(metavar="NAME|DIR", help="A model in place of the built-in one.")]
LocalEncoder = Annotated[
    str | None,
    typer.Option(metavar="DIR", help="A local copy of the model's image encoder, to work offline."),
]
Device = Annotated[str, typer.Option(metavar="NAME", help="auto, cpu, cuda, ...", rich_help_panel=RUNNING)]
PrecisionName = Annotated[
    Precision,
    typer.Option(
        metavar="NAME", help="auto, int8, bfloat16, or float32, which is exact.", rich_help_panel=RUNNING
    ),
]
TimeLimit = Annotated[
    float | None,
    typer.Option(
        metavar="SECONDS",
        help="Give up on a file that decodes for longer.",
        show_default="300",
        rich_help_panel=RUNNING,
    ),
]
EngineName = Annotated[Engine, typer.Option(help="Work in this process or on Ray.", rich_help_panel=RUNNING)]
RayAddress = Annotated[
    str | None,
    typer.Option(
        metavar="HOST:PORT", help="Join this Ray cluster instead of starting one.", rich_help_panel=RUNNING
    ),
]


def gather_videos(paths: list[str] | None, progress: Progress) -> list[str]:
    from divcap.video import find_videos

    if not paths:
        raise UsageError("name at least one video, folder or glob")
    names = [name for path in paths for name in (_listed_on_stdin() if path == "-" else [path])]
    if "" in names:
        raise UsageError("a path is empty")
    return [str(video) for video in find_videos(names, progress)]


def _listed_on_stdin() -> list[str]:
    from divcap.video.finding import read_list

    return read_list(sys.stdin.buffer, "standard input")


def make_setup(
    model: str | None, encoder: str | None, device: str, precision: Precision, time_limit: float | None
) -> "Setup":
    from divcap.batch.workers import Setup
    from divcap.video.isolation import TIME_LIMIT

    return Setup(model, encoder, device, precision.value, TIME_LIMIT if time_limit is None else time_limit)


def on_engine(
    start_worker: "Callable[[Setup], Worker[Identity, Outcome]]",
    setup: "Setup",
    engine: Engine,
    address: str | None,
) -> "Callable[[], Worker[Identity, Outcome]]":
    if engine is Engine.local:
        if address is not None:
            raise UsageError("--ray-address needs --engine ray")
        return partial(start_worker, setup)
    from divcap.batch.cluster import RayWorker

    return partial(RayWorker, start_worker, setup, address)


def write_to_stdout(chunk: bytes, stdout: TextIO | None = None) -> None:
    stdout = stdout or sys.stdout
    try:
        if stdout.isatty():
            # As text, so that the progress bar can keep it above itself.
            encoding = stdout.encoding
            stdout.write(chunk.decode().encode(encoding, "backslashreplace").decode(encoding))
        else:
            stdout.buffer.write(chunk)
            stdout.buffer.flush()
    except BrokenPipeError:
        raise
    except OSError as error:
        # Python would try the same write again as it exits, and complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stdout.fileno())
        raise InputError("standard output", f"cannot write: {error.strerror}") from error


@contextmanager
def stdout_for_results() -> Iterator[Callable[[bytes], None]]:
    """Yield the only way to a piped standard output. Ray prints a worker's death there, among the results."""
    if sys.stdout.isatty():
        yield write_to_stdout
        return
    write = partial(write_to_stdout, stdout=sys.stdout)
    with redirect_stdout(sys.stderr):
        yield write


@contextmanager
def interruptible(progress: Progress, *, is_saved: bool) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        progress.note("interrupted" + "; finished work is kept, and the same command carries on" * is_saved)
        raise typer.Exit(130) from None
