"""What the batch benchmarks share: generated videos, a model, and running the command."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

TESTS = Path(__file__).parents[1] / "tests"
sys.path.append(str(TESTS))

import clips  # noqa: E402 - The tests' video generator, found through the line above.

Row = dict[str, Any]


@contextmanager
def workspace(description: str | None) -> Iterator[list[str]]:
    """Enter a scratch folder, and yield the command `divcap caption --model ...`."""
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--model", type=Path, help="a model folder; by default the tests' tiny one is made")
    model = parser.parse_args().model
    with tempfile.TemporaryDirectory() as scratch:
        if model is None:
            subprocess.run([sys.executable, TESTS / "tiny.py", scratch], check=True, capture_output=True)
        model = (model or Path(scratch) / "model").absolute()
        os.chdir(scratch)
        yield [sys.executable, "-m", "divcap", "caption", "--model", str(model)]


def write_archive(folder: Path, count: int, broken: int) -> list[Path]:
    """`count` different clips, of which `broken`, evenly spread, give no frames. Returns those."""
    videos = clips.write_clips(folder, count)
    spoiled = videos[:: count // broken][:broken]
    for number, video in enumerate(spoiled):
        contents = (b"", b"not a video\n" * 20, video.read_bytes().partition(b"moov")[0])
        video.write_bytes(contents[number % len(contents)])
    return spoiled


def rows_of(results: str | Path) -> list[Row]:
    """The lines of a results file in order of path, repeats left in."""
    return sorted(map(json.loads, Path(results).read_bytes().splitlines()), key=lambda row: row["path"])


def wait_for_lines(run: subprocess.Popen[bytes], results: Path, count: int) -> None:
    while not results.exists() or results.read_bytes().count(b"\n") < count:
        if run.poll() is not None:
            sys.exit(f"the run ended before it had {count} results")
        time.sleep(0.05)


def cpu_seconds_of_children() -> float:
    """The CPU time so far of the processes that this one started and waited for, and of theirs."""
    times = os.times()
    return times.children_user + times.children_system


def verdict(checks: dict[str, bool]) -> None:
    """Print each check, and exit with 1 if any fails."""
    for claim, holds in checks.items():
        print(f"{'ok    ' if holds else 'FAILED'} {claim}")
    sys.exit(0 if all(checks.values()) else 1)
