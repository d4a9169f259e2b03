"""Captions with times, conversations and wrapped sidecars."""

import json

import pytest

from divcap import evaluate
from divcap.data import Record, named_columns, read_annotations
from divcap.errors import InputError
from divcap.progress import Progress

SWAN, DRUMS = "A swan swims.", "A person plays the drums."
EVENTS = [
    {"segment": [0, 2.5], "id": 0, "sentence": SWAN},
    {"segment": [2.5, 64], "id": 1, "sentence": DRUMS},
]
TIMED = {
    "ActivityNet": {
        "v1": {"duration": 70, "timestamps": [[0, 2.5], [2.5, 64]], "sentences": [SWAN, f" {DRUMS}"]}
    },
    "YouCook2": {"database": {"v1": {"duration": 70, "video_url": "x", "annotations": EVENTS}}},
    "dense results": {"version": "1.0", "results": {"v1": EVENTS}, "external_data": {"used": False}},
    "events": {"video": "v1", "events": EVENTS},
    "rows": [{"video": "v1"} | event for event in EVENTS],
    "Charades-STA": f"v1 0.0 2.5##{SWAN}\nv1 2.5 64.0##{DRUMS}\n",
    "Panda-70M": "videoID,url,timestamp,caption\n"
    f"v1,x,\"[['0:00:00.000', '0:00:02.500'], ['0:00:02.500', '0:01:04.000']]\",\"{[SWAN, DRUMS]}\"\n",
    "table": f"video_id,start,end,description\nv1,0,2.5,{SWAN}\nv1,2.5,64,{DRUMS}\n",
    "spreadsheet": "Shots\n\nVideo;Start time (s);End time (s);Caption\n"
    f"v1;0;2,5;{SWAN}\nv1;00:02,5;1:04;{DRUMS}\n",
    "milliseconds": f"id\tstart_ms\tend_ms\ttext\nv1\t0\t2500\t{SWAN}\nv1\t2500\t64000\t{DRUMS}\n",
    "lengths": f"id,start,duration,caption\nv1,0,2.5,{SWAN}\nv1,2.5,61.5,{DRUMS}\n",
    "ranges": f"id,time,caption\nv1,0:00 - 0:02.5,{SWAN}\nv1,0:02.5-1:04,{DRUMS}\n",
}
ASKED = {
    "role": "user",
    "content": [{"type": "video", "video": "file://a.mp4"}, {"type": "text", "text": "?"}],
}
TURNS = [{"from": "human", "value": "<video>\nDescribe it."}, {"from": "gpt", "value": SWAN}]
CHATS = {
    "LLaVA": [{"id": "1", "video": "a.mp4", "conversations": TURNS}],
    "a line": {"id": 7, "video": ["a.mp4"], "conversations": TURNS},
    "messages": {
        "messages": [{"role": "system", "content": "x"}, {"role": "assistant", "content": SWAN}],
        "videos": ["a.mp4"],
    },
    "parts": [{"messages": [ASKED, {"role": "assistant", "content": [{"type": "text", "text": SWAN}]}]}],
}
WRAPPED = "A black swan with a red beak swims\nslowly past a low wall, and\nleaves ripples in the water.\n"


class Warnings(Progress):
    text = ""

    def warn(self, message):
        self.text += message


@pytest.fixture(params=[("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")], ids=lambda way: way[0])
def saved(request, tmp_path):
    return lambda content, name="captions": save(tmp_path / name, content, *request.param)


def save(path, content, encoding="utf-8", newline="\n"):
    path.write_text(content if isinstance(content, str) else json.dumps(content), encoding, newline=newline)
    return path


def read(path):
    warnings = Warnings()
    return read_annotations(path, progress=warnings), warnings.text


@pytest.mark.parametrize("layout", TIMED)
def test_each_caption_keeps_its_span(saved, layout):
    assert read(saved(TIMED[layout])) == ([Record("v1", (SWAN, DRUMS), spans=((0, 2.5), (2.5, 64)))], "")


