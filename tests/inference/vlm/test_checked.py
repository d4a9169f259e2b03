"""Captioning with a VLM, through the Python interface and the command line."""

import csv
import io
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from tiny import write_pictures, write_scene

from divcap import Captioner, DivcapError
from divcap.errors import ModelError
from divcap.inference import loading
from divcap.inference.vlm import prompted
from divcap.storage.models.model_names import SET_MODEL, find_model, portable_name


@pytest.fixture
def video(tmp_path):
    return write_scene(tmp_path / "v" / "park.mp4", "dog", "park", frames=8)


@pytest.fixture
def load(tiny_model, scripted_vlm, monkeypatch):
    """The default model, with the scripted VLM and the tiny image encoder."""
    monkeypatch.setattr(loading, "SET_MODEL", tiny_model)
    return lambda **options: Captioner.load(vlm="scripted", **options)


def texts(result):
    return [caption.text for caption in result.captions]


def test_false_and_repeated_captions_are_left_out(load, video):
    result = load().caption(video)
    assert texts(result) == [
        "A dog is running.",
        "A dog runs in a park.",
        "A brown dog is running.",
        "A dog with a long tail runs.",
        "A dog runs past a wooden fence.",
    ]
    assert [concept.name for concept in result.captions[1].concepts] == ["dog", "run", "park"]
    assert "unicorn" not in [concept.name for concept in result.concepts] and not result.warnings


def test_concepts_are_the_things_in_the_video(load, video, scripted_vlm):
    scripted_vlm.says["what it does."] = "A close-up shows wolves among leaves and waves."
    (caption,) = load().caption(video, 1).captions
    assert [concept.name for concept in caption.concepts] == ["close-up", "wolf", "leaf", "wave"]


def test_a_short_set_says_so_and_no_bar_fills_it(load, video):
    sure = load().caption(video, 7)
    assert len(sure.captions) == 5 and sure.min_score == 0.5
    assert sure.warnings == ("5 of 7 captions score 0.5 or more; --min-score 0 fills the set",)
    filled = load(min_score=0).caption(video, 7)
    assert len(filled.captions) == 7 and filled.signature != sure.signature
    assert [c.doubtful for c in filled.captions if c.doubtful] == ["with a unicorn"]


def test_if_nothing_passes_the_best_is_shown_as_doubtful(load, video, scripted_vlm):
    scripted_vlm.false.add("dog")
    result = load().caption(video)
    (caption,) = result.captions
    assert (
        result.is_doubtful(caption)
        and caption.doubtful
        and "no caption scores 0.5 or more" in result.warnings
    )


def test_no_fact_is_sought_for_a_doubtful_action_unless_the_bar_is_lowered(load, video, scripted_vlm):
    scripted_vlm.false.add("dog")
    load().caption(video)
    assert not any("park" in prompt.text for prompt in scripted_vlm.asked)
    assert "A dog runs in a park." in texts(load(min_score=0).caption(video, 7))


def test_steering_takes_phrases_and_reports_absence(load, video):
    result = load().caption(video, 3, about=["a red car", "elephant"])
    assert result.captions and all("red car" in text for text in texts(result))
    assert [w for w in result.warnings if "'elephant' was not found" in w]


def test_a_paragraph_loses_its_doubtful_sentence_alone(load, video):
    result = load(long=True).caption(video, 2)
    first, second = texts(result)
    later = "The dog jumps over a log. It is brown. It has a long tail."
    assert first.startswith(f"A dog is running. {later} The setting is a park.")
    assert second.startswith(f"A dog runs in a park. {later}") and "setting" not in second
    assert "unicorn" not in first + second
    assert not any(map(result.is_doubtful, result.captions))


@pytest.mark.parametrize("long", [False, True])
def test_no_request_is_made_twice(load, video, scripted_vlm, long):
    load(long=long).caption(video, 20)
    asked = [prompt.text for prompt in scripted_vlm.asked]
    assert len(asked) == len(set(asked)) >= 8


def test_the_users_instruction_reaches_every_slot_and_its_answer_leads(load, video, scripted_vlm):
    result = load(prompt="Call the dog {Rex}.").caption(video)
    assert all("Call the dog {Rex}." in prompt.text for prompt in scripted_vlm.asked)
    assert texts(result)[0] == "Rex is running." and result.signature != load().signature()


def test_the_signature_covers_topics_frames_and_our_own_prompts(load, monkeypatch):
    signatures = [load().signature(about=about) for about in ([], ["dog on table"], ["dog under table"])]
    signatures.append(load(frames=5).signature())
    monkeypatch.setitem(prompted._REQUESTS, "place", "Where?")
    signatures.append(load().signature())
    assert len(set(signatures)) == 5


def test_a_vlm_checks_a_set_models_own_captions(tiny_model, scripted_vlm, video):
    unchecked = texts(Captioner.load(tiny_model).caption(video, 8))
    scripted_vlm.false = {f"that {unchecked[0]}?"}
    checked = texts(Captioner.load(tiny_model, vlm="scripted").caption(video, 3))
    assert len(checked) == 3 and set(checked) <= set(unchecked[1:])


def test_check_keeps_the_texts_and_names_the_doubtful_clause(load, video):
    given = ["a  dog is running in a park with a unicorn", "A dog is running. It has a tail.", "", "狗", "?"]
    result = load().check(video, given)
    assert texts(result) == given and result.captions[0].doubtful == "with a unicorn"
    assert result.captions[0].score < 0.3 < 0.7 < result.captions[1].score and result.captions[2].score == 0
    with pytest.raises(DivcapError, match="at most"):
        load().check(video, ["word " * 1000])


