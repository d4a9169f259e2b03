"""Each way in which a person's work was once lost, or a wrong caption exported, with the right result."""

import json
import shutil
import stat
from itertools import count
from pathlib import Path

import pytest
from clips import remux
from studio import KILLED, Studio, best, lines, set_as_trained, texts_in

from divcap import Caption, CaptionSet
from divcap.data import read_results
from divcap.data.corrections import Corrections
from divcap.server.review.workspace import Workspace
from divcap.storage.ownership import digest_of

SPECIMENS = Path(__file__).parents[1] / "specimens"
RESULTS, MANIFEST = "r.jsonl", "set/manifest.jsonl"
CAPTION, CLIPS = f"caption v -n 2 -o {RESULTS}", "clips v -o set --keep blurred --min-length 1"


@pytest.fixture
def studio():
    """The videos `v/001.mp4` to `v/003.mp4`, of subjects 1 to 3."""
    with Studio() as studio:
        for subject in (1, 2, 3):
            studio.add(f"v/00{subject}.mp4", subject)
        yield studio


def ok(studio, command):
    run = studio.run(command)
    assert run.status == 0, run.err
    return run


def bests():
    return {line.id: best(line) for line in read_results(RESULTS)}


def trained():
    """The set's captions, in the order of their footage."""
    return [text for _, text in sorted(set_as_trained().items())]


def set_fields(results, fields):
    rows = [json.loads(line) for line in Path(results).read_text().splitlines()]
    Path(results).write_text(
        "".join(json.dumps(row | fields.get(n, {})) + "\n" for n, row in enumerate(rows))
    )


def as_released(results):
    """Without what release 0.1.0 did not store."""
    for file in filter(Path.exists, [Path(results), Path(f"{results}.corrections")]):
        rows = [json.loads(line) for line in file.read_text().splitlines()]
        for row in rows:
            for each in [row, row.get("shot", {}), *row.get("clips", ())]:
                for name in ("pictures_digest", "trigger_words", "key", "corrections_key", "min_score"):
                    each.pop(name, None)
            row.get("shot", {}).pop("fingerprint", None)
        file.write_text("".join(json.dumps(row) + "\n" for row in rows))


# A library.


@pytest.mark.parametrize("is_old", [False, True])
@pytest.mark.parametrize("again", ["", " --overwrite"])
def test_work_follows_videos_that_are_renumbered(studio, again, is_old):
    Path("v/003.mp4").unlink()
    ok(studio, CAPTION)
    set_fields(RESULTS, {0: {"take": "first"}, 1: {"take": "second"}})
    for line in lines(RESULTS):
        studio.correct(RESULTS, line, f"mine of {line.id}")
    if is_old:
        as_released(RESULTS)
    Path("v/002.mp4").rename("v/003.mp4")
    Path("v/001.mp4").rename("v/002.mp4")
    studio.add("v/001.mp4", 4)
    ok(studio, CAPTION + again)
    assert bests() == {"001": "subject 4 take 0", "002": "mine of 001", "003": "mine of 002"}
    assert {r.id: r.extra.get("take") for r in lines(RESULTS)} == {
        "001": None,
        "002": "first",
        "003": "second",
    }
    assert not Path(f"{RESULTS}.set-aside").exists()


@pytest.mark.parametrize(
    ("name", "is_old"), [("001.mp4", False), ("001.mp4", True), ("001.mkv", False), ("beach.ts", False)]
)
def test_work_outlives_a_new_tag_or_container(studio, name, is_old):
    ok(studio, CAPTION)
    set_fields(RESULTS, {0: {"take": 7}})
    studio.correct(RESULTS, lines(RESULTS)[0], "mine")
    if is_old:
        as_released(RESULTS)
    remux(Path("v/001.mp4").rename("original.mp4"), Path("v", name), "holiday")
    ok(studio, CAPTION)
    (line,) = (line for line in read_results(RESULTS) if line.id == Path(name).stem)
    assert (best(line), line.extra["take"], len(lines(RESULTS))) == ("mine", 7, 3)


