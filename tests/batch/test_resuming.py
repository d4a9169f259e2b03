import json
from itertools import chain
from pathlib import Path

import psutil
import pytest
from clips import shot, write_video

from divcap import Caption, CaptionSet
from divcap.batch.journal import Journal
from divcap.batch.resuming import resume
from divcap.data import read_annotations, read_results
from divcap.errors import InputError, ModelError
from divcap.export import render

pytestmark = pytest.mark.usefixtures("fake_model")


def outputs(folder):
    return {
        f: f.read_bytes()
        for f in folder.rglob("*")
        if f.is_file() and f.suffix not in ("", ".mp4", ".sqlite")
    }


@pytest.mark.parametrize(
    "output",
    [
        "-o a.jsonl",
        "-o a.jsonl --overwrite",
        "-o a.csv",
        "--format srt",
        "--format musubi --overwrite",
        "--format videofolder",
    ],
)
def test_the_same_command_carries_on_after_ctrl_c(divcap, videos, fake_model, tmp_path, output):
    command = ["caption", "v", *output.split()]
    fake_model.patience = 2
    run = divcap(*command)
    assert (run.status, "the same command carries on" in run.err) == (130, True)
    assert divcap(*command).status == 0
    assert fake_model.seen == [video.name for video in videos]
    resumed = outputs(tmp_path)
    for file in resumed:
        file.unlink()
    divcap(*command)
    assert outputs(tmp_path) == resumed != {}


def test_a_file_torn_at_any_byte_is_mended(tmp_path, monkeypatch):
    monkeypatch.setattr(
        "os.fsync", lambda file: None
    )  # A thousand waits for the disk would be most of the time.
    results = [CaptionSet(name, f"/{name}", "s", (Caption("猫", 0.5),)) for name in "ab"]
    whole, path = render(results, "jsonl"), tmp_path / "out.jsonl"
    for torn in [whole[:size] + padding for size in range(len(whole) + 1) for padding in (b"", b"\0" * 8)]:
        path.write_bytes(torn)
        with Journal(path, "s") as journal:
            done = resume(journal, ["/a", "/b"]).done
            assert len(done) >= torn.count(b"\n")
            journal.add([result for result in results if result.path not in done])
        assert path.read_bytes() == whole


@pytest.mark.parametrize(("lines_lost", "redone"), [(0, []), (1, ["b.mp4"] * 3)])
def test_a_video_with_scenes_missing_from_an_early_file_is_done_again(
    divcap, fake_model, tmp_path, lines_lost, redone
):
    for name in ("a.mp4", "b.mp4"):
        write_video(tmp_path / name, chain(shot(1), shot(2), shot(3)))
    command, out = ["caption", ".", "--scenes", "-o", "out.jsonl"], tmp_path / "out.jsonl"
    divcap(*command)
    whole = out.read_bytes()
    uncounted = whole.replace(b'"scene_count": 3, ', b"")
    out.write_bytes(b"".join(uncounted.splitlines(keepends=True)[: 6 - lines_lost]))
    fake_model.seen.clear()
    divcap(*command)
    assert (out.read_bytes().replace(b'"scene_count": 3, ', b""), fake_model.seen) == (uncounted, redone)


def test_a_full_disk_keeps_whole_lines(tmp_path):
    resource = pytest.importorskip("resource", reason="Windows has no limit on the size of files")
    results = [CaptionSet(name, f"/{name}", "s", (Caption("x" * 100_000, 0.5),)) for name in "ab"]
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with Journal(tmp_path / "out.jsonl", "s") as journal:
        resource.setrlimit(resource.RLIMIT_FSIZE, (150_000, limits[1]))
        try:
            journal.add(results[:1])
            with pytest.raises(InputError, match=r"out\.jsonl: cannot write.*carries on"):
                journal.add(results[1:])
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert read_results(tmp_path / "out.jsonl") == results[:1]


