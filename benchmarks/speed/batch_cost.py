"""Measure what one more real clip costs, and from that a million.

    OMP_NUM_THREADS=1 taskset -c 0 python -m benchmarks.speed.batch_cost {caption,extract} [OPTION...]

The command runs on the first of the 35 MSVD clips, and then on all. The difference in CPU time, the
decoder's included, leaves out the start-up. Further options, such as --model, go to the command.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.batch_common import cpu_seconds_of_children
from benchmarks.common import data_folder
from divcap.video import find_videos

MILLION = 1_000_000


def measure(command: list[str], videos: list[Path]) -> tuple[float, int]:
    """The CPU seconds that a run takes, and the bytes that it writes."""
    with tempfile.TemporaryDirectory() as scratch:
        output = Path(scratch) / ("results.jsonl" if command[0] == "caption" else "store")
        before = cpu_seconds_of_children()
        if subprocess.run([sys.executable, "-m", "divcap", *command, *videos, "-o", output]).returncode:
            sys.exit(f"divcap {command[0]} failed")
        written = sum(file.stat().st_size for file in Path(scratch).rglob("*") if file.is_file())
        return cpu_seconds_of_children() - before, written


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("command", choices=["caption", "extract"])
    known, options = parser.parse_known_args()
    clips = find_videos(data_folder() / "clips" / "msvd")
    first_seconds, first_bytes = measure([known.command, *options], clips[:1])
    all_seconds, all_bytes = measure([known.command, *options], clips)
    seconds = (all_seconds - first_seconds) / (len(clips) - 1)
    size = (all_bytes - first_bytes) / (len(clips) - 1)
    print(f"{len(clips)} clips; the first takes {first_seconds:.1f} s of CPU with the start-up")
    print("| Command | CPU time a clip | Core-hours a million | Output a million |")
    print(
        f"| `{known.command}` | {seconds:.2f} s | {seconds * MILLION / 3600:.0f} "
        f"| {size * MILLION / 1e9:.1f} GB |"
    )
