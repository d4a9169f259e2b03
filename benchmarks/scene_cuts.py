"""Join real clips into one video, and see whether `--scenes` finds the joins.

    python benchmarks/scene_cuts.py

Most clips have cuts of their own, so only the single shots can show how many reported cuts are real. The
list of those is model-labelled, from eight evenly spaced frames of each MSVD clip and the frames around its
three largest changes. The longest scene is set above the video's length, so that every boundary is a cut.
"""

import random
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import av
import numpy as np
from batch_common import clips, verdict
from common import data_folder

from divcap.video import SceneSpec, find_videos, split_scenes

SINGLE_SHOTS = """
    3qqEKTPxLNs_1_15 4PcL6-mjRNk_11_18 5YJaS2Eswg0_22_26 6q1dX6thX3E_286_295 7NNg0_n-bS8_21_30
    8MVo7fje_oE_125_130 BtQtRGI0F2Q_15_20 He7Ge7Sogrk_47_70 RZL9irxnhZ0_34_40 RjpbFlOHFps_8_25
    ScdUht-pM6s_53_63 WTf5EgVY5uU_124_128 XOAgUVVwKEA_8_20 bqMmyY1ImkI_0_14 e-j59PqJjSM_405_416
    e-j59PqJjSM_50_98
"""
TOLERANCE_SECONDS, TARGET = 0.5, 0.9


def join(videos: list[Path], path: Path) -> list[float]:
    """Write `videos` end to end at 320x240, each at its own rate. Returns the times of the joins."""
    times: list[float] = []
    starts: list[float] = []

    def frames() -> Iterator[np.ndarray]:
        clock = 0.0
        for video in videos:
            starts.append(clock)
            with av.open(str(video), metadata_errors="replace") as file:
                step = 1 / float(file.streams.video[0].guessed_rate)
                for frame in file.decode(video=0):
                    times.append(clock)
                    clock += step
                    yield frame.reformat(320, 240, "rgb24").to_ndarray()

    clips.write_video(path, frames(), fps=30, gop=250, times=times, options={"crf": "23"})
    return starts[1:]


def compare(name: str, videos: list[Path]) -> tuple[float, float]:
    """The shares of joins that were found, and of reported cuts that are joins."""
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch) / "joined.mp4"
        joins = join(random.Random(0).sample(videos, len(videos)), path)
        started = time.process_time()
        scenes = split_scenes(path, SceneSpec(longest=1e6))
        seconds = time.process_time() - started
    cuts = [start for start, _ in scenes[1:]]
    found = sum(any(abs(cut - time) <= TOLERANCE_SECONDS for cut in cuts) for time in joins)
    print(
        f"{name}: {len(videos)} clips, {scenes[-1][1]:.0f} s long, split in {seconds:.1f} s of CPU; "
        f"{found} of {len(joins)} joins found among {len(cuts)} cuts",
        flush=True,
    )
    # A second cut beside a join counts as false.
    return found / len(joins), found / max(len(cuts), 1)


if __name__ == "__main__":
    every = find_videos(data_folder() / "clips")
    all_found, _ = compare("all", every)
    found, real = compare("single shots", [video for video in every if video.stem in SINGLE_SHOTS.split()])
    verdict(
        {
            f"all: {all_found:.0%} of joins found": all_found >= TARGET,
            f"single shots: {found:.0%} of joins found": found >= TARGET,
            f"single shots: {real:.0%} of cuts real": real >= TARGET,
        }
    )