def test_failed_files_are_tried_again_and_keep_one_line(divcap, videos):
    good = videos[0].read_bytes()
    videos[0].write_bytes(b"")
    assert [divcap("caption", "v", "-o", "out.jsonl").status for _ in range(2)] == [1, 1]
    assert [result.error for result in read_results("out.jsonl")] == [None, None, "the file is empty"]
    videos[0].write_bytes(good)
    run = divcap("caption", "v", "-o", "out.jsonl")
    assert (run.status, run.err) == (0, "1 captioned, 2 done before, 0 failed\n")
    assert [result.error for result in read_results("out.jsonl")] == [None] * 3


@pytest.mark.parametrize("other", ["-n 2", "--scenes", "--prefix ohwx"])
def test_other_settings_are_not_mixed_in(divcap, videos, other):
    divcap("caption", videos[0], "-o", "out.jsonl")
    before = Path("out.jsonl").read_bytes()
    run = divcap("caption", "v", "-o", "out.jsonl", *other.split())
    assert (run.status, "other settings" in run.err, Path("out.jsonl").read_bytes()) == (2, True, before)
    assert divcap("caption", "v", "-o", "out.jsonl", *other.split(), "--overwrite").status == 0
    assert len({result.signature for result in read_results("out.jsonl")}) == 1


@pytest.mark.parametrize(
    ("name", "content"), [("a.jsonl", "my notes"), ("a.jsonl", '{"id": "x"}\n'), ("a.csv", "a,b\n")]
)
def test_a_file_that_is_not_ours_is_left_alone(divcap, videos, fake_model, name, content):
    Path(name).write_text(content)
    run = divcap("caption", "v", "-o", name)
    assert run.status != 0 and name in run.err
    assert (Path(name).read_text(), fake_model.seen) == (content, [])


def test_a_run_in_which_all_fails_replaces_nothing(divcap):
    Path("a.csv").write_text("last night's work")
    assert divcap("caption", "absent.mp4", "-o", "a.csv", "--overwrite").status == 1
    assert Path("a.csv").read_text() == "last night's work"


def test_a_file_has_one_signature(tmp_path):
    with Journal(tmp_path / "out.jsonl", "s") as journal, pytest.raises(ModelError, match="--precision"):
        journal.add([CaptionSet("a", "/a", "other")])


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("", "caption v/clip0000.mp4 --overwrite"),
        ("--overwrite", "caption v"),
        ("", "caption v --format csv --overwrite"),
        ("", "convert other.jsonl --overwrite"),
    ],
)
def test_a_second_writer_is_refused(divcap, videos, fake_model, monkeypatch, first, second):
    Path("other.jsonl").write_bytes(render([CaptionSet("a", "/a", "s", (Caption("a", 0.5),))], "jsonl"))
    caption, runs = fake_model.caption_frames, []

    def interfering(*arguments, **options):
        monkeypatch.setattr(fake_model, "caption_frames", caption)
        runs.append(divcap(*second.split(), "-o", "r.jsonl"))
        return caption(*arguments, **options)

    monkeypatch.setattr(fake_model, "caption_frames", interfering)
    assert divcap("caption", "v", "-o", "r.jsonl", *first.split()).status == 0
    assert (runs[0].status, "another divcap run" in runs[0].err) == (1, True)
    assert len(read_results("r.jsonl")) == 3
    assert sorted(file.name for file in Path().iterdir()) == ["other.jsonl", "r.jsonl", "v"]


@pytest.mark.parametrize("output", ["a.jsonl", "a.vtt", "a.csv"])
def test_a_video_carries_on_from_the_scene_at_which_it_stopped(divcap, fake_model, tmp_path, output):
    write_video(tmp_path / "a.mp4", chain(shot(1), shot(2), shot(3)))
    command = ["caption", "a.mp4", "--scenes", "-o"]
    fake_model.patience = 2
    assert divcap(*command, output).status == 130
    assert (divcap(*command, output).status, len(fake_model.seen)) == (0, 3)
    divcap(*command, f"unbroken_{output}")
    assert Path(output).read_bytes() == Path(f"unbroken_{output}").read_bytes()


