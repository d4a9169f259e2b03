import csv
import io
import json
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import av
import pyarrow.parquet as pq
import pytest
from clips import write_clips
from hypothesis import given, settings
from hypothesis import strategies as st

from divcap import Caption, CaptionSet, Concept
from divcap.data import read_annotations, read_results
from divcap.errors import UsageError
from divcap.export import FORMATS, choose_format, render, with_prefix

DOG = CaptionSet(
    "犬",
    "/v/犬.mp4",
    "sig",
    (Caption("a dog skates", 0.75, (Concept("dog", 0.9), Concept("skate", 0.5))), Caption("a café", 0.5)),
    start=0.0,
    end=9.8,
)
BROKEN = CaptionSet("broken", "/v/broken.mp4", "sig", error="no video stream")
HOSTILE = [
    "<script>x</script> <i>a</i> &amp;",
    "=1+1",
    "a --> b\n\n2\n00:00:09,000 --> 00:00:10,000",
    r"{\an8}a\Nb",
]


def scenes_saying(texts):
    return [
        replace(DOG, scene=n, start=3599.0 + n, end=3599.9996 + n, captions=(Caption(text, 0.5),))
        for n, text in enumerate(texts)
    ]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("text", "犬.mp4\n  0.75  a dog skates  [dog, skate]\n  0.50  a café\n"),
        ("musubi", "a dog skates\n"),
        ("onetrainer", "a dog skates\na café\n"),
        ("musubi-jsonl", '{"video_path": "/v/\\u72ac.mp4", "caption": "a dog skates"}\n'),
        ("diffusion-pipe", '{\n  "\\u72ac.mp4": ["a dog skates", "a caf\\u00e9"]\n}\n'),
        ("coco", '[\n  {"image_id": "\\u72ac", "caption": "a dog skates"}\n]\n'),
        ("vtt", "WEBVTT\n\n00:00:00.000 --> 00:00:09.800\na dog skates\n\n"),
        ("srt", "1\n00:00:00,000 --> 00:00:09,800\na dog skates\n\n"),
    ],
)
def test_each_consumer_gets_its_form(name, expected):
    assert render([DOG, BROKEN], name, Path("/v")).decode() == expected


def test_tables_have_a_row_for_each_caption_and_failure():
    table = pq.read_table(io.BytesIO(render([DOG, BROKEN], "parquet")))
    assert table.select(["id", "rank", "caption", "score", "concepts", "error"]).to_pydict() == {
        "id": ["犬", "犬", "broken"],
        "rank": [1, 2, None],
        "caption": ["a dog skates", "a café", None],
        "score": [0.75, 0.5, None],
        "concepts": [["dog", "skate"], [], []],
        "error": [None, None, "no video stream"],
    }
    assert render([DOG, BROKEN], "csv").decode().splitlines() == [
        ",".join(table.column_names),
        "犬,/v/犬.mp4,,0.0,9.8,1,a dog skates,0.75,dog; skate,,,sig,False,False,False",
        "犬,/v/犬.mp4,,0.0,9.8,2,a café,0.5,,,,sig,False,False,False",
        "broken,/v/broken.mp4,,,,,,,,,no video stream,sig,,False,False",
    ]


@pytest.mark.parametrize("name", ["jsonl", "coco", "csv", "musubi-jsonl", "diffusion-pipe", "videofolder"])
def test_evaluate_reads_what_caption_writes(tmp_path, name):
    (path := tmp_path / f"out{FORMATS[name].suffix}").write_bytes(render([DOG], name))
    assert read_annotations(path)[0].captions[0] == "a dog skates"


