"""The lengths and the sizes of clips."""

import random
from fractions import Fraction

import pytest

from divcap.video.scenes.framing import Bars, Size, frame_clip
from divcap.video.scenes.lengths import Lengths


@pytest.mark.parametrize(
    ("seconds", "filmed_at", "counts"),
    [
        (1.9, 30, []),
        (2, 30, [33]),
        (5, 30, [81]),
        (5, 16, [49]),  # Its 80 frames could give 81 only by showing one twice.
        (12.5, 60, [81, 81, 33]),
    ],
)
def test_a_shot_gives_the_longest_clips_that_fit(seconds, filmed_at, counts):
    assert Lengths().split(seconds, Fraction(16), round(seconds * filmed_at)) == counts


def test_equal_parts_fit_their_shot_and_a_trainer():
    chance = random.Random(0)
    for _ in range(500):
        seconds, longest, rate = chance.uniform(1, 60), chance.uniform(1, 12), chance.choice([16, 24, 30])
        counts = Lengths((), 1, longest).split(seconds, Fraction(rate), round(seconds * 30))
        assert len(set(counts)) == 1 and counts[0] % 4 == 1 and counts[0] <= longest * rate + 0.05
        assert 0 <= seconds * rate + 0.05 - sum(counts) < 5 * len(counts)


@pytest.mark.parametrize(
    ("picture", "size", "clip"),
    [
        ((1920, 1080), Size(), (832, 480)),
        ((1080, 1920), Size(), (480, 832)),
        ((1080, 1080), Size(), (624, 624)),
        ((1440, 1080), Size(), (720, 544)),
        ((320, 180), Size(), (320, 176)),
        ((1920, 1080), Size((720,)), (1280, 720)),
        ((1920, 1080), Size(()), (1920, 1072)),
        ((180, 320), Size(crop=True), (832, 480)),
    ],
)
def test_a_clip_has_the_bucket_of_its_own_shape(picture, size, clip):
    assert frame_clip(picture, Bars(), size, 16).size == clip


def test_no_clip_is_enlarged_or_squashed_or_shows_a_bar():
    chance = random.Random(0)
    for _ in range(2000):
        width = chance.randint(320, 4000)
        height = round(width * chance.uniform(0.4, 2.2))
        bars = Bars(*(chance.choice([0, chance.uniform(0, 0.15)]) for _ in range(4)))
        size = Size(chance.choice([(), (480,), (832, 480), (512, 512), (1280, 720)]))
        framing = frame_clip((width, height), bars, size, 16)
        assert framing.scaled[0] <= width and framing.scaled[1] <= height
        assert framing.scaled[0] / framing.scaled[1] == pytest.approx(width / height, rel=0.01)
        assert len(size.sides) < 2 or framing.size[0] * framing.size[1] <= size.sides[0] * size.sides[1]
        for axis in (0, 1):
            start, side, whole = framing.corner[axis], framing.size[axis], framing.scaled[axis]
            low, high = whole * bars[axis], whole * (1 - bars[axis + 2])
            assert side % 16 == 0 and low - 1 <= start and start + side <= min(high + 1, whole)
            assert high - low - side < max(17, 0.05 * side)