@pytest.mark.parametrize("small_library", [0, 500])
def test_a_line_follows_its_video_though_its_old_place_is_taken_and_not_named(
    studio, monkeypatch, small_library
):
    monkeypatch.setattr("divcap.batch.resuming._SMALL_LIBRARY", small_library)
    ok(studio, CAPTION)
    Path("v/003.mp4").rename("v/004.mp4")
    studio.add("v/003.mp4", 5)
    assert "0 captioned, 1 done before" in ok(studio, f"caption v/004.mp4 -n 2 -o {RESULTS}").err
    assert list(bests()) == ["001", "002", "004"]


def test_work_on_a_replaced_video_waits_for_it_and_never_goes_to_the_new_one(studio):
    ok(studio, CAPTION)
    set_fields(RESULTS, {0: {"take": 7}})
    studio.correct(RESULTS, lines(RESULTS)[0], "mine")
    studio.add("v/001.mp4", 4)
    assert "waits in" in ok(studio, CAPTION).err
    assert bests()["001"] == "subject 4 take 0" and not any(line.extra for line in lines(RESULTS))
    studio.add("v/back.mp4", 1)
    ok(studio, CAPTION)
    assert (bests()["back"], lines(RESULTS)[-1].extra) == ("mine", {"take": 7})


def test_closing_an_accepted_copy_does_not_replace_a_correction(studio):
    uploads = Workspace(studio.root)
    results = [CaptionSet("", None, "s", (Caption("the model's", 0.9),))]
    first, second = (uploads.add(Path(shutil.copy("v/001.mp4", "upload")), name, results) for name in "ab")
    studio.correct(uploads.path, first.original, "mine")
    studio.correct(uploads.path, second.original, accept=True)
    uploads.close(second)
    assert (
        [best(clip.result) for clip in uploads.clips] == [*map(best, read_results(uploads.path))] == ["mine"]
    )


def test_a_copy_that_was_dropped_and_deleted_does_not_take_its_original_along(studio):
    shutil.copy("v/001.mp4", "v/copy.mp4")
    ok(studio, CAPTION)
    studio.correct(RESULTS, lines(RESULTS)[-1])
    Path("v/copy.mp4").unlink()
    for flags in (" --overwrite", "", " --overwrite"):
        ok(studio, CAPTION + flags)
        assert bests()["001"] == "subject 1 take 0"
    studio.correct(RESULTS, lines(RESULTS)[0], "mine")
    Path("v/001.mp4").rename("v/new.mp4")
    ok(studio, CAPTION)
    assert bests()["new"] == "mine"


def test_a_correction_stays_with_its_video_when_a_copy_takes_the_old_name(studio):
    ok(studio, CAPTION)
    studio.correct(RESULTS, lines(RESULTS)[0], "mine")
    Path("v/001.mp4").rename("v/kept.mp4")
    ok(studio, CAPTION)
    shutil.copy("v/kept.mp4", "v/001.mp4")
    ok(studio, CAPTION)
    studio.correct(RESULTS, lines(RESULTS)[-1], "of the copy")
    assert (bests()["kept"], bests()["001"]) == ("mine", "of the copy")


@pytest.mark.parametrize(
    "command",
    [
        "check v --videos v --format musubi",
        "check v --videos v --format onetrainer -o v/",
        "check v --videos v --format text -o v/001.txt",
        "caption v --only v --format musubi",
        "evaluate r.jsonl --references v -o v/001.txt",
        "convert r.jsonl --format text -o v/002.mp4",
        "convert r.jsonl --format jsonl -o r.jsonl.corrections",
        "convert r.jsonl -o link.csv",
        "caption v --format csv -o r.jsonl.corrections",
        "report r.jsonl -o r.jsonl.corrections",
    ],
)
def test_no_output_replaces_an_input_or_the_corrections(studio, command):
    ok(studio, CAPTION)
    studio.correct(RESULTS, lines(RESULTS)[0], "mine")
    Path("v/001.txt").write_text("my caption\nand another")
    Path("link.csv").symlink_to("r.jsonl.corrections")
    before = {file: file.read_bytes() for file in Path().rglob("*.*") if file.is_file()}
    assert studio.run(f"{command} --overwrite").status == 2
    assert {file: file.read_bytes() for file in before} == before


