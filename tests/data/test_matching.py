from pathlib import Path

import pytest

from divcap.data import Record, check_splits, match_records
from divcap.errors import DivcapError, InputError


def matched(ids, videos):
    return [record and record.id for record in match_records([Record(name, ()) for name in ids], videos)]


@pytest.mark.parametrize(
    "name", ["video7", "video7.mp4", "Video7.MP4", Path("/data/video7.mp4"), r"C:\clips\video7.avi", 7, "007"]
)
def test_spellings_of_one_video(name):
    assert matched(["video70", "video7", "video17"], [name]) == ["video7"]


@pytest.mark.parametrize(
    ("ids", "videos", "expected"),
    [
        (["7"], ["/data/video7.mp4"], ["7"]),
        (["vid7"], ["video7"], [None]),
        (["take.1", "take.2"], ["take.2.mp4", "take"], ["take.2", None]),
        (["a.mp4", "a.mov"], ["/x/a.mov", "/x/a.mp4"], ["a.mov", "a.mp4"]),
        (["cats/1", "dogs/1"], ["/x/dogs/1.mp4", "/x/cats/1.mp4"], ["dogs/1", "cats/1"]),
        (["cats/1", "dogs/1"], ["/x/cats/1.mp4", "/x/birds/1.mp4"], ["cats/1", None]),
        (["theirs/videos/a.avi"], ["/mine/a.mp4"], ["theirs/videos/a.avi"]),
        (["abc", "ABC"], ["ABC.mp4"], ["ABC"]),
        (["caf\xe9"], ["cafe\u0301.mp4"], ["caf\xe9"]),
        ([], ["a"], [None]),
    ],
)
def test_matches(ids, videos, expected):
    assert matched(ids, videos) == expected


def test_aliases_match_on_either_side():
    clip = Record("abc_5_15", (), aliases=("vid3",))
    assert match_records([clip], ["vid3"]) == match_records([clip], [3]) == [clip]
    assert matched(["vid3"], [clip]) == ["vid3"]


@pytest.mark.parametrize(
    ("ids", "videos"),
    [(["a"], ["a.mp4", "a.mov"]), (["cats/1", "dogs/1"], ["1.mp4"]), (["vid7", "video7"], [7])],
)
def test_ambiguity_is_refused_by_name(ids, videos):
    with pytest.raises(DivcapError, match=f"ambiguous.*{ids[-1]}"):
        matched(ids, videos)


@pytest.mark.parametrize("split", ["test", "val"])
@pytest.mark.parametrize(("trained", "held_out"), [("v1", "v1"), ("v1.mp4", "v1"), ("v1", "clips/v1.avi")])
def test_a_video_in_train_and_a_held_out_split_is_refused(trained, held_out, split):
    with pytest.raises(InputError, match=f"x.csv: videos are in both train and {split}: {held_out}"):
        check_splits([Record(trained, (), "train"), Record(held_out, (), split)], "x.csv")


def test_namesakes_in_different_folders_are_different_videos():
    records = [Record("1", (), "train", ("/train/1.mp4",)), Record("1", (), "test", ("/test/1.mp4",))]
    check_splits(records, "x.csv")
    assert match_records(records, ["test/1.mp4"]) == [records[1]]
