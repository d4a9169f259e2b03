import numpy as np
import pytest
from PIL import Image

from divcap.video import Frames
from divcap.video.quality.camera import CAMERA_FRAMES, camera_motion

WIDTH, HEIGHT = CAMERA_FRAMES.width, CAMERA_FRAMES.height
CLOCK = np.linspace(0, 1, 10)


def shot(x=0, y=0, zoom=1, roll=0, seed=0):
    """A window on a random scene. Each argument is a number, or one for each frame."""
    scene = Image.fromarray(np.random.default_rng(seed).integers(0, 255, (120, 120, 3), np.uint8))
    scene, frames = scene.resize((600, 600), Image.Resampling.BICUBIC), []
    for centre, factor in np.broadcast(CLOCK * 0 + 300 + x + 1j * (300 + y), np.exp(1j * roll) / zoom):
        origin = centre - factor * complex(WIDTH, HEIGHT) / 2
        matrix = (factor.real, -factor.imag, origin.real, factor.imag, factor.real, origin.imag)
        frames.append(
            scene.transform((WIDTH, HEIGHT), Image.Transform.AFFINE, matrix, Image.Resampling.BILINEAR)
        )
    return np.stack(frames)


def motion(pixels, times=None):
    return camera_motion(Frames(pixels, tuple(times or range(len(pixels))), 0, len(pixels)))


def overlaid(below, above, rows=slice(None), columns=slice(None)):
    below[:, rows, columns] = above[:, rows, columns]
    return below


SHAKE = np.random.default_rng(0).normal(0, 2, (2, len(CLOCK)))
MOVES = {
    "static": {},
    "pan left": {"x": -60 * CLOCK},
    "pan right": {"x": 25 * CLOCK},
    "tilt up": {"y": -25 * CLOCK},
    "tilt down": {"y": 60 * CLOCK},
    "zoom in": {"zoom": 1.3**CLOCK},
    "zoom out": {"zoom": 0.85**CLOCK},
    "handheld": {"x": SHAKE[0], "y": SHAKE[1]},
}


@pytest.mark.parametrize("name", MOVES)
def test_each_motion_is_named_past_a_subject_and_a_change_of_exposure(name):
    pixels = overlaid(
        shot(**MOVES[name]), shot(40 * CLOCK, 30 * CLOCK, seed=1), slice(35, 85), slice(50, 110)
    )
    assert motion((pixels * (1 - 0.2 * CLOCK[:, None, None, None])).astype(np.uint8)) == name


def test_black_bars_are_no_part_of_the_picture():
    assert motion(np.pad(shot(40 * CLOCK), ((0, 0), (14, 14), (30, 30), (0, 0)))) == "pan right"


@pytest.mark.parametrize(
    ("rows", "columns"),
    [(slice(25, None), slice(None)), (slice(None), slice(22, -22)), (slice(22, -22), slice(22, -22))],
    ids=["waves", "a subject from top to bottom", "a window"],
)
def test_what_moves_before_a_fixed_camera_is_no_pan(rows, columns):
    assert motion(overlaid(shot(), shot(40 * CLOCK, seed=1), rows, columns)) in ("static", None)


def test_a_subject_before_a_plain_wall_is_no_pan():
    wall = np.full_like(shot(), 200)
    assert motion(overlaid(wall, shot(40 * CLOCK), slice(20, None), slice(40, 120))) is None


def test_graphics_around_a_pan_do_not_make_it_static():
    assert motion(overlaid(shot(), shot(40 * CLOCK, seed=1), slice(-22), slice(-22))) is None


@pytest.mark.parametrize("move", ["static", "pan right", "handheld"])
def test_a_cut_gives_no_answer(move):
    assert motion(np.concatenate([shot(**MOVES[move])[:7], shot(**MOVES[move], seed=1)[7:]])) is None


@pytest.mark.parametrize(
    "move",
    [
        {"x": 200 * CLOCK},
        {"x": 40 * CLOCK, "y": 40 * CLOCK},
        {"x": 40 * np.sin(np.pi * CLOCK)},
        {"x": 30 * CLOCK, "zoom": 1.4**CLOCK},
        {"roll": 0.4 * CLOCK},
        {"x": 5 * CLOCK},
    ],
    ids=["too fast", "diagonal", "there and back", "pan with zoom", "roll", "slight drift"],
)
def test_motion_without_a_name_gives_no_answer(move):
    assert motion(shot(**move)) is None


def test_too_little_to_see_gives_no_answer():
    still = shot()
    assert motion(still[:1]) is None
    assert motion(still, [0] * len(still)) is None
    assert motion(still[:, :8]) is None
    assert motion(np.zeros_like(still)) is None
    assert motion(np.random.default_rng(0).integers(0, 255, still.shape, np.uint8)) is None
