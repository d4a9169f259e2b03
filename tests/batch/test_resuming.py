import resource
from itertools import chain
from pathlib import Path

import pytest
from clips import shot, write_video

from divcap import Caption, CaptionSet
from divcap.batch.journal import Journal
from divcap.data import read_results
from divcap.errors import InputError, ModelError
from divcap.export import render

pytestmark = pytest.mark.usefixtures("fake_model")


def outputs(folder):
    return {f: f.read_bytes() for f in folder.rglob("*") if f.is_file() and f.suffix != ".mp4"}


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
            done, _ = journal.resume({"/a", "/b"}, lambda scene: True)
            assert len(done) >= torn.count(b"\n")
            journal.add([result for result in results if result.path not in done])
        assert path.read_bytes() == whole


@pytest.mark.parametrize(("lines_lost", "redone"), [(0, []), (1, ["b.mp4"] * 3), (3, ["b.mp4"] * 3)])
def test_a_video_with_scenes_missing_is_done_again(divcap, fake_model, tmp_path, lines_lost, redone):
    for name in ("a.mp4", "b.mp4"):
        write_video(tmp_path / name, chain(shot(1), shot(2), shot(3)))
    command, out = ["caption", ".", "--scenes", "-o", "out.jsonl"], tmp_path / "out.jsonl"
    divcap(*command)
    whole = out.read_bytes()
    out.write_bytes(b"".join(whole.splitlines(keepends=True)[: 6 - lines_lost]))
    fake_model.seen.clear()
    divcap(*command)
    assert (out.read_bytes(), fake_model.seen) == (whole, redone)


def test_a_full_disk_keeps_whole_lines(tmp_path):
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


def test_one_writer_and_one_signature(tmp_path):
    with Journal(tmp_path / "out.jsonl", "s") as journal:
        with pytest.raises(InputError, match="another divcap run"):
            Journal(tmp_path / "out.jsonl", "s")
        with pytest.raises(ModelError, match="--precision"):
            journal.add([CaptionSet("a", "/a", "other")])