@pytest.mark.parametrize("change", [Path.unlink, lambda video: video.rename("v/new.mp4")])
def test_a_missing_video_is_marked_left_out_and_counted(studio, change):
    ok(studio, CAPTION)
    ok(studio, f"convert {RESULTS} --format musubi")
    change(Path("v/001.mp4"))
    assert "1 videos are missing" in ok(studio, f"convert {RESULTS} --format musubi --overwrite").err
    assert sorted(texts_in("v")) == ["002", "003"]
    assert "001.mp4" not in ok(studio, f"convert {RESULTS} --format otio").out
    assert "001.mp4" in ok(studio, f"convert {RESULTS} --format otio --include-missing").out
    rows = map(json.loads, ok(studio, f"convert {RESULTS} --format jsonl").out.splitlines())
    assert [row.get("is_missing") for row in rows] == [True, None, None]
    ok(studio, f"caption v/002.mp4 -n 2 -o {RESULTS}")
    assert bests()["001"] == "subject 1 take 0"


def test_an_export_never_gives_a_video_another_s_caption(studio):
    ok(studio, CAPTION)
    studio.add("v/001.mp4", 2)
    studio.add("v/002.mp4", 1)
    studio.add("v/003.mp4", 4)
    assert "changed since" in ok(studio, f"convert {RESULTS} --format musubi").err
    assert texts_in("v") == {"001": "subject 2 take 0", "002": "subject 1 take 0"}


@pytest.mark.parametrize("moves_sidecars", [False, True])
def test_our_sidecars_are_written_again_for_videos_that_changed_places(studio, moves_sidecars):
    ok(studio, "caption v --format musubi")
    for suffix in (".mp4", ".txt") if moves_sidecars else (".mp4",):
        first, second = Path(f"v/001{suffix}"), Path(f"v/002{suffix}")
        first.rename("spare")
        second.rename(first)
        Path("spare").rename(second)
    ok(studio, "caption v --format musubi")
    assert [text for _, text in sorted(texts_in("v").items())] == [f"subject {n} take 0" for n in (2, 1, 3)]
    assert len(studio.model.seen) == (3 if moves_sidecars else 5)


def test_sidecars_follow_a_review_and_a_stranger_s_are_kept_in_copy(studio):
    ok(studio, CAPTION)
    Path("v/003.txt").write_text("from another program")
    ok(studio, f"convert {RESULTS} --format musubi")
    studio.correct(RESULTS, lines(RESULTS)[0])
    Path("v/002.txt").write_bytes("mine, caf\xe9\r\n".encode("utf-16"))
    assert "--overwrite removes" in ok(studio, f"convert {RESULTS} --format musubi").err
    assert Path("v/003.txt").read_text() == "from another program" and bests()["002"] == "mine, café"
    ok(studio, f"convert {RESULTS} --format musubi --overwrite")
    assert texts_in("v") == {"002": "mine, café", "003": "subject 3 take 0"}
    assert [copy.read_text() for copy in Path("v/.divcap").rglob("*.txt")] == ["from another program"]


def test_evaluate_scores_the_model_unless_asked(studio):
    ok(studio, CAPTION)
    for line in lines(RESULTS):
        studio.correct(RESULTS, line, f"what people say of {line.id}")
    Path("truth.json").write_text(json.dumps({name: [text] for name, text in bests().items()}))
    command = f"evaluate {RESULTS} --references truth.json --no-meteor --format json"
    of_model, of_person = (ok(studio, command + flag).out for flag in ("", " --corrected"))
    Path(f"{RESULTS}.corrections").unlink()
    assert ok(studio, command).out == of_model != of_person


@pytest.mark.parametrize(
    "command", ["convert r.jsonl -o out.csv", "caption v -o out.csv", "report r.jsonl -o out.csv"]
)
def test_a_replaced_file_keeps_its_mode(studio, command):
    ok(studio, CAPTION)
    Path("out.csv").touch(0o600)
    ok(studio, f"{command} --overwrite")
    assert Path("out.csv").stat().st_size and stat.S_IMODE(Path("out.csv").stat().st_mode) == 0o600


def test_one_edited_caption_is_checked_again_alone(studio):
    captions = {"001": ["a dog"], "002": ["a cat", "a mat"], "003": ["a hen"]}
    Path("c.json").write_text(json.dumps(captions))
    ok(studio, command := f"check c.json --videos v -o {RESULTS}")
    # As release 0.1.0 signed it.
    Path(RESULTS).write_text(Path(RESULTS).read_text().replace("|check", "|check:0123456789ab"))
    Path("c.json").write_text(json.dumps(captions | {"002": ["a cat", "a hat"]}))
    studio.model.seen.clear()
    assert "1 checked, 2 done before" in ok(studio, command).err
    assert (
        studio.model.seen == [caption.text for caption in lines(RESULTS)[-1].captions] == ["a cat", "a hat"]
    )


