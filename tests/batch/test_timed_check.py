from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from clips import write_video

from divcap import Caption, CaptionSet
from divcap.batch.workers import Setup
from divcap.data import read_results
from divcap.video import FrameSpec


def by_brightness(frames, texts):
    """Believes "bright" as far as the frames are."""
    bright = frames.pixels.mean() / 255
    captions = tuple(Caption(text, round(bright if "bright" in text else 1 - bright, 1)) for text in texts)
    return replace(CaptionSet("", None, ""), captions=captions, start=frames.start, end=frames.end)


def test_each_caption_is_checked_against_its_own_span_and_again_when_that_changes(
    divcap, tmp_path, monkeypatch
):
    checker = SimpleNamespace(
        frame_spec=FrameSpec(4, 16, 16), check_signature=lambda: "x|check", check_frames=by_brightness
    )
    monkeypatch.setattr(Setup, "captioner", lambda *_: checker)
    write_video(
        tmp_path / "v.mp4", [np.full((32, 32, 3), 25 if n < 10 else 230, np.uint8) for n in range(20)], fps=10
    )

    def checked(*rows):
        Path("c.csv").write_text("id,start,end,caption\n" + "".join(f"v,{row}\n" for row in rows))
        run = divcap("check", "c.csv", "--videos", ".", "-o", "r.jsonl")
        return run, [(r.start, r.end, [c.score for c in r.captions]) for r in read_results("r.jsonl")]

    rows = ("1,2.5,bright sky", "0,1,dark room", "0,1,bright room")
    assert checked(*rows)[1] == [(0, 1, [0.9, 0.1]), (1, 2, [0.9])]
    assert "1 done before" in checked(*rows)[0].err
    assert checked("0,0.5,bright sky")[1] == [(0, 0.5, [0.1])]
    assert checked("1.5,2,bright sky")[1] == [(1.5, 2, [0.9])]
    run, _ = checked("5,6,bright sky")
    assert run.status == 1 and "the video ends before 5 s" in run.err
