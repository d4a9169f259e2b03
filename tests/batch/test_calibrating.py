import csv
import json
from pathlib import Path

import pytest
from tiny import write_scene

from divcap import Captioner
from divcap.data import read_results
from divcap.data.labels import read_labels
from divcap.errors import InputError, ModelError
from divcap.inference.vlm.own_calibration import OwnCalibration, read_calibration

CALIBRATE = ["calibrate", "labels.csv", "--videos", "v", "--vlm", "scripted", "-o", "mine.json"]


@pytest.fixture
def eager_vlm(scripted_vlm, monkeypatch, tmp_path):
    """It says yes to all, but less loudly to a unicorn. `labels.csv` has 18 true and 12 false captions."""
    scripted_vlm.log_odds = lambda questions: [12.0 if "unicorn" in q.text else 20.0 for q in questions]
    monkeypatch.setattr("divcap.batch.calibrating.open_vlm", lambda *_: scripted_vlm)
    write_scene(tmp_path / "v" / "park.mp4", "dog", "park")
    rows = [f"park,Dog {n} runs.,yes" for n in range(18)]
    rows += [f"park,Dog {n} runs. A unicorn follows.,no" for n in range(12)]
    (tmp_path / "labels.csv").write_text("\n".join(["video,caption,true", *rows, "park,Not judged.,"]))
    return scripted_vlm


def test_scores_are_uncalibrated_until_labels_calibrate_them(divcap, eager_vlm, tiny_model, tmp_path):
    check = ["check", "labels.csv", "--videos", "v", "--model", tiny_model, "--vlm", "scripted"]
    assert "(uncalibrated scores)" in divcap(*check).out
    row = next(csv.DictReader(divcap(*check, "--format", "csv").out.splitlines()))
    assert row["is_uncalibrated"] == "True"
    divcap(*check, "-o", "before.jsonl")
    fitted = divcap(*CALIBRATE)
    assert "18 of 18 true captions and 0 of 12 false ones reach the new bar, 0.6." in fitted.out
    divcap(*check, "--calibration", "mine.json", "-o", "after.jsonl")

    (before,), (after,) = read_results("before.jsonl"), read_results("after.jsonl")
    assert before.is_uncalibrated and before.min_score == 0.5
    assert not any(map(before.is_doubtful, before.captions))
    assert not after.is_uncalibrated and after.signature != before.signature
    assert [after.is_doubtful(c) for c in after.captions] == ["unicorn" in c.text for c in after.captions]
    assert divcap(*CALIBRATE).status == 2 and divcap(*CALIBRATE, "--overwrite").status == 0


@pytest.mark.parametrize("options", [{}, {"long": True}])
def test_another_vlms_captions_are_marked_too(eager_vlm, tiny_model, tmp_path, options):
    captioner = Captioner.load(tiny_model, vlm="scripted", **options)
    assert captioner.caption(tmp_path / "v" / "park.mp4", 1).is_uncalibrated


def test_the_frames_option_says_how_many_the_vlm_sees(divcap, eager_vlm, tiny_model, monkeypatch):
    monkeypatch.setattr("divcap.inference.vlm.prompted.distinct_frames", lambda pixels: pixels)
    counts = set()
    eager_vlm.log_odds = lambda questions: [counts.add(len(q.pixels)) or 1.0 for q in questions]
    arguments = ["caption", "v", "--model", tiny_model, "--vlm", "scripted"]
    assert divcap(*arguments, "--frames", 1).status == 0 and counts == {1}
    assert "from 1 to 32" in divcap(*arguments, "--frames", 33).err


def test_our_own_table_with_one_more_column_is_a_file_of_labels(divcap, eager_vlm, tiny_model, tmp_path):
    table = divcap(
        "check", "labels.csv", "--videos", "v", "--model", tiny_model, "--vlm", "scripted", "--format", "csv"
    )
    header, *rows = table.out.splitlines()
    marked = [f"{row},{'no' if 'unicorn' in row else 'yes'}" for row in rows]
    (tmp_path / "labels.csv").write_text("\n".join([f"{header},true", *marked]))
    assert "19 of 19 true captions and 0 of 12 false" in divcap(*CALIBRATE).out


def test_too_few_labels_and_a_useless_vlm_are_refused(divcap, eager_vlm, tmp_path):
    eager_vlm.log_odds = lambda questions: [1.0 if "unicorn" in q.text else -1.0 for q in questions]
    assert "do not tell the true captions from the false" in divcap(*CALIBRATE).err
    (tmp_path / "labels.csv").write_text("video,caption,true\npark,A dog runs.,yes\n")
    assert "has 1 true and 0 false captions to use; 10 of each" in divcap(*CALIBRATE).err
    assert not (tmp_path / "mine.json").exists()


@pytest.mark.parametrize(
    "text",
    [
        "id,caption,true\na,A dog runs.,Yes\na,A cat runs.,NO\n",
        "Video;Caption;Is true\r\na;A dog runs.;TRUE\r\na;A cat runs.;FALSE\r\na;A bird sings.;\r\n",
        '{"id": "a", "caption": "A dog runs.", "label": 1}\n'
        '{"id": "a", "caption": "A cat runs.", "label": 0}\n',
    ],
)
def test_labels_are_read_as_people_write_them(tmp_path, text):
    (tmp_path / "labels").write_text(text)
    found = {mark: [r.captions for r in own] for mark, own in read_labels(tmp_path / "labels").items()}
    assert found == {True: [("A dog runs.",)], False: [("A cat runs.",)]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,caption\na,A dog runs.\n", "has no column 'true'"),
        ("id,caption,true\na,A dog runs.,maybe\n", "line 2: the label 'maybe' is neither"),
    ],
)
def test_unclear_labels_are_named(tmp_path, text, message):
    (tmp_path / "labels.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        read_labels(tmp_path / "labels.csv")


def test_a_stored_calibration_opens_for_its_own_vlm_alone(tmp_path):
    specimen = Path(__file__).parents[1] / "specimens" / "3" / "calibration.json"
    assert read_calibration(specimen, "tiny") == OwnCalibration(
        vlm="tiny", weight=0.5, bias=-1, min_score=0.7
    )
    with pytest.raises(ModelError, match="made for another VLM"):
        read_calibration(specimen, "other")
    stored = json.loads(specimen.read_text())
    for change, message in [({"format": 2}, "later divcap"), ({"bias": float("nan")}, "not a file from")]:
        (tmp_path / "c.json").write_text(json.dumps(stored | change))
        with pytest.raises(ModelError, match=message):
            read_calibration(tmp_path / "c.json", "tiny")
