import shutil
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from unittest.mock import Mock

import pytest
from report.result_files import result, write_results

from divcap import Caption
from divcap.data import corrections, read_annotations, read_results
from divcap.data.corrections import Change, Corrections, corrections_file
from divcap.errors import InputError
from divcap.results import BLACK

SPECIMEN = Path(__file__).parents[1] / "specimens" / "2" / "reviewed"


def correct(file, line, text):
    store, caption = Corrections(file), Caption(text, 1.0, extra={"corrected": True})
    store.add(Change("editing", (replace(store.entry_for(line), captions=(caption,)),)))


def firsts(file):
    return [line.captions[0].text for line in read_results(file)]


def test_the_specimen_opens(tmp_path):
    file = shutil.copytree(SPECIMEN, tmp_path / "reviewed") / "results.jsonl"
    edited, undone, scene, other = read_results(file)
    assert [(c.text, c.score, c.extra) for c in edited.captions] == [
        ("A crimson wall, 犬.", 1, {"corrected": True}),
        ("A red wall shines.", 0.9, {}),
    ]
    assert [line.extra.get("review") for line in (edited, undone, scene, other)] == [
        "accepted",
        None,
        "edited",
        None,
    ]
    assert [undone, other] == read_results(file, corrected=False)[1::2]
    assert scene.captions == () and read_annotations(file)[0].captions[0] == "A crimson wall, 犬."


def test_a_scene_keeps_its_correction_when_a_cut_moves_a_little(tmp_path):
    def scenes(*cuts):
        bounds = enumerate(pairwise(cuts))
        return [result("/a.mp4", "model", scene=n, start=start, end=end) for n, (start, end) in bounds]

    correct(file := tmp_path / "r.jsonl", scenes(0, 4, 8)[1], "mine")
    assert firsts(write_results(file, scenes(0, 2, 4.1, 8))) == ["model", "model", "mine"]
    assert firsts(write_results(file, [*scenes(0, 6, 8), result("/a.mp4", "model")])) == ["model"] * 3


def test_namesakes_and_copies_are_corrected_apart(tmp_path):
    (tmp_path / "a.mp4").touch()
    lines = [
        result(tmp_path / name, "model", fingerprint="same") for name in ("a.mp4", "copy.mp4", "sub/a.mp4")
    ]
    correct(file := write_results(tmp_path / "r.jsonl", lines), lines[0], "mine")
    assert firsts(file) == ["mine", "model", "model"]


def test_finding_a_scene_s_correction_does_not_look_at_every_other(tmp_path, monkeypatch):
    lines = [result("/a.mp4", "model", scene=n, start=2.0 * n, end=2.0 * n + 2) for n in range(2000)]
    store = Corrections(file := write_results(tmp_path / "r.jsonl", lines))
    entries = (replace(store.entry_for(r), captions=(Caption(str(r.scene), 1.0),)) for r in lines)
    store.add(Change("editing", tuple(entries)))
    monkeypatch.setattr(corrections, "is_same_span", compare := Mock(wraps=corrections.is_same_span))
    assert firsts(file) == [str(n) for n in range(2000)] and compare.call_count <= 3 * len(lines)


@pytest.mark.parametrize(
    ("keep", "size", "cause"),
    [
        (False, 4096, "line 1: is damaged"),
        (True, 4096, "line 2: is damaged"),
        (True, 3 << 30, "over the limit"),
    ],
)
def test_a_file_of_zeros_or_past_the_limit_is_refused(tmp_path, keep, size, cause):
    correct(file := write_results(tmp_path / "r.jsonl", [line := result("/a.mp4", "model")]), line, "mine")
    with corrections_file(file).open("r+b" if keep else "wb") as damaged:
        damaged.truncate(size)
    with pytest.raises(InputError, match=f"r.jsonl.corrections.*{cause}"):
        read_results(file)


def test_scenes_that_were_corrected_before_and_after_a_rename_all_count(tmp_path):
    lines = [result("/new.mp4", "model", scene=n, start=n, end=n + 1.0, fingerprint="same") for n in (0, 1)]
    store = Corrections(file := write_results(tmp_path / "r.jsonl", lines))
    # Release 0.1.0 stored no keys.
    for line in replace(lines[0], path="/old.mp4"), lines[1]:
        store.add(
            Change("editing", (replace(store.entry_for(line), key="", captions=(Caption("mine", 1),)),))
        )
    assert firsts(file) == ["mine", "mine"]


def test_a_dark_clip_that_a_person_described_is_not_blank(tmp_path):
    file = write_results(
        tmp_path / "r.jsonl", [line := result("/a.mp4", "model", warnings=(BLACK,), is_blank=True)]
    )
    assert read_results(file)[0].is_blank
    correct(file, line, "a candle goes out")
    assert not read_results(file)[0].is_blank


def test_a_kill_at_any_byte_loses_only_the_unfinished_change(tmp_path):
    lines = [result(f"/{name}.mp4", "model") for name in "abc"]
    correct(file := write_results(tmp_path / "r.jsonl", lines), lines[0], "kept")
    first = corrections_file(file).stat().st_size
    correct(file, lines[1], "torn")
    whole = corrections_file(file).read_bytes()
    for size in [*range(first - 1, len(whole), 17), len(whole) - 1]:
        corrections_file(file).write_bytes(whole[:size])
        correct(file, lines[2], "later")
        assert firsts(file) == ["kept", "torn" if size == len(whole) - 1 else "model", "later"]


@pytest.mark.parametrize(
    "line, cause",
    [("words", "mend or remove"), ("[]", "mend or remove"), ('{"format": 2}', "upgrade divcap")],
)
def test_a_damaged_file_is_named_and_never_passed_over(tmp_path, line, cause):
    file = write_results(tmp_path / "r.jsonl", [result("/a.mp4", "model")])
    corrections_file(file).write_text(f"\r\n{line}\n")
    with pytest.raises(InputError, match=f"r.jsonl.corrections, line 2: .*{cause}"):
        read_results(file)
