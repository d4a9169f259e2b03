import numpy as np
import pytest

from divcap.video.quality.duplicates import TRACK_SIDE, Originals


def track(seed, background=0, steps=12):
    """A fixed camera's view, in which something small moves at random."""
    view = np.random.default_rng(background).uniform(40, 200, (1, TRACK_SIDE**2))
    return view + np.random.default_rng(seed).normal(0, 3, (steps, TRACK_SIDE**2)).cumsum(0)


@pytest.mark.parametrize(
    ("other", "original"),
    [
        (track(1), "first"),
        (0.8 * track(1) + 30, "first"),
        (track(1)[3:9], "first"),
        ((track(1)[1:] + track(1)[:-1]) / 2, "first"),
        (track(2), None),
        (track(1, background=5), None),
        (track(1, steps=30), None),
    ],
    ids=["same", "graded", "trimmed", "half a step late", "another moment", "another place", "much longer"],
)
def test_only_the_same_footage_is_a_repeat(other, original):
    originals = Originals(2)
    for name, values in [("other", track(3, background=3)), ("first", track(1))]:
        originals.add(name, values.astype(np.uint8).tobytes())
    assert originals.find(other.astype(np.uint8).tobytes()) == original
