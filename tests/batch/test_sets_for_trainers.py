"""What a video trainer finds in a set."""

import json
import shutil
import tomllib
from dataclasses import replace
from pathlib import Path

import av
import numpy as np
import pytest
from clips import write_video
from footage import interlaced, pixels_of, textured
from studio import Studio, lines

from divcap import Caption
from divcap.batch.sets.subject_kind import count_kinds
from divcap.batch.workers import Setup

SPECIMENS = Path(__file__).parents[1] / "specimens"
MANIFEST = "set/manifest.jsonl"


@pytest.fixture
def studio():
    """A wide video of 3.2 s at 60 frames a second, and an upright one of 2.2 s at 10."""
    with Studio() as studio:
        Path("v").mkdir()
        write_video(Path("v/wide.mp4"), [frame[:48] for frame in textured(1, 192)], fps=60)
        write_video(Path("v/tall.mp4"), [frame[:, :48] for frame in textured(2, 22)])
        yield studio


def run(studio, command):
    done = studio.run(command)
    assert done.status == 0, done.err
    return done.err


def shapes(folder="set"):
    """(width, height, frames, rate) of each clip, by decoding it."""
    found = []
    for clip in sorted(Path(folder).glob("*.mp4")):
        with av.open(str(clip)) as file:
            found.append((*pixels_of(clip).shape[2::-1], file.streams.video[0].average_rate))
    return found


def config(name):
    return tomllib.loads(Path("set", name).read_text())


def test_clips_have_the_trainer_s_rate_and_lengths_and_their_own_shape(studio):
    told = run(studio, "clips v -o set")
    assert shapes() == [(48, 96, 33, 16), (128, 48, 49, 16)]
    assert "1  128x48, 49 frames at 16 fps" in told and "divcap serve set/manifest.jsonl" in told
    assert f"wan_train_network.py --dataset_config {Path('set/musubi-tuner.toml').absolute()}" in told
    # The footage pans by a pixel in each of its frames, so 3 s are 180 pixels.
    last, filmed = pixels_of(lines(MANIFEST)[1].path)[-1], np.array(textured(1, 192), int)[:, :48]
    start = lines(MANIFEST)[1].extra["shot"]["start"] * 60
    assert np.abs(filmed - last).mean((1, 2, 3)).argmin() == pytest.approx(start + 181, abs=1)

    for entry, (width, height, frames, rate) in zip(
        config("musubi-tuner.toml")["datasets"], shapes(), strict=True
    ):
        assert (*entry["resolution"], entry["max_frames"], entry["source_fps"]) == (
            width,
            height,
            frames,
            rate,
        )
        assert shapes(entry["video_directory"]) == [(width, height, frames, rate)]
        (caption,) = Path(entry["video_directory"]).glob("*.txt")
        assert caption.read_text() == Path("set", caption.name).read_text()


def test_the_configs_follow_the_review_and_the_format(studio):
    run(studio, "clips v -o set --format musubi-jsonl")
    listings = [Path(entry["video_jsonl_file"]) for entry in config("musubi-tuner.toml")["datasets"]]
    assert [json.loads(file.read_text())["video_path"] for file in listings] == [
        r.path for r in lines(MANIFEST)
    ]
    run(studio, "clips v -o set --format diffusion-pipe")
    tall, wide = config("diffusion-pipe.toml")["directory"]
    assert wide["size_buckets"] == [[128, 48, 49]] and not Path("set/musubi-tuner.toml").exists()
    assert Path(wide["path"], "captions.json").read_text() == Path("set/captions.json").read_text()
    studio.correct(MANIFEST, lines(MANIFEST)[0], None)
    run(studio, f"convert {MANIFEST} --format diffusion-pipe")
    assert config("diffusion-pipe.toml")["directory"] == [wide] and not list(Path(tall["path"]).glob("*.mp4"))


def test_a_config_that_was_edited_is_kept(studio):
    run(studio, "clips v/tall.mp4 -o set")
    file = Path("set/musubi-tuner.toml")
    file.write_text(mine := file.read_text().replace("num_repeats = 1", "num_repeats = 9"))
    assert "warning" not in run(studio, "clips v/tall.mp4 -o set")
    assert "buckets may differ" in run(studio, "clips v -o set") and file.read_text() == mine
    run(studio, "clips v -o set --overwrite")
    assert [copy.read_text() for copy in Path("set/.divcap/replaced").rglob("*.toml")] == [mine]


def test_copies_serve_where_there_are_no_links(studio, monkeypatch):
    def refuse(*_):
        raise PermissionError

    monkeypatch.setattr(Path, "symlink_to", refuse)
    run(studio, "clips v/tall.mp4 -o set")
    run(studio, "clips v/tall.mp4 -o set --prefix new")
    (entry,) = config("musubi-tuner.toml")["datasets"]
    assert [file.read_text() for file in Path(entry["video_directory"]).glob("*.txt")] == [
        "new subject 2 take 0\n"
    ]