def test_a_still_video_is_shown_once_and_blank_frames_not_at_all(load, tmp_path, scripted_vlm):
    picture = np.random.default_rng(0).integers(0, 256, (8, 8, 3), np.uint8).repeat(8, 0).repeat(8, 1)
    shown = []
    for name, second in {"still": picture, "changed": 255 - picture, "fades": picture * 0}.items():
        load().caption(write_pictures(tmp_path / f"{name}.mp4", np.stack([picture] * 4 + [second] * 4)))
        shown.append(len(scripted_vlm.asked[-1].pixels))
    assert shown == [1, 2, 1]


def test_every_kind_of_source_gives_the_same_captions(tiny_model, video):
    import av

    captioner = Captioner.load(tiny_model)
    with av.open(str(video)) as container:
        frames = np.stack([frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)])
    sources = [io.BytesIO(video.read_bytes()), frames, [Image.fromarray(frame) for frame in frames]]
    assert {texts(captioner.caption(s))[0] for s in sources} == {texts(captioner.caption(video))[0]}
    part = captioner.caption(video, start=0.5, end=1.5)
    assert (part.start, part.end) == (0.5, 1.5)
    for wrong in (42, [video, video], np.zeros((3, 3))):
        with pytest.raises(DivcapError):
            captioner.caption(wrong)


def test_many_videos_go_on_past_a_bad_one(load, video):
    (bad := video.with_name("bad.mp4")).write_text("no video")
    broken, good = sorted(load().caption_many([bad, video], 2, scenes=True), key=lambda result: result.id)
    assert broken.error and not broken.captions and good.scene == 0 and len(good.captions) == 2


def test_without_its_vlm_the_default_is_an_error_that_names_fast(monkeypatch):
    def fail(*_):
        raise ModelError("the hub cannot be reached.")

    monkeypatch.setattr(loading, "open_vlm", fail)
    for options in ({}, {"model": "open"}, {"long": True}):
        with pytest.raises(ModelError, match=r"cannot be reached.*--model fast"):
            Captioner.load(**options).signature()


def test_a_folder_named_like_a_built_in_model_is_the_users_only_if_it_holds_one(
    tiny_model, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "fast").mkdir()
    assert find_model("fast") == SET_MODEL and portable_name("fast") == "fast"
    shutil.copytree(tiny_model, tmp_path / "fast", dirs_exist_ok=True)
    assert find_model("fast") == Path("fast") and portable_name("fast") == str(tmp_path / "fast")


def test_a_model_without_a_vlm_says_what_needs_one(tiny_model, video):
    with pytest.raises(DivcapError, match="need a VLM"):
        Captioner.load(tiny_model, long=True)
    with pytest.raises(DivcapError, match="needs a VLM"):
        Captioner.load(tiny_model).check(video, ["a dog"])


def test_a_random_vlm_runs_through_a_batch_of_scenes(divcap, tiny_model, tiny_vlm, video, tmp_path):
    arguments = [
        "caption",
        video.parent,
        "--model",
        tiny_model,
        "--vlm",
        tiny_vlm,
        "--scenes",
        "-o",
        "r.jsonl",
    ]
    assert divcap(*arguments).status == 0
    written = (tmp_path / "r.jsonl").read_text()
    assert "|vlm:" in json.loads(written.splitlines()[0])["signature"]
    assert divcap(*arguments).status == 0 and (tmp_path / "r.jsonl").read_text() == written


def test_the_check_command_audits_a_table(divcap, tiny_model, scripted_vlm, video, tmp_path):
    given = ["A dog is running in a park with a unicorn.", 'a dog, "Rex", is running']
    with (tmp_path / "c.csv").open("w", newline="") as table:
        csv.writer(table).writerows([("video", "caption"), *(("park", text) for text in given)])
    arguments = ["check", "c.csv", "--videos", video.parent, "--model", tiny_model, "--vlm", "scripted"]
    assert divcap(*arguments, "-o", "r.jsonl").status == 0
    false, true = json.loads((tmp_path / "r.jsonl").read_text())["captions"]
    assert [false["text"], true["text"]] == given and false["score"] < true["score"]
    assert "with a unicorn" in divcap(*arguments).out.partition("doubtful")[2]
    assert (
        "with a unicorn"
        in next(csv.DictReader(io.StringIO(divcap(*arguments, "--format", "csv").out)))["doubtful"]
    )


def test_a_subject_is_checked_as_written_and_then_named(load, video, scripted_vlm):
    result = load(subject="ohwx").caption(video)
    assert texts(result) == ["ohwx is running.", "ohwx runs in a park.", "ohwx runs past a wooden fence."]
    assert result.has_subject and not any("ohwx" in prompt.text for prompt in scripted_vlm.asked)
    assert len({load().signature(), result.signature, load(subject="sks").signature()}) == 3
    (paragraph,) = texts(load(subject="ohwx", long=True).caption(video, 1))
    assert paragraph.startswith("ohwx runs in a park. ohwx jumps over a log.")


def test_a_subject_that_the_action_names_is_there(load, video, scripted_vlm):
    scripted_vlm.says["what it does."] = "A kitten is running."
    scripted_vlm.false.add("show cat")
    assert texts(load(subject="ohwx", subject_kind="cat").caption(video, 1)) == ["ohwx is running."]


def test_only_the_subject_s_kind_is_named(load, video):
    absent = load(subject="ohwx", subject_kind="an elephant").caption(video, 1)
    assert texts(absent) == ["A dog is running."] and absent.has_subject is False
    assert absent.warnings == ("no elephant was seen, so no caption has the name",)
    beside = load(subject="ohwx", subject_kind="red car").caption(video, 1)
    assert texts(beside) == ["A dog runs past ohwx."] and beside.has_subject
