from itertools import chain, pairwise

import numpy as np
import pytest
from clips import numbered, numbers_in, shot, write_video
from hypothesis import given, settings
from hypothesis import strategies as st

from divcap.errors import UsageError
from divcap.video import FrameSpec, SceneSpec, sample_frames, split_scenes
from divcap.video.scenes.cuts import choose_scenes
from divcap.video.scenes.splitting import sample_scenes

SPEC = FrameSpec(4, 32, 32)


@pytest.mark.parametrize("name", ["a.mp4", "a.avi", "a.ts", "a.h264"])
def test_joined_shots_come_back_to_the_frame(tmp_path, name):
    path = write_video(tmp_path / name, chain(shot(1, 20), shot(2, 33), shot(3, 7), shot(4, 40)))
    assert np.allclose(split_scenes(path), [(0, 2), (2, 5.3), (5.3, 6), (6, 10)])


def test_a_flash_a_jerk_and_a_fade_are_not_cuts(tmp_path):
    blocks = np.random.default_rng(0).integers(0, 256, (12, 20, 3), np.uint8).repeat(4, 0).repeat(4, 1)
    frames = [blocks[:, :64]] * 30 + [blocks[:, 4:68]] * 30
    frames[10:12] = [np.full_like(frames[0], 255)] * 2
    frames += [(frames[-1] * light).astype(np.uint8) for light in np.linspace(1, 0, 12)]
    assert split_scenes(write_video(tmp_path / "a.mp4", frames)) == [(0, pytest.approx(7.2))]


def test_each_scene_is_sampled_like_that_part_of_the_video(tmp_path):
    path = write_video(tmp_path / "a.mp4", chain.from_iterable(shot(seed, 16) for seed in range(14)))
    parts = list(sample_scenes(path, SPEC))
    assert [part.start for part in parts] == pytest.approx(1.6 * np.arange(14))
    for part in parts:
        alone = sample_frames(path, SPEC, part.start, part.end)
        assert part.times == alone.times
        assert np.array_equal(part.pixels, alone.pixels)


def test_a_frame_held_across_scenes_serves_each(tmp_path):
    times = [0, 0.1, 0.2, 9.7, 9.8, 9.9]
    path = write_video(tmp_path / "a.mkv", numbered(6, first=2), times=times)
    parts = list(sample_scenes(path, SPEC, SceneSpec(1, 2)))
    assert [numbers_in(part.pixels) for part in parts] == [[2, 3, 4], [4], [4], [4], [5, 6, 7]]


@settings(max_examples=100, deadline=None, derandomize=True, database=None)
@given(st.lists(st.tuples(st.floats(0, 100), st.floats(0, 99))), st.floats(0.2, 10), st.floats(2, 10))
def test_scenes_cover_the_video_within_their_limits(cuts, shortest, ratio):
    scenes = choose_scenes(cuts, np.arange(2500) / 25, 100, SceneSpec(shortest, shortest * ratio))
    assert (scenes[0][0], scenes[-1][1]) == (0, 100)
    assert all(one[1] == other[0] for one, other in pairwise(scenes))
    assert all(shortest - 1e-3 <= end - start <= shortest * ratio + 1e-3 for start, end in scenes)


def test_the_stronger_of_two_close_cuts_stays():
    assert choose_scenes([(4, 20), (4.5, 60)], np.arange(100) / 10, 10, SceneSpec(1, 30)) == [
        (0, 4.5),
        (4.5, 10),
    ]


@pytest.mark.parametrize("limits", [(0, 5), (3, 5), (1, float("inf")), (float("nan"), 5)])
def test_impossible_limits_are_refused(limits):
    with pytest.raises(UsageError):
        SceneSpec(*limits)
