"""What `divcap convert` leaves for the programs that read its files."""

import json
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from pycocotools.coco import COCO

from divcap import Caption, CaptionSet
from divcap.data import read_annotations
from divcap.export import render, with_prefix
from divcap.results import BLACK


def result(name, **fields):
    (path := Path("v", name).absolute()).parent.mkdir(parents=True, exist_ok=True)
    path.touch()
    captions = (Caption(f"about {path.stem}", 0.5), Caption("more", 0.4))
    return replace(CaptionSet(path.stem, str(path), "s", captions, start=0.0, end=1.0), **fields)


@pytest.fixture
def convert(divcap):
    def run(results, options):
        Path("r.jsonl").write_bytes(render(results, "jsonl"))
        return divcap("convert", "r.jsonl", *options.split())

    return run


@pytest.mark.parametrize(
    "name", ["vtt", "srt", "musubi", "onetrainer", "diffusion-pipe", "videofolder", "musubi-jsonl"]
)
def test_a_blank_clip_gets_no_sidecar_cue_or_training_caption(convert, name):
    run = convert(
        [result("dog.mp4"), result("black.mp4", warnings=(BLACK,), is_blank=True)], f"--format {name}"
    )
    written = run.out + "".join(
        file.name * ("mp4" not in file.name) + file.read_text() for file in Path("v").glob("[!.]*")
    )
    assert (run.status, "about dog" in written, "black" in written) == (0, True, False)
    assert f"blank, and given no {name} caption: 1" in run.err


@pytest.mark.parametrize("name", ["jsonl", "csv"])
def test_a_blank_clip_is_scored_but_not_learnt_from(divcap, name):
    Path("r").write_bytes(render([result("dog.mp4"), result("black.mp4", warnings=("dark", BLACK))], name))
    assert [len(read_annotations("r", predicted=predicted)) for predicted in (True, False)] == [2, 1]


def test_cues_are_on_the_player_s_clock_and_leave_out_blank_scenes(divcap):
    scenes = [
        result("a.mp4", scene=0, offset=3.0),
        result("a.mp4", scene=1, warnings=(BLACK,), is_blank=True),
    ]
    assert render(scenes, "srt") == b"1\n00:00:03,000 --> 00:00:04,000\nabout a\n\n"


@pytest.mark.parametrize("why", ["clash", "failed", "blank"])
def test_a_conversion_that_leaves_everything_out_replaces_nothing(convert, why):
    results, name = {
        "clash": ([result("a.mp4"), result("a.mov")], "out.json"),
        "failed": ([result("a.mp4", error="empty")], "out.csv"),
        "blank": ([result("a.mp4", warnings=(BLACK,), is_blank=True)], "captions.json"),
    }[why]
    Path(name).write_text("good")
    run = convert(results, f"-o {name} --overwrite")
    assert (run.status, "nothing was written" in run.err, Path(name).read_text()) == (1, True, "good")


@pytest.mark.parametrize(
    "options", ["-o r.jsonl --format musubi-jsonl", "-o link.csv", "--format videofolder"]
)
def test_a_conversion_never_replaces_its_input(convert, options):
    results = [result("a.mp4")]
    for link in ("link.csv", "v/metadata.jsonl"):
        Path(link).symlink_to(Path("r.jsonl").absolute())
    run = convert(results, f"{options} --overwrite")
    assert (run.status, "both an input and the output" in run.err) == (2, True)
    assert Path("r.jsonl").read_bytes() == render(results, "jsonl")


@pytest.mark.parametrize(
    ("name", "kind"), [("csv", "a CSV table"), ("parquet", "Parquet"), ("coco", "one JSON")]
)
def test_another_of_our_formats_is_named_as_such(divcap, name, kind):
    Path("r").write_bytes(render([result("a.mp4")], name))
    run = divcap("convert", "r", "--format", "vtt")
    assert (run.status, kind in run.err, "-o x.jsonl" in run.err) == (1, True, True)


