import io
import json
import re
from base64 import b64decode
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from clips import write_video
from PIL import Image
from report.result_files import result, write_results

from divcap import Caption, Concept, evaluate
from divcap.report import document, make_report
from divcap.results import Utterance

RED, BLUE = (200, 30, 30), (30, 30, 200)


def rows_of(html):
    return json.loads(re.search('type="application/json">(.*?)</script>', html)[1])["rows"]


def strip_of(row):
    found = re.search('base64,([^"]+)', row["html"])
    return found and np.asarray(Image.open(io.BytesIO(b64decode(found[1]))).convert("RGB"))


def colours(path, *shown, **settings):
    path.parent.mkdir(exist_ok=True)
    pictures = [np.full((48, 96, 3), colour, np.uint8) for colour in shown for _ in range(10)]
    return write_video(path, pictures, **settings)


def test_each_scene_shows_its_own_frames_in_their_own_shape(tmp_path):
    film = colours(tmp_path / "film.mp4", RED, BLUE)
    phone = colours(tmp_path / "phone.mp4", RED, prepare=lambda stream: stream.set_display_rotation(90))
    (tmp_path / "text.mp4").write_text("not a video")
    scenes = [result(film, "x", scene=n, start=n, end=n + 1, signature="m|scenes:0.5-30") for n in range(3)]
    file = write_results(
        tmp_path / "r.jsonl", [*scenes, result(phone, "x"), result(tmp_path / "text.mp4", "x")]
    )
    red, blue, gone, upright, text = rows_of(make_report(file, frames=3))
    assert strip_of(red).mean(axis=(0, 1)) == pytest.approx(RED, abs=8)
    assert strip_of(blue).mean(axis=(0, 1)) == pytest.approx(BLUE, abs=8)
    assert strip_of(red).shape[1] / strip_of(red).shape[0] == pytest.approx(3 * 2, rel=0.02)
    assert strip_of(upright).shape[1] / strip_of(upright).shape[0] == pytest.approx(3 / 2, rel=0.02)
    assert "No frames: the video ends before 2 s" in gone["html"]
    assert "No frames" in text["html"]


def test_moved_videos_lose_only_their_frames_until_their_folder_is_named(divcap, tmp_path):
    colours(tmp_path / "new" / "a.mp4", BLUE)
    write_results(tmp_path / "r.jsonl", [result("C:\\old\\a.mp4", "a dog")])
    run = divcap("report", "r.jsonl")
    assert (run.status, "add --videos DIR" in run.err) == (0, True)
    (row,) = rows_of(Path("report.html").read_text())
    assert ("a dog" in row["html"], strip_of(row)) == (True, None)
    assert "warning" not in divcap("report", "r.jsonl", "--videos", "new", "--overwrite").err
    (row,) = rows_of(Path("report.html").read_text())
    assert strip_of(row).mean(axis=(0, 1)) == pytest.approx(BLUE, abs=8)


def test_two_files_are_paired_across_folders_and_scored_as_evaluate_does(tmp_path):
    truth = {"a": ["a dog runs in a park"], "b": ["a cat sleeps on a bed"], "c": ["a bird sings a song"]}
    (references := tmp_path / "refs.json").write_text(json.dumps(truth))
    old = {"a": "a dog runs", "b": "a man sleeps", "c": "a bird sings a song", "d": "no references"}
    new = {"b": "a cat sleeps on a bed", "a": "a car"}
    files = [
        write_results(
            tmp_path / f"{name}.jsonl", [result(f"/{name}/{k}.mp4", text) for k, text in texts.items()]
        )
        for name, texts in [("old", old), ("new", new)]
    ]
    html = make_report(*files, references=references, frames=0)
    rows = dict(zip("abcd", rows_of(html), strict=True))
    for side, file in enumerate(files):
        expected = evaluate(file, references, meteor=False)
        assert f">{expected['top1']['cider']:.1f}</td>" in html
        for name, scores in expected.per_video().items():
            assert rows[name]["keys"][f"CIDEr/{side}"] == pytest.approx(scores["top1"]["cider"], abs=0.01)
    assert rows["a"]["keys"]["CIDEr/gain"] < 0 < rows["b"]["keys"]["CIDEr/gain"]
    assert "a dog runs in a park" in rows["a"]["html"]
    assert "Not in this file" in rows["c"]["html"]
    assert "videos without references: 1 (d)" in html


