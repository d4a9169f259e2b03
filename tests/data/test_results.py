import json
from dataclasses import replace

import pytest

from divcap.data import read_results
from divcap.results import BLACK, FEATURELESS, Caption, CaptionSet, Concept, Picture, Utterance
from divcap.video.frames import DAMAGED

DOG = (Concept("dog", 0.9),)
GOOD = CaptionSet("a", "/x/a.mp4", "sig", (Caption("a\u2028café", 0.5, DOG),), DOG, 1, 0.0, 2.5, ("dark",))
FAILED = CaptionSet("b", "/x/b.mp4", "sig", error="no video stream")


def write(folder, sets, tail="", encoding="utf-8"):
    lines = "".join(json.dumps(item.to_dict(), ensure_ascii=False) + "\n" for item in sets)
    (folder / "results.jsonl").write_text(lines + tail, encoding)
    return folder / "results.jsonl"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_results_come_back_whole(tmp_path, encoding):
    assert read_results(write(tmp_path, [GOOD, FAILED], "\n", encoding)) == [GOOD, FAILED]


def test_optional_fields_are_written_only_when_set_and_come_back(tmp_path):
    plain = GOOD.to_dict()
    assert (len(plain), list(plain["captions"][0])) == (11, ["text", "score", "concepts"])
    full = replace(
        GOOD,
        captions=(Caption("a dog runs", 0.5, DOG, "runs", DOG),),
        speech=(Utterance(0.5, 1.0, "sit"),),
        picture=Picture("siglip", None, "abc", bytes(range(256))),
        frame_rate="30000/1001",
        timecode="01:00:00;00",
        offset=3.0,
        scene_count=2,
        fingerprint="f00",
        min_score=0.7,
    )
    sets = [full, replace(GOOD, speech=())]
    assert list(map(vars, read_results(write(tmp_path, sets)))) == list(map(vars, sets))
    assert len({full, GOOD}) == 2


@pytest.mark.parametrize(
    "mine", [{"take": 3, "note": None}, {"extra": {"a": [1]}}, {"speech": True, "doubtful": ["x"]}]
)
def test_fields_of_the_user_s_own_are_kept(tmp_path, mine):
    rows = [GOOD.to_dict() | mine, FAILED.to_dict() | mine]
    rows[0]["captions"][0] |= mine
    results = read_results(write(tmp_path, [], "\n".join(map(json.dumps, rows))))
    assert [result.to_dict() for result in results] == rows
    assert results[0].extra == results[0].captions[0].extra == mine


@pytest.mark.parametrize(("signature", "bar"), [("model:a|vlm:b|n:5", 0.8), ("model:a|n:5", None)])
def test_checked_results_of_the_first_release_open_with_a_bar(tmp_path, signature, bar):
    row = replace(GOOD, signature=signature).to_dict()
    assert read_results(write(tmp_path, [], json.dumps(row)))[0].min_score is None
    del row["min_score"]
    assert read_results(write(tmp_path, [], json.dumps(row)))[0].min_score == bar


def test_blank_frames_of_the_first_release_are_told_by_their_warning(tmp_path):
    file = write(tmp_path, [replace(GOOD, warnings=("dark", w)) for w in (BLACK, FEATURELESS, DAMAGED)])
    assert [result.is_blank for result in read_results(file)] == [True, True, False]
