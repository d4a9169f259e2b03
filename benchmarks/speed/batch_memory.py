"""Check that memory and time follow the frames sampled, not the size of the archive or the video.

    python -m benchmarks.speed.batch_memory [--model DIR]

Memory is the sum of the peak resident sizes of the command and its decoder, so this needs Linux. Time is the
CPU time of both, start-up included. The videos are 720p H.264 at 30 frames a second with a keyframe every
250 frames, the encoder's default; the hour is the 10 seconds 360 times over.
"""

import re
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks.batch_common import clips, cpu_seconds_of_children, rows_of, verdict, workspace

FLAT, MOST_TIMES_SLOWER = 1.15, 3


@dataclass(frozen=True)
class Cost:
    megabytes: float
    decoder_megabytes: float
    cpu_seconds: float
    seconds: float


def measure(caption: list[str], videos: list[Path]) -> Cost:
    Path("list.txt").write_text("\n".join(map(str, videos)))
    peaks: dict[str, float] = {}
    before, started = cpu_seconds_of_children(), time.monotonic()
    with (
        Path("list.txt").open() as listing,
        Path("log.txt").open("w") as log,
        subprocess.Popen([*caption, "-", "-o", "out.jsonl"], stdin=listing, stderr=log) as run,
    ):
        while run.poll() is None:
            with suppress(OSError):  # A process may end between two looks.
                for pid in [run.pid, *Path(f"/proc/{run.pid}/task/{run.pid}/children").read_text().split()]:
                    for size in re.findall(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text()):
                        peaks[str(pid)] = int(size) / 1024
            time.sleep(0.02)
    seconds, cpu = time.monotonic() - started, cpu_seconds_of_children() - before
    if run.returncode or len(rows_of("out.jsonl")) != len(videos):
        sys.exit(f"captioning failed:\n{Path('log.txt').read_text()[-2000:]}")
    Path("out.jsonl").unlink()
    return Cost(sum(peaks.values()), sum(peaks.values()) - peaks[str(run.pid)], cpu, seconds)


def main(caption: list[str]) -> None:
    archive = clips.write_clips(Path("archive").absolute(), 4000)
    # Grain gives the stream a real video's bit rate.
    grain = np.random.default_rng(0).integers(0, 64, (180, 620, 1), np.uint8).repeat(4, 0).repeat(4, 1)
    frames = (
        frame // 4 * 3 + grain[:, 4 * n : 4 * n + 1280]
        for n, frame in enumerate(clips.shot(0, 300, (1280, 720)))
    )
    short = clips.write_video(Path("short.mp4").absolute(), frames, fps=30, gop=250)
    hour = clips.repeat_video(short, Path("hour.mp4"), 360)
    print(f"the hour has {hour.stat().st_size / 1e6:.0f} MB")
    cases = {"400 clips": archive[:400], "4,000 clips": archive, "10 seconds": [short], "1 hour": [hour]}
    costs = []
    for name, videos in cases.items():
        costs.append(cost := measure(caption, videos))
        print(
            f"{name:12} {cost.megabytes:5.0f} MB (decoder {cost.decoder_megabytes:.0f}), "
            f"{cost.cpu_seconds:6.1f} s of CPU, {cost.seconds:6.1f} s on the clock",
            flush=True,
        )
    few, many, brief, long = costs
    more, longer = many.megabytes / few.megabytes, long.megabytes / brief.megabytes
    slower = long.cpu_seconds / brief.cpu_seconds
    verdict(
        {
            f"ten times the clips: {more:.3f} times the memory": more <= FLAT,
            f"the hour: {longer:.3f} times the memory": longer <= FLAT,
            f"the hour: {slower:.2f} times the CPU time": slower <= MOST_TIMES_SLOWER,
        }
    )


if __name__ == "__main__":
    with workspace(__doc__) as command:
        main(command)