@pytest.mark.parametrize("is_old", [False, True])
def test_a_library_s_new_trigger_word_is_on_every_caption(studio, is_old):
    ok(studio, f"{CAPTION} --prefix old")
    studio.correct(RESULTS, lines(RESULTS)[0], accept=True)
    studio.correct(RESULTS, lines(RESULTS)[1], "mine")
    studio.correct(RESULTS, lines(RESULTS)[2], "Old, mine too")
    if is_old:
        as_released(RESULTS)
    ok(studio, f"convert {RESULTS} --format musubi --prefix new")
    ok(studio, f"{CAPTION} --prefix new --overwrite")
    assert (
        bests() == texts_in("v") == {"001": "new subject 1 take 0", "002": "new mine", "003": "new mine too"}
    )


# A training set.


def test_a_video_of_the_user_s_own_in_the_set_s_folder_is_untouched(studio):
    studio.add(own := Path("set/cam2-20230101-1672531200.mp4"), 4)
    own.with_suffix(".md").write_text("mine")
    for flags in ("", " --fps 5 --overwrite"):
        ok(studio, CLIPS + flags)
    assert own.is_file() and own.with_suffix(".md").read_text() == "mine"


def edit_txt(clip):
    clip.with_suffix(".txt").write_text("by hand")


def edit_listing(clip):
    listing = Path("set/metadata.jsonl")
    listing.write_text(listing.read_text().replace('"text": "subject 1 take 0"', '"text": "by hand"'))


def make_old():
    """The set as release 0.1.0 left it, with `written.json` for its record."""
    files = [*Path("set").glob("*.txt"), Path("set/metadata.jsonl")]
    Path("set/.divcap/written.json").write_text(json.dumps({file.name: digest_of(file) for file in files}))
    Path("set/.divcap/files.sqlite").unlink()
    for results in (MANIFEST, "set/.divcap/shots.jsonl", "set/.divcap/captions.jsonl"):
        as_released(results)


@pytest.mark.parametrize("is_old", [False, True])
@pytest.mark.parametrize("edit", [edit_txt, edit_listing])
@pytest.mark.parametrize("first", [CLIPS, f"{CLIPS} --fps 5", f"convert {MANIFEST} --format diffusion-pipe"])
def test_an_edit_by_hand_is_a_correction(studio, edit, first, is_old):
    ok(studio, CLIPS)
    if is_old:
        make_old()
    edit(Path(lines(MANIFEST)[0].path))
    for command in (first, f"{CLIPS} --fps 4", f"{CLIPS} -n 2 --overwrite --format onetrainer"):
        ok(studio, command)
        assert trained() == ["by hand", "subject 2 take 0", "subject 3 take 0"]


@pytest.mark.parametrize(
    ("old", "new", "captions"),
    [
        ('"text": "subject 1 take 0"', '"text": "mine"', ["mine", "subject 1 take 1"]),
        ('["subject 1 take 0"', '["mine"', ["mine", "subject 1 take 1"]),
        ("subject 1 take 0", "mine", ["mine", "subject 1 take 1"]),
        ('"subject 1 take 0", "subject 1 take 1"', '"subject 1 take 1"', ["subject 1 take 1"]),
        ('"text": "subject 1 take 0"', '"text": null', ["subject 1 take 0", "subject 1 take 1"]),
    ],
)
def test_a_caption_that_is_retyped_in_either_column_of_a_listing_is_gone(studio, old, new, captions):
    ok(studio, f"{CLIPS} -n 2")
    (listing := Path("set/metadata.jsonl")).write_text(listing.read_text().replace(old, new))
    assert ("cannot be read" in ok(studio, f"{CLIPS} -n 2").err) == ("null" in new)
    assert [caption.text for caption in read_results(MANIFEST)[0].captions] == captions


def test_a_listing_with_a_column_of_the_user_s_own_is_not_rewritten(studio):
    ok(studio, CLIPS)
    listing = Path("set/metadata.jsonl")
    listing.write_text(mine := listing.read_text().replace('"text": "subject 1', '"style": 1, "text": "my 1'))
    assert "was left as it is" in ok(studio, CLIPS).err
    assert listing.read_text() == mine and sorted(texts_in("set").values())[0] == "my 1 take 0"


