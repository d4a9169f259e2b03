import numpy as np
import pytest
from footage import textured

from divcap.video.frames import resized
from divcap.video.scenes.clean_spans import CleanSpanFinder
from divcap.video.scenes.cuts import THUMBNAIL_SIZE

RATE = 20
ONE, OTHER = (resized(np.array(textured(seed, 80)), *THUMBNAIL_SIZE) for seed in (1, 2))


def blend(first, last):
    shares = np.linspace(0, 1, len(first) + 2)[1:-1, None, None, None]
    return (1 - shares) * first + shares * last


def spans_of(*parts):
    """In frames."""
    frames, finder = np.concatenate(parts).astype(np.uint8), CleanSpanFinder()
    times = np.arange(len(frames)) / RATE
    for frame, time in zip(frames, times, strict=True):
        finder.add(frame, time)
    return [(round(a * RATE), round(b * RATE)) for a, b in finder.spans(times, len(frames) / RATE)]


def test_a_hard_cut_costs_no_frame():
    assert spans_of(ONE, OTHER) == [(0, 80), (80, 160)]


@pytest.mark.parametrize(
    "between",
    [
        blend(ONE[60:], OTHER[:20]),
        np.concatenate([blend(ONE[60:70], 0), blend(0 * OTHER[10:20], OTHER[10:20])]),
        np.concatenate([blend(ONE[60:70], 255), blend(255 + 0 * OTHER[10:20], OTHER[10:20])]),
    ],
    ids=["dissolve", "through black", "through white"],
)
def test_no_frame_of_a_gradual_transition_is_left(between):
    (start, before), (after, end) = spans_of(ONE[:60], between, OTHER[20:])
    assert (start, end) == (0, 140) and 45 <= before <= 60 and 80 <= after <= 95


def test_four_frames_of_another_shot_are_left_out():
    (_, before), (after, _) = spans_of(ONE[:40], OTHER[:4], ONE[44:])
    assert 30 <= before <= 40 and 44 <= after <= 54


def test_fades_at_the_ends_of_a_video_are_trimmed():
    gain = np.minimum(np.minimum(np.arange(80), np.arange(80)[::-1]) / 20 + 0.2, 1)
    ((start, end),) = spans_of(ONE * gain[:, None, None, None])
    assert gain[start] > 0.9 and gain[end - 1] > 0.9 and end - start > 40