@pytest.mark.parametrize("name", ["vtt", "srt"])
def test_ffmpeg_reads_subtitles_and_text_stays_text(tmp_path, name):
    (path := tmp_path / f"a.{name}").write_bytes(render(scenes_saying(["a café", *HOSTILE])[::-1], name))
    with av.open(str(path)) as file:
        cues = [
            (packet.pts * packet.time_base, packet.duration * packet.time_base, cue.dialogue.decode())
            for packet in file.demux()
            if packet.size
            for cue in packet.decode()
        ]
    assert [cue[:2] for cue in cues] == [(3599 + n, 1) for n in range(5)]
    texts = [cue[2].replace("＜", "<").replace("＞", ">") for cue in cues]
    assert texts[:4] == ["a café", HOSTILE[0], "=1+1", "a --> b 2 00:00:09,000 --> 00:00:10,000"]
    assert "an8" in texts[4] and "\n" not in texts[4]


def test_datasets_reads_a_video_folder(tmp_path):
    paths = write_clips(tmp_path / "data" / "café", 2)
    results = [replace(DOG, id=path.stem, path=str(path)) for path in paths] + [BROKEN]
    (tmp_path / "data/metadata.jsonl").write_bytes(render(results, "videofolder", tmp_path / "data"))
    program = (
        "import datasets, json; rows = datasets.load_dataset('videofolder', data_dir='data', split='train');"
        "print(json.dumps(rows.data.to_pylist()))"
    )
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path / "home"), "USE_TORCH": "0"}
    run = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, env=offline, capture_output=True)
    assert run.returncode == 0, run.stderr.decode()
    assert [(row["video"]["path"], row["text"], row["captions"]) for row in json.loads(run.stdout)] == [
        (str(path), "a dog skates", ["a dog skates", "a café"]) for path in paths
    ]


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1+1", "@SUM(A1)", "\t=1+1"])
def test_a_spreadsheet_sees_no_formula(text):
    result = replace(DOG, id=text, captions=(Caption(text, 0.5),))
    (row,) = csv.DictReader(io.StringIO(render([result], "csv").decode()))
    assert row["id"] == row["caption"] == f"'{text}"


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(st.text(st.sampled_from('a,"\\\n\r\t\x1b\x85\u2028犬😀\udce9'), min_size=1))
def test_any_text_stays_in_its_place(tmp_path_factory, text):
    result = replace(
        DOG, id=text, path=f"/v/{text}.mp4", captions=(Caption(text, 0.5),) * 2, warnings=(text,)
    )
    lines = {name: render([result], name).decode().splitlines() for name in ("jsonl", "text", "onetrainer")}
    assert [len(lines[name]) for name in lines] == [1, 3, 2]
    assert len(list(csv.reader(io.StringIO(render([result], "csv").decode(), newline="")))) == 3
    assert pq.read_table(io.BytesIO(render([result], "parquet"))).num_rows == 2
    (path := tmp_path_factory.getbasetemp() / "any.jsonl").write_bytes(render([result], "jsonl"))
    assert read_results(path) == [result]


def test_scenes_keep_apart_or_are_refused():
    scenes = scenes_saying("ab")
    assert [row["image_id"] for row in json.loads(render(scenes, "coco"))] == ["犬#0", "犬#1"]
    with pytest.raises(UsageError, match="cannot hold scenes"):
        render(scenes, "diffusion-pipe")
    with pytest.raises(UsageError, match="holds one video"):
        render([DOG, replace(DOG, path="/w/犬.mp4")], "vtt")


def test_a_prefix_changes_captions_and_signature():
    result = with_prefix(DOG, "ohwx, ")
    assert [caption.text for caption in result.captions] == ["ohwx, a dog skates", "ohwx, a café"]
    assert result.signature != DOG.signature
    assert with_prefix(DOG, " ") == DOG


def test_the_format_follows_the_name():
    expected = {
        "x.JSONL": "jsonl",
        "x.json": "coco",
        "x.txt": "text",
        "x.vtt": "vtt",
        "metadata.jsonl": "videofolder",
        "captions.json": "diffusion-pipe",
    }
    assert {name: choose_format(None, Path(name)).name for name in expected} == expected
    assert choose_format("jsonl", Path("metadata.jsonl")).name == "jsonl"
    for wrong in [("yaml", None), (None, Path("x.yaml"))]:
        with pytest.raises(UsageError, match="videofolder"):
            choose_format(*wrong)