def test_an_edit_in_the_page_and_one_by_hand_both_stand(studio):
    ok(studio, CLIPS)
    studio.correct(MANIFEST, line := lines(MANIFEST)[0], "in the page")
    edit_txt(Path(line.path))
    ok(studio, CLIPS)
    assert [caption.text for caption in read_results(MANIFEST)[0].captions] == ["by hand", "in the page"]


@pytest.mark.parametrize("is_old", [False, True])
def test_a_deleted_clip_stays_out_until_that_is_undone(studio, is_old):
    ok(studio, CLIPS)
    if is_old:
        make_old()
    Path(lines(MANIFEST)[1].path).unlink()
    remux(Path("v/002.mp4"), Path("v/002.mp4"), "retagged")
    for flags in ("", " --fps 5", " --max-length 1 --overwrite", " --max-length 10"):
        told = ok(studio, CLIPS + flags).err
        assert set(trained()) == {"subject 1 take 0", "subject 3 take 0"}, (flags, told)
    studio.undo(MANIFEST, lines(MANIFEST)[1], 1)
    ok(studio, CLIPS)
    assert trained()[1] == "subject 2 take 0"


@pytest.mark.parametrize("export", [CLIPS, f"convert {MANIFEST} --format musubi --overwrite"])
def test_a_dropped_clip_leaves_every_export_and_can_come_back(studio, export):
    ok(studio, CLIPS)
    ok(studio, f"convert {MANIFEST} --format diffusion-pipe")
    number = studio.correct(MANIFEST, lines(MANIFEST)[0])
    ok(studio, export)
    assert trained() == ["subject 2 take 0", "subject 3 take 0"] and Path("set/captions.json").exists()
    for name in ("musubi-jsonl", "otio", "llava"):
        assert "001-" not in ok(studio, f"convert {MANIFEST} --format {name}").out
    studio.undo(MANIFEST, lines(MANIFEST)[0], number)
    ok(studio, export)
    assert len(trained()) == 3 and len(studio.model.seen) == 3


@pytest.mark.parametrize(
    ("command", "disk_full"),
    [(f"{CLIPS} --prefix one", False), (f"convert {MANIFEST} --format musubi --prefix one", True)],
)
def test_after_a_stop_at_any_write_our_files_are_still_ours(studio, command, disk_full):
    Path("v/003.mp4").unlink()
    ok(studio, CLIPS)
    shutil.copytree("set", "before")
    for write in count(0, 5):
        shutil.rmtree("set")
        shutil.copytree("before", "set")
        status = studio.stop(command, write, disk_full=disk_full)
        ok(studio, f"{CLIPS} --prefix two")
        assert trained() == ["two subject 1 take 0", "two subject 2 take 0"]
        assert not Corrections(MANIFEST).changes and status in (0, 1 if disk_full else KILLED)
        if status == 0:
            break
    assert write > 10


@pytest.mark.parametrize("command", [CLIPS, f"convert {MANIFEST} --format musubi"])
def test_a_set_s_new_trigger_word_is_on_every_caption(studio, command):
    ok(studio, f"{CLIPS} --prefix old")
    studio.correct(MANIFEST, lines(MANIFEST)[0], accept=True)
    studio.correct(MANIFEST, lines(MANIFEST)[1], "mine")
    Path(lines(MANIFEST)[2].path).with_suffix(".txt").write_text("old by hand")
    ok(studio, f"{command} --prefix new")
    assert trained() == ["new subject 1 take 0", "new mine", "new by hand"]


@pytest.mark.parametrize("flags", ["", " --overwrite", " --overwrite --fps 5 -n 2"])
def test_footage_with_other_settings_joins_the_earlier_clips(studio, flags):
    ok(studio, CLIPS)
    Path("v/003.mp4").unlink()
    studio.add("day2/a.mp4", 4)
    ok(studio, f"clips day2 -o set --keep blurred --max-length 1{flags}")
    # A new rate has all the footage that is there cut again.
    subjects = (1, 1, 2, 2, 3, 4, 4) if "--fps" in flags else (1, 2, 3, 4, 4)
    assert trained() == [f"subject {subject} take 0" for subject in subjects]