@pytest.mark.parametrize(
    ("table", "captions", "warning"),
    [
        ("id,start_frame,end_frame,caption\nv1,0,50,a b\n", {None: ("a b",)}, "'start_frame' was not used"),
        ("id,start,end,caption\nv1,5,2,a b\nv1,0,1,c d\n", {(0, 1): ("c d",)}, "do not end after they start"),
        ("id,url,start,end,caption\nv1,x,137,149,a b\n", {None: ("a b",)}, "its place in its source"),
        ("id,start,end,caption\nv1,,2,a b\n", {None: ("a b",)}, "'end' was not used"),
        ("id;start;end;caption\nv1;0E+00;1\xa0200,5;a b\n", {(0, 1200.5): ("a b",)}, ""),
        ("id,from,to,caption\nv1,2024-01-05,Bob,a b\n", {None: ("a b",)}, ""),
        ("id,start,end,caption\nv1,0,1,a b\nv1,,,c d\n", {None: ("c d",), (0, 1): ("a b",)}, ""),
    ],
)
def test_times_are_never_dropped_in_silence(tmp_path, table, captions, warning):
    (record,), warnings = read(save(tmp_path / "t.csv", table))
    assert record.by_span() == captions and warning in warnings and bool(warnings) == bool(warning)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id,start,end,caption\nv1,soon,2,a b\n", "start must be seconds or H:MM:SS, not 'soon'"),
        ({"v1": {"timestamps": [[0, 1], [1, 2]], "sentences": ["a", "b", "c"]}}, "2 spans of time for 3"),
        ("v1 0 1##a b\nv1 1 2##c d\nv1 3##e f\n", "then ## and a caption"),
        ([{"video": "a.mp4", "conversations": TURNS[:1]}], "no turn by the assistant"),
    ],
)
def test_what_cannot_be_placed_is_refused(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read(save(tmp_path / "t", content))


@pytest.mark.parametrize("layout", CHATS)
def test_the_assistant_s_turn_is_the_caption(saved, layout):
    assert read(saved(CHATS[layout])) == ([Record("a.mp4", (SWAN,))], "")


@pytest.mark.parametrize(
    ("text", "count", "is_unclear"),
    [
        (WRAPPED, 1, False),
        (
            "A swan swims past a wall. It has a\nred beak, and leaves ripples.\nThe camera follows\nit.",
            1,
            False,
        ),
        ("a swan swims past a wall and\nleaves ripples", 1, False),
        (f"{SWAN}\n\n{DRUMS}\n", 2, False),
        ("a swan swims\nblack bird on a lake\n", 2, False),
        (f"{SWAN}\nIt leaves ripples.\n", 2, True),
        ("A swan swims past\nTower Bridge at dusk.\n", 2, True),
    ],
)
def test_a_sidecar_s_lines_are_one_caption_if_they_break_inside_sentences(saved, text, count, is_unclear):
    folder = saved(text, "swan.txt").parent
    (record,), warnings = read(folder)
    assert (len(record.captions), "--sidecars whole" in warnings) == (count, is_unclear)
    with named_columns(sidecars="whole"):
        assert read(folder) == ([Record("swan", (" ".join(text.split()),))], "")


def test_sidecars_may_be_declared_to_have_a_caption_a_line(divcap, tmp_path):
    (tmp_path / "refs").mkdir()
    save(tmp_path / "refs/swan.txt", WRAPPED)
    save(tmp_path / "p.json", {"swan": "leaves ripples in the water"})
    call = ("evaluate", "p.json", "--references", "refs", "--format", "json", "--no-meteor")
    scores = [
        json.loads(divcap(*call, *flag).out)["top1"]["rouge_l"] for flag in ((), ("--sidecars", "lines"))
    ]
    assert scores[0] < 60 and scores[1] == pytest.approx(100)


def test_each_span_is_scored_against_its_own_references(tmp_path):
    references = save(tmp_path / "references.json", TIMED["ActivityNet"])

    def scored(*rows):
        table = "".join(f"v1.mp4,{row}\n" for row in rows)
        return evaluate(
            save(tmp_path / "p.csv", f"video,start,end,caption\n{table}"), references, meteor=False
        )

    right = scored(f"0,3,{SWAN}", f"3,60,{DRUMS}", "66,70,A cat.")
    assert list(right.per_video()) == ["v1#0-2.5", "v1#2.5-64"] and right["top1"]["rouge_l"] == pytest.approx(
        100
    )
    assert "no references, not scored: 1 (v1.mp4#66-70)" in " ".join(right.warnings)
    assert scored(f"0,3,{DRUMS}", f"3,60,{SWAN}")["top1"]["rouge_l"] < 30
    assert "lack, not scored: 1 (v1#2.5-64)" in " ".join(scored(f"0,3,{SWAN}").warnings)
    assert "scenes were joined" in " ".join(evaluate({"v1": SWAN}, references, meteor=False).warnings)