def test_a_set_remembers_its_settings_and_has_one_rate(studio):
    run(studio, "clips v/wide.mp4 -o set --format onetrainer --frame-counts [49] --size 64x32 --crop")
    run(studio, "clips v/tall.mp4 -o set --format onetrainer")
    assert shapes() == [(64, 32, 49, 24)] * 2
    studio.correct(MANIFEST, lines(MANIFEST)[1], "mine")
    assert "wrong speed" in run(studio, "clips v/tall.mp4 -o set --format onetrainer --fps 16 --no-crop")
    assert shapes() == [(48, 16, 49, 16)] and [file.read_text() for file in Path("set").glob("*.txt")] == [
        "mine\n"
    ]


@pytest.mark.parametrize("content", ["", "[]", '{"format": 1, "settings": {"frame_rate": "0"}}', "\0" * 99])
def test_damaged_settings_are_named(studio, content):
    Path("set/.divcap").mkdir(parents=True)
    Path("set/.divcap/settings.json").write_text(content)
    assert "settings.json: is damaged" in studio.run("clips v -o set").err


def test_bars_and_combs_are_removed(studio):
    filmed = [frame[:, :120].clip(40) for frame in textured(3, 184)[::2]]
    boxed = [np.pad(frame, ((16, 16), (0, 24), (0, 0))) for frame in interlaced(filmed)]
    write_video(Path("tape.mp4"), boxed, fps=16)
    run(studio, "clips tape.mp4 -o set --frame-counts 45")
    pixels = pixels_of(lines(MANIFEST)[0].path).astype(int)
    assert pixels.shape == (45, 96, 112, 3)
    woven = np.array(interlaced(filmed), int)
    assert np.abs(np.diff(pixels, axis=1)).mean() < np.abs(np.diff(woven, axis=1)).mean() / 2
    assert np.abs(pixels - np.array(filmed)[:90:2, :, 4:116]).mean() < 4


def test_shots_without_the_subject_are_listed_and_can_be_accepted(studio, monkeypatch):
    kinds, plain = [], studio.model.caption_frames
    animals = {"wide": "dog", "tall": "kitten", "more": "cat"}

    def captioner(setup, progress=None):
        def caption_frames(frames, n, *, path):
            animal = animals[path.name[:4]]
            has_subject = animal != "dog" if setup.subject else None
            text = f"{setup.subject} sits." if has_subject else f"A {animal} sits."
            return replace(
                plain(frames, n, path=path), captions=(Caption(text, 0.9),), has_subject=has_subject
            )

        kinds.append(setup.subject_kind)
        studio.model.caption_frames = caption_frames
        return studio.model

    monkeypatch.setattr(Setup, "captioner", captioner)
    assert "with --subject-kind" in studio.run("clips v -o set --subject ohwx").err
    write_video(Path("v/more.mp4"), textured(4, 22))
    told = run(studio, "clips v -o set --subject ohwx")
    assert "the cat in 2 of 3" in told and "1  no-subject" in told and "wide.mp4, 0.1 to 3.1 s" in told
    assert [file.read_text() for file in Path("set").glob("*.txt")] == ["ohwx sits.\n"] * 2
    studio.correct(MANIFEST, lines(MANIFEST)[2], "ohwx hides behind a dog.")
    assert "3 clips in" in run(studio, "clips v -o set --subject ohwx") and kinds == ["", "", "cat", "cat"]


def test_a_person_s_role_counts_for_the_commonest_kind_of_person():
    captions = ["A skier jumps.", "A woman waves.", "A dog barks.", "Two dogs run."]
    assert count_kinds(captions) == {"woman": 2, "dog": 1}


@pytest.mark.parametrize(
    ("specimen", "shape"), [("2/cropped", (48, 32, 8, 8)), ("3/buckets", (16, 16, 5, 8))]
)
def test_a_stored_set_carries_on_with_its_own_settings(studio, specimen, shape):
    """Both were made with `--max-length 1.7 --fps 8`, and `--size 48x32` or `--size 16`."""
    shutil.copytree(SPECIMENS / specimen, ".", dirs_exist_ok=True)
    before = {file: file.read_bytes() for file in Path("set").glob("a-*")}
    studio.add("footage/b.mp4", 2)
    run(studio, "clips footage -o set --keep blurred")
    assert {file: file.read_bytes() for file in Path("set").glob("a-*")} == before and len(before) == 4
    assert shapes() == [shape] * 4 and all(name.startswith("b-") for name in studio.model.seen)