def test_fields_of_the_user_s_own_survive_a_rerun_and_a_conversion(divcap, videos):
    good = videos[1].read_bytes()
    videos[1].write_bytes(b"")
    divcap("caption", "v", "-o", "r.jsonl")
    rows = [json.loads(line) | {"take": 7} for line in Path("r.jsonl").read_text().splitlines()]
    rows[0]["captions"][0]["liked"] = True
    Path("r.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    videos[1].write_bytes(good)
    assert divcap("caption", "v", "-o", "r.jsonl").status == 0
    divcap("convert", "r.jsonl", "-o", "copy.jsonl")
    results = read_results("copy.jsonl")
    assert [(result.error, result.extra) for result in results] == [(None, {"take": 7})] * 3
    assert results[0].captions[0].extra == {"liked": True}


@pytest.mark.parametrize(
    ("output", "file"), [("-o r.csv", "r.csv"), ("--format diffusion-pipe", "v/captions.json")]
)
def test_a_mended_file_is_tried_again_in_any_format(divcap, videos, fake_model, tmp_path, output, file):
    good = videos[1].read_bytes()
    videos[1].write_bytes(b"")
    assert divcap("caption", "v", *output.split()).status == 1
    videos[1].write_bytes(good)
    assert divcap("caption", videos[1], *output.split()).status == 0
    assert sorted(fake_model.seen) == [video.name for video in videos]
    assert [len(record.captions) for record in read_annotations(file)] == [5] * 3
    assert list(outputs(tmp_path)) == [tmp_path / file]


def test_a_retry_spares_an_output_that_was_edited_since(divcap, videos):
    videos[1].write_bytes(b"")
    divcap("caption", "v", "-o", "r.csv")
    Path("r.csv").write_text("my edits")
    run = divcap("caption", "v", "-o", "r.csv")
    assert (run.status, "already exists" in run.err, Path("r.csv").read_text()) == (2, True, "my edits")
    Path("r.csv").unlink()
    assert divcap("caption", videos[0], "-o", "r.csv", "-n", 1).status == 0


def test_resuming_on_windows_replaces_no_open_file(divcap, videos, monkeypatch):
    videos[1].write_bytes(b"")
    divcap("caption", "v", "-o", "r.jsonl")
    process, replace = psutil.Process(), Path.replace

    def as_on_windows(source, target):
        if str(target) in [file.path for file in process.open_files()]:
            raise PermissionError(13, "Access is denied")
        return replace(source, target)

    with monkeypatch.context() as patched:
        patched.setattr(Path, "replace", as_on_windows)
        patched.setattr("sys.platform", "win32")
        run = divcap("caption", "v", "-o", "r.jsonl")
    assert ("2 done before, 1 failed" in run.err, len(read_results("r.jsonl"))) == (True, 3)


@pytest.mark.parametrize(
    ("options", "status"), [("", 0), ("--model fast", 0), ("--model mine", 2), ("-n 2", 2), ("--prefix x", 2)]
)
@pytest.mark.parametrize("model", ["61ae64939c52", "ce785b4324ad|vlm:old"])
def test_a_file_begun_by_an_earlier_built_in_model_carries_on(
    divcap, videos, fake_model, monkeypatch, options, status, model
):
    monkeypatch.setattr(fake_model, "signature", lambda n, about: f"model:new|vlm:x|precision:int8|n:{n}")
    old = CaptionSet("clip0000", str(videos[0]), f"model:{model}|precision:int8|n:5", (Caption("a", 1),))
    Path("r.jsonl").write_bytes(begun := render([old], "jsonl"))
    run = divcap("caption", "v", "-o", "r.jsonl", *options.split())
    assert (run.status, Path("r.jsonl").read_bytes().startswith(begun)) == (status, True)
    if status == 0:
        assert "earlier built-in model" in run.err
        assert fake_model.seen == ["clip0001.mp4", "clip0002.mp4"]