@pytest.mark.parametrize("is_old", [False, True])
@pytest.mark.parametrize(
    "spoil", [lambda b: b[:600], lambda b: b[:-300], lambda b: b[:-99] + bytes(99), lambda b: b""]
)
def test_a_damaged_clip_is_cut_again(studio, spoil, is_old):
    ok(studio, CLIPS)
    studio.correct(MANIFEST, line := lines(MANIFEST)[0], "mine")
    if is_old:
        make_old()
    clip = Path(line.path)
    clip.write_bytes(spoil(whole := clip.read_bytes()))
    ok(studio, CLIPS)
    assert clip.read_bytes() == whole and trained()[0] == "mine"


def test_clips_stay_while_their_footage_cannot_be_read(studio):
    ok(studio, CLIPS)
    Path("v/002.mp4").write_bytes(b"")
    assert studio.run(CLIPS).status == 1 and len(trained()) == 3


def test_a_clip_that_a_person_has_replaced_is_theirs(studio):
    ok(studio, CLIPS)
    studio.add(clip := Path(lines(MANIFEST)[0].path), 4)
    theirs = clip.read_bytes()
    ok(studio, CLIPS)
    assert clip.read_bytes() == theirs and trained()[0] == "subject 4 take 0"


def test_only_what_was_accepted(studio):
    ok(studio, CAPTION)
    ok(studio, CLIPS)
    for results in (RESULTS, MANIFEST):
        studio.correct(results, lines(results)[0], "edited")
        studio.correct(results, lines(results)[1], accept=True)
    ok(studio, f"convert {RESULTS} --format musubi --accepted-only")
    assert "2  unaccepted" in ok(studio, f"{CLIPS} --accepted-only").err
    assert list(texts_in("v").values()) == trained() == ["subject 2 take 0"]
    ok(studio, CLIPS)
    assert len(trained()) == 3


def test_a_doubtful_clip_waits_outside_the_set_for_its_review(studio):
    studio.model.scores = {1: 0.5, 2: 0.6}
    assert "held back 2 doubtful captions" in (told := ok(studio, CLIPS).err) and "divcap serve" in told
    assert trained() == ["subject 3 take 0"] and Path(lines(MANIFEST)[0].path).is_file()
    studio.correct(MANIFEST, lines(MANIFEST)[0], accept=True)
    ok(studio, CLIPS)
    assert trained() == ["subject 1 take 0", "subject 3 take 0"]
    ok(studio, f"convert {MANIFEST} --format musubi --min-score 0.55")
    assert len(trained()) == 3 and len(studio.model.seen) == 3


def test_the_work_on_a_shot_returns_with_its_length(studio):
    ok(studio, CLIPS)
    set_fields(MANIFEST, {0: {"take": 7}})
    studio.correct(MANIFEST, lines(MANIFEST)[0], "mine")
    assert "no clip of this run fits" in ok(studio, f"{CLIPS} --max-length 1 --overwrite").err
    assert "mine" not in trained()
    ok(studio, f"{CLIPS} --max-length 10")
    assert (trained()[0], lines(MANIFEST)[0].extra["take"]) == ("mine", 7)


# What releases have stored.


@pytest.mark.parametrize("version", ["2", "3"])
def test_a_stored_library_and_its_set_open_whole(studio, version):
    """The first video of each is corrected, and the second dropped. The third clip's `.txt` is edited."""
    shutil.rmtree("v")
    shutil.copytree(SPECIMENS / version / "library", ".", dirs_exist_ok=True)
    if version == "3":
        Path("away.mp4").replace("v/004.mp4")
    ok(studio, f"{CLIPS} --prefix new")
    assert trained() == ["new typed in the page", "new typed by hand", "new subject 4 take 0"]
    studio.undo(MANIFEST, lines(MANIFEST)[1], 2)
    ok(studio, f"convert {MANIFEST} --format musubi")
    assert trained()[1] == "new subject 2 take 0" and not studio.model.seen
    ok(studio, f"caption v -n 1 -o {RESULTS} --prefix ohwx")
    ok(studio, f"convert {RESULTS} --format musubi --prefix new --overwrite")
    last = "new set aside" if version == "3" else "new subject 4 take 0"
    assert texts_in("v") == {"001": "new typed in the page", "003": "new subject 3 take 0", "004": last}