def test_scenes_failures_and_a_lone_video_get_no_made_up_scores(tmp_path):
    (references := tmp_path / "refs.json").write_text(json.dumps({name: ["a dog"] for name in "abc"}))
    results = [result("/a.mp4", "a dog", scene=0), result("/b.mp4", error="empty"), result("/c.mp4", "a dog")]
    html = make_report(write_results(tmp_path / "r.jsonl", results), references=references, frames=0)
    scene, failed, lone = (row["html"] for row in rows_of(html))
    assert "ROUGE-L" not in scene + failed and "Failed: empty" in failed
    assert "<dt>ROUGE-L</dt><dd>100.0" in lone and "CIDEr" not in lone
    assert "not scored as references describe a whole video" in html and "CIDEr is absent" in html


def test_doubts_slots_speech_and_dropped_shots_are_shown(tmp_path):
    film = colours(tmp_path / "film.mp4", RED, BLUE)
    caption = Caption("A dog runs, With a <b>.", 0.4, (), "with a <b>", (Concept("<lawn>", 0.7),))
    kept = replace(result(film), captions=(caption,), speech=(Utterance(0, 1, "<hello>"),))
    shot = {"shot": {"dropped": "duplicate", "duplicate_of": "<a>.mp4"}}
    dropped = result(film, scene=1, start=1.0, end=2.0, warnings=("dropped: duplicate",), extra=shot)
    html = make_report(write_results(tmp_path / "manifest.jsonl", [kept, dropped]))
    first, second = rows_of(html)
    for part in ('"doubtful">With a &lt;b&gt;</u>.', "Slot: &lt;lawn&gt;", "Said:</b> &lt;hello&gt;"):
        assert part in first["html"]
    assert "Dropped from the set: duplicate of &lt;a&gt;.mp4" in second["html"] and second["flagged"]
    assert strip_of(second).mean(axis=(0, 1)) == pytest.approx(BLUE, abs=8)
    assert re.findall('data-head="(.*?)">(.*?)<', html) == [
        ("Captioned", "1"),
        ("Failed", "0"),
        ("Dropped", "1"),
    ]


@pytest.mark.parametrize("bars", [[None], [0.8], [0.8, None]])
def test_only_fitted_scores_are_called_probabilities_or_doubtful(tmp_path, bars):
    lines = [result(f"/{n}.mp4", "a dog", score=0.79, min_score=bar) for n, bar in enumerate(bars)]
    html = make_report(write_results(tmp_path / "r.jsonl", lines), frames=0)
    legend = re.search('<dl class="legend".*?</dl>', html)[0]
    assert ("probability" in legend) == ("under 0.8" in legend) == (0.8 in bars)
    assert ("unchecked score" in legend) == (None in bars)
    styles = [re.search('class="score (.*?)">0.79', row["html"])[1] for row in rows_of(html)]
    assert styles == ["low" if bar else "unchecked" for bar in bars]


def test_a_notebook_marks_inflected_concepts_and_keeps_text_as_text():
    concepts = {"man": 0.9, "run": 0.25, "<i>": 0.1}
    html = result("/<b>\udcff.mp4", "Two men ran by a <script> mansion", concepts=concepts)._repr_html_()
    assert re.findall('<mark title="(.*?)">(.*?)</mark>', html) == [("man: 90%", "men"), ("run: 25%", "ran")]
    assert not re.search("<(script|b|i|button)>", html.encode().decode())


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("absent.jsonl", 1, "absent.jsonl: cannot read"),
        ("empty.jsonl", 1, "empty.jsonl: holds no results"),
        ("r.jsonl refs.json", 1, "refs.json, line 1"),
        ("r.jsonl --references refs.json", 1, "has none of the results' videos (a); it has z"),
        ("r.jsonl --videos nowhere", 1, "nowhere: is not a folder"),
        ("r.jsonl --split test", 2, "needs --references"),
        ("r.jsonl -o refs.json", 2, "add --overwrite"),
        ("r.jsonl -o r.jsonl --overwrite", 2, "named twice"),
        ("long.jsonl", 1, "over a report's limit of 2 videos"),
    ],
)
def test_bad_calls_name_their_cause_and_write_nothing(
    divcap, tmp_path, monkeypatch, arguments, status, message
):
    monkeypatch.setattr(document, "MOST_RESULTS", 2)
    write_results(tmp_path / "r.jsonl", [result("/a.mp4", "a dog")])
    write_results(tmp_path / "long.jsonl", [result(f"/{n}.mp4", "a dog") for n in range(3)])
    Path("empty.jsonl").touch()
    Path("refs.json").write_text('{"z": ["a cat"]}\n')
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    run = divcap("report", *arguments.split())
    assert run.status == status and message in run.err
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
