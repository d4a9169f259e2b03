import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from clips import write_video
from footage import bars, pixels_of, textured, title_card

from divcap import Caption
from divcap.data import read_results
from divcap.data.corrections import Change, Corrections

SHOTS = [
    (None, textured(1)),
    ("blank", [np.zeros_like(bars()[0])] * 15),
    (None, textured(2)),
    ("blurred", textured(3, blur=8)),
    ("pattern", bars()),
    ("text", [title_card("THE END", (128, 96))] * 15),
    ("frozen", textured(4, 1) * 15),
    ("duplicate", textured(1)),
    ("short", textured(8, 6)),
    (None, textured(6)),
]

# The shots have 15 frames, at 10 a second.
WHOLE = ("--fps=source", "--frame-counts=any")


@pytest.fixture
def reel(tmp_path):
    return write_video(tmp_path / "test reel.mp4", [frame for _, frames in SHOTS for frame in frames])


@pytest.fixture
def pair(tmp_path):
    return write_video(tmp_path / "a.mp4", textured(1) + textured(2))


def names(pattern="*.mp4"):
    return sorted(file.name for file in Path("set").glob(pattern))


def reasons():
    return [line.extra["shot"]["dropped"] for line in read_results("set/manifest.jsonl") if not line.error]


def test_a_reel_gives_its_good_shots_and_says_why_not_the_others(divcap, fake_model, reel, tmp_path):
    before = reel.read_bytes()
    run = divcap("clips", reel, "-o", "set/", *WHOLE, "--prefix", "ohwx")
    assert run.status == 0 and "3 clips in set" in run.err and "warning" not in run.err
    assert reasons() == [reason for reason, _ in SHOTS] and reel.read_bytes() == before
    lines = read_results("set/manifest.jsonl")
    for line, (reason, frames) in zip(lines, SHOTS, strict=True):
        shot = line.extra["shot"]
        assert shot["source"] == str(reel) and shot["end"] - shot["start"] == pytest.approx(len(frames) / 10)
        if reason is None:
            assert np.abs(pixels_of(line.path) - np.array(frames, int)).mean((1, 2, 3)).max() < 5
            assert Path(line.path).with_suffix(".txt").read_text() == f"{line.captions[0].text}\n"
            assert line.captions[0].text.startswith("ohwx ")
    assert lines[7].extra["shot"]["duplicate_of"] == names()[0] and len(names()) == len(names("*.txt")) == 3

    import datasets

    rows = datasets.load_dataset("videofolder", data_dir="set", cache_dir=str(tmp_path / "hub"))
    assert list(rows) == ["train"]
    assert sorted(rows["train"]["text"]) == sorted(line.captions[0].text for line in lines if line.captions)


def test_each_filter_can_be_turned_off_and_on_again(divcap, fake_model, reel):
    kinds = [f"--keep={kind}" for kind in ("pattern", "text", "frozen", "blurred", "duplicate")]
    divcap("clips", reel, "-o", "set", *WHOLE, *kinds, "--min-length", 0.5)
    assert reasons() == [None, "blank", *[None] * 8] and len(names("*.txt")) == 9
    run = divcap("clips", reel, "-o", "set", "--format", "diffusion-pipe", "--min-length", 1)
    assert "moved 6 clips out" in run.err and len(names(".divcap/removed/*.mp4")) == 6
    assert list(json.loads(Path("set/captions.json").read_text())) == names() and not names("*.txt")
    assert len(fake_model.seen) == 9


def test_later_footage_joins_the_set_without_its_repeats(divcap, fake_model, pair, tmp_path):
    divcap("clips", ".", "-o", "set", "--frame-counts", 21)
    first = names()
    write_video(tmp_path / "0.mkv", textured(7))
    write_video(tmp_path / "1.mkv", [frame[::2, ::2] for frame in textured(2)])
    (tmp_path / "broken.mp4").write_text("no video")
    run = divcap("clips", ".", "-o", "set", "--keep", "blurred")
    assert run.status == 1 and "broken.mp4: not a video" in run.err
    assert reasons() == [None, "duplicate", None, None] and names()[1:] == first
    assert read_results("set/manifest.jsonl")[-1].error and len(fake_model.seen) == 3


def test_a_stopped_run_carries_on_even_after_a_move(divcap, fake_model, pair, tmp_path, monkeypatch):
    fake_model.patience = 1
    assert divcap("clips", pair, "-o", "set", "--frame-counts", 21).status == 130
    (part := tmp_path / "set/.divcap/unfinished/a.part").parent.mkdir()
    part.write_text("half")
    (moved := tmp_path / "moved").mkdir()
    for name in ("set", "a.mp4"):
        shutil.move(name, moved)
    monkeypatch.chdir(moved)
    stamps = [file.stat().st_mtime_ns for file in sorted(Path("set").glob("*.mp4"))]
    assert divcap("clips", "a.mp4", "-o", "set").status == 0
    assert fake_model.seen == names() and len(names("*.txt")) == 2 and not names("**/*.part")
    assert stamps == [file.stat().st_mtime_ns for file in sorted(Path("set").glob("*.mp4"))]


def test_a_rerun_keeps_edits_and_takes_up_corrections(divcap, fake_model, reel):
    divcap("clips", reel, "-o", "set", "--frame-counts", 21)
    edited, rewritten, emptied = (line for line in read_results("set/manifest.jsonl") if line.captions)
    Path(edited.path).with_suffix(".txt").write_text("by hand")
    corrections = Corrections("set/manifest.jsonl")
    changes = [(rewritten, (Caption("on the page", 1.0),)), (emptied, ())]
    corrections.add(Change("edit", tuple(replace(corrections.entry_for(r), captions=c) for r, c in changes)))
    assert divcap("clips", reel, "-o", "set").status == 0
    assert [Path("set", name).read_text() for name in names("*.txt")] == ["by hand\n", "on the page\n"]
    assert reasons()[-1] == "rejected" and len(names()) == 2


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--size=63x32", "even numbers"),
        ("--size=big", "832x480"),
        ("--fps=0", "from 1 to 240"),
        ("--fps=1/0", "a rate such as"),
        ("--min-length=11", "at most --max-length"),
        ("--max-length=nan", "at most --max-length"),
        ("--frame-counts=33,48", "45 or 49, but not 48"),
        ("--frame-counts=1", "from 5 to"),
        ("--frame-counts=,", "numbers such as"),
        ("--frame-counts=33 --max-length=3", "or by --min-length"),
        ("--crop --size=480", "both sides"),
        ("--subject=ohwx --model=fast", "needs a VLM"),
        ("--subject-kind=cat", "needs --subject"),
        ("--format=vtt", "no trainer's format"),
        ("--output=.", "a folder of its own"),
    ],
)
def test_wrong_calls_write_nothing(divcap, tmp_path, option, message):
    (tmp_path / "a.mp4").touch()
    run = divcap("clips", "a.mp4", "-o", "set", *option.split())
    assert run.status == 2 and message in run.err and [file.name for file in tmp_path.iterdir()] == ["a.mp4"]
