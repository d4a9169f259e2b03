"""Bars, interlacing and title cards."""

from itertools import pairwise

import av
import numpy as np
import pytest
from footage import interlaced, textured, title_card
from PIL import Image, ImageDraw

from divcap.video.quality.bars import find_borders, settle_bars
from divcap.video.quality.interlacing import CombMeter, deinterlaced
from divcap.video.quality.lettering import is_title_card

SHOT = np.array(textured(1, 4)).clip(40)


def boxed(pictures, left, top, right, bottom):
    return np.pad(pictures, ((0, 0), (top, bottom), (left, right), (0, 0)), constant_values=3)


def bars_in(*shots):
    """In pixels."""
    _, height, width, _ = shots[0].shape
    found = settle_bars([find_borders(shot) for shot in shots])
    return np.rint(np.array(found) * [width, height, width, height]).tolist()


@pytest.mark.parametrize(
    "bars", [[0, 0, 0, 0], [0, 20, 0, 20], [130, 0, 130, 0], [4, 0, 0, 30], [90, 9, 90, 9]]
)
def test_bars_on_any_side(bars):
    assert bars_in(boxed(SHOT, *bars)) == [bars]


def test_subtitles_in_a_bar_go_with_it():
    pictures = boxed(SHOT, 0, 30, 0, 30)
    pictures[:, -20:-13, 20:108:2] = 255
    assert bars_in(pictures) == [[0, 30, 0, 30]]


def test_a_dark_scene_has_no_bars_but_those_of_its_film():
    rows, columns = np.ogrid[:96, :128]
    spotlit = SHOT * (np.hypot(rows - 48, columns - 64) < 30)[..., None]
    assert bars_in(spotlit) == [[0, 0, 0, 0]]
    assert bars_in(boxed(spotlit, 0, 12, 0, 12), boxed(SHOT, 0, 12, 0, 12)) == [[0, 12, 0, 12]] * 2


def as_frames(pictures):
    frames = [
        av.VideoFrame.from_ndarray(np.ascontiguousarray(p)).reformat(format="yuv444p") for p in pictures
    ]
    for number, frame in enumerate(frames):
        frame.pts = number
    return frames


def field_order(frames):
    combs = CombMeter()
    for pair in pairwise(frames):
        combs.add(*pair)
    return combs.field_order()


@pytest.mark.parametrize("order", ["tff", "bff"])
def test_combs_are_found_without_a_flag_and_removed(order):
    filmed = textured(1, 48)[::4]
    frames = as_frames(interlaced(filmed, order))
    assert field_order(frames) == order
    mended = np.array([frame.to_ndarray(format="rgb24") for frame in deinterlaced(frames, order)], int)
    assert (
        np.abs(mended - filmed[::2]).mean()
        < np.abs(np.array(interlaced(filmed, order), int) - filmed[::2]).mean() / 3
    )


def test_motion_and_fine_stripes_are_not_interlacing():
    moving = np.array(textured(1, 24)[::4])
    striped = moving.copy()
    striped[:, 20:60:2] = 255
    for pictures in (moving, striped, moving.transpose(0, 2, 1, 3)):
        assert field_order(as_frames(pictures)) is None


def drawn(paper, draw):
    picture = Image.new("RGB", (340, 190), paper)
    draw(ImageDraw.Draw(picture))
    return np.asarray(picture)


@pytest.mark.parametrize(
    "card",
    [
        title_card("THE END"),
        title_card("Directed by\nsomebody else\nand a third", paper="white", ink="navy"),
        np.maximum(title_card("Chapter one"), np.linspace(0, 120, 190, dtype=np.uint8)[:, None, None]),
    ],
)
def test_a_title_card(card):
    assert is_title_card(card)


@pytest.mark.parametrize(
    "picture",
    [
        drawn("black", lambda d: d.text((2, 2), "$ ls -l\ntotal 12\n-rw-r--r-- 1 me me notes.txt", "white")),
        drawn(
            "white",
            lambda d: (d.rectangle((0, 0, 340, 14), "grey"), d.text((90, 80), "Dear all, the plan", "black")),
        ),
        drawn("white", lambda d: d.ellipse((110, 40, 230, 150), "red")),
        np.where(
            np.pad(np.random.default_rng(0).random((150, 280, 1)), ((20, 20), (30, 30), (0, 0))) > 0.98,
            255,
            [0, 0, 0],
        ),
        np.maximum(title_card("THE END", (128, 96)), SHOT[0]),
    ],
    ids=["terminal", "window", "object", "stars", "text over footage"],
)
def test_no_title_card(picture):
    assert not is_title_card(picture)
