"""Does `divcap clips` keep good shots and drop spoiled ones?

    python -m benchmarks.robustness.training_set

It makes a reel of 12 everyday clips with five bad shots among them, and then takes all the everyday clips.
The filters' limits were chosen on the val half. Needs ffmpeg.
"""

import csv
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

from benchmarks.common import data_folder
from divcap.data import read_results

SECONDS, RATE = 2, 25
FIT = f"scale=480:270:force_original_aspect_ratio=increase,crop=480:270,setsar=1,fps={RATE},format=yuv420p"


def shots_of(footage: Path, folder: Path) -> list:
    command = [sys.executable, "-m", "divcap", "clips", footage, "-o", folder, "--model", "fast"]
    subprocess.run(command, check=True)
    return [line.extra["shot"] for line in read_results(folder / "manifest.jsonl")]


def make_reel(clips: list[Path], reel: Path) -> list[str | None]:
    """Returns why each of its shots should be dropped. The last two of the 14 `clips` are spoiled."""
    parts: list[tuple[list, str, str | None]] = [(["-i", clip], "null", None) for clip in clips[:12]]
    parts.insert(2, (["-f", "lavfi", "-i", "color=black:d=3"], "null", "blank"))
    parts.insert(5, (["-i", clips[12]], "gblur=sigma=5", "blurred"))
    parts.insert(8, (["-i", clips[13]], "trim=end_frame=1,tpad=stop_mode=clone:stop_duration=3", "frozen"))
    parts.insert(11, (["-f", "lavfi", "-i", "smptebars=d=3"], "null", "pattern"))
    parts.insert(14, (["-i", clips[3]], "null", "duplicate"))
    graph = "".join(
        f"[{n}:v]{FIT},{spoil},trim=end_frame={SECONDS * RATE},setpts=N/{RATE}/TB[v{n}];"
        for n, (_, spoil, _) in enumerate(parts)
    )
    graph += "".join(f"[v{n}]" for n in range(len(parts))) + f"concat=n={len(parts)}"
    inputs = [argument for arguments, _, _ in parts for argument in arguments]
    options = ["-filter_complex", graph, "-r", str(RATE), "-preset", "veryfast"]
    subprocess.run(["ffmpeg", "-v", "error", *inputs, *options, reel], check=True)
    return [reason for _, _, reason in parts]


def main() -> None:
    everyday = data_folder() / "everyday"
    with (everyday / "clips.tsv").open() as table:
        splits = {row["name"]: row["split"] for row in csv.DictReader(table, delimiter="\t")}
    with tempfile.TemporaryDirectory() as scratch:
        by_clip = defaultdict(list)
        for shot in shots_of(everyday / "clips", Path(scratch, "all")):
            by_clip[Path(shot["source"])].append(shot)
        lost = {clip: own for clip, own in by_clip.items() if all(shot["dropped"] for shot in own)}
        print(f"{len(lost)} of {len(by_clip)} everyday clips gave no clip")
        for clip, own in by_clip.items():
            if reasons := Counter(shot["dropped"] for shot in own if shot["dropped"]):
                print(f"  {clip.stem} ({splits[clip.stem]}), of {len(own)} shots: {dict(reasons)}")

        # Chosen by length and by having no cut, and not by whether they were kept.
        whole = [c for c, own in by_clip.items() if len(own) == 1 and own[0]["end"] > SECONDS + 0.1]
        wanted = make_reel([c for c in whole if splits[c.stem] == "test"][:14], Path(scratch, "reel.mp4"))
        found = shots_of(Path(scratch, "reel.mp4"), Path(scratch, "reel"))
        expected = [(SECONDS * number, reason) for number, reason in enumerate(wanted)]
        wrong = set(expected) ^ {(shot["start"], shot["dropped"]) for shot in found}
        written = len(list(Path(scratch, "reel").glob("*.mp4")))
        print(
            f"the reel gave {written} clips; starts and reasons that differ from the truth: {wrong or 'none'}"
        )


if __name__ == "__main__":
    main()