@pytest.mark.parametrize(
    ("options", "file"),
    [
        ("--format diffusion-pipe -o new/", "new/captions.json"),
        ("--format videofolder -o new.d/", "new.d/metadata.jsonl"),
        ("--format srt -o new.srt/", "new.srt/a.srt"),
        ("--format csv -o new/", None),
    ],
)
def test_a_slash_means_a_folder(convert, options, file):
    run = convert([result("a.mp4")], options)
    assert Path(file).is_file() if file else (run.status, Path("new").exists()) == (2, False)


def test_a_prefix_is_never_doubled(divcap):
    once = with_prefix(result("a.mp4"), "ohwx")
    assert with_prefix(once, " ohwx") == with_prefix(replace(once, signature="s"), "ohwx") == once
    assert with_prefix(once, "film") == with_prefix(result("a.mp4"), "film") != once


def test_pycocotools_finds_a_numbered_video(convert):
    convert([result("42.mp4"), result("007.mp4")], "-o out.json")
    references = COCO()
    references.dataset = {"images": [{"id": 42}, {"id": "007"}], "annotations": [], "info": {}}
    references.createIndex()
    assert references.loadRes("out.json").imgToAnns[42][0]["caption"] == "about 42"


def test_musubi_tuner_s_need_of_a_sidecar_for_every_video(convert):
    assert "crashes" not in convert([result("a.mp4")], "--format musubi").err
    result("unnamed.mov")
    run = convert([result("a.mp4"), result("b.mp4", error="empty")], "--format musubi")
    assert "crashes on a video without its .txt, and 2 have none" in run.err


def test_what_diffusion_pipe_does_with_subfolders_and_several_captions(convert):
    lone = [result("a.mp4", captions=(Caption("a dog", 0.5),))]
    assert "warning" not in convert(lone, "--format diffusion-pipe").err
    run = convert([*lone, result("sub/b.mp4")], "--format diffusion-pipe --overwrite")
    assert ("reads no subfolders" in run.err, "up to 2 times" in run.err) == (True, True)


def test_datasets_keeps_the_captions_of_clips_named_like_splits(convert, tmp_path):
    convert([result("contest.mp4")], "--format videofolder")
    assert not Path("v/README.md").exists()
    results = [result(name) for name in ("contest.mp4", "steam train.mp4", "test_01.mov")]
    assert "load_dataset(" in convert(results, "--format videofolder --overwrite").err
    program = (
        "import datasets, json; splits = datasets.load_dataset('./v');"
        "print(json.dumps({name: rows.data['text'].to_pylist() for name, rows in splits.items()}))"
    )
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path / "home"), "USE_TORCH": "0"}
    run = subprocess.run([sys.executable, "-c", program], env=offline, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    assert json.loads(run.stdout) == {"train": ["about contest", "about steam train", "about test_01"]}
    Path("v/README.md").write_text("mine")
    assert "data_files=" in convert(results, "--format videofolder --overwrite").err
    assert Path("v/README.md").read_text() == "mine"


@pytest.mark.parametrize("command", ["report r.jsonl", "evaluate r.jsonl --references r.jsonl"])
def test_a_command_that_writes_one_file_refuses_a_folder(divcap, command):
    Path("r.jsonl").write_bytes(render([result("a.mp4")], "jsonl"))
    run = divcap(*command.split(), "-o", "new/")
    assert (run.status, "new/ is a folder" in run.err, Path("new").exists()) == (2, True, False)


def test_llava_has_a_conversation_for_each_caption(tmp_path):
    captions = (Caption("A dog runs.", 0.9), Caption("A <video> tag.", 0.8))
    first, second = json.loads(
        render([CaptionSet("a", f"{tmp_path}/v/a.mp4", "s", captions)], "llava", tmp_path)
    )
    question, answer = first["conversations"]
    assert first["video"] == "v/a.mp4" and first["id"] != second["id"]
    assert question["value"].startswith("<video>\n") and answer == {"from": "gpt", "value": "A dog runs."}
    assert json.dumps(second).count("<video>") == 1
