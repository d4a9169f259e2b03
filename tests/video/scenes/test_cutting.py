from fractions import Fraction

import av
import numpy as np
import pytest
from clips import numbered, numbers_in, write_video
from footage import loud_span, pixels_of, textured, write_with_tone

from divcap.video.scenes.cutting import write_clips
from divcap.video.scenes.splitting import SplitProgress


def cut(source, *spans, rate=None, size=()):
    clips = [(*span, str(source.with_name(f"{n}.out")), {}) for n, span in enumerate(spans)]
    return list(write_clips(str(source), SplitProgress(), clips, rate, {"sides": size, "crop": True}, 2))


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi", "a.ts"])
def test_a_clip_has_exactly_its_frames(tmp_path, name):
    rate = Fraction(30000, 1001)
    source = write_video(tmp_path / name, numbered(50), fps=rate)
    spans = [(0, 7), (7, 19), (31, 50)]
    files = cut(source, *((round(float(a / rate), 6), round(float(b / rate), 6)) for a, b in spans))
    assert [numbers_in(pixels_of(file)) for file in files] == [list(range(*span)) for span in spans]
    with av.open(files[1]) as clip:
        (stream,) = clip.streams
        assert (stream.codec.name, stream.pix_fmt, stream.average_rate) == ("h264", "yuv420p", rate)


@pytest.mark.parametrize(
    ("rate", "shown"), [("20", [5, 5, 6, 6, 7, 7, 8, 8, 9, 9]), ("4", [6, 8]), ("1", [7])]
)
def test_another_rate_keeps_the_speed_and_takes_nothing_from_the_next_shot(tmp_path, rate, shown):
    (file,) = cut(write_video(tmp_path / "a.mp4", numbered(20)), (0.5, 1.0), rate=rate)
    assert numbers_in(pixels_of(file)) == shown


@pytest.mark.parametrize(
    ("size", "shape"), [((), (128, 96)), ((48,), (64, 48)), ((512,), (128, 96)), ((32, 32), (32, 32))]
)
def test_a_phone_s_clip_comes_out_upright_in_its_own_colours(tmp_path, size, shape):
    frames = textured(1, 3)
    source = write_video(tmp_path / "a.mp4", frames, prepare=lambda stream: stream.set_display_rotation(90))
    (file,) = cut(source, (0, 0.3), size=size)
    pixels = pixels_of(file)
    assert pixels.shape[1:3] == shape
    if not size:
        assert np.abs(pixels[0] - np.rot90(frames[0]).astype(int)).mean() < 3


@pytest.mark.parametrize(("picture_starts", "sound_starts"), [(0, 0), (0.5, 0), (0, 1.1)])
def test_the_sound_stays_with_its_pictures(tmp_path, picture_starts, sound_starts):
    tone = (picture_starts + 1.3, picture_starts + 1.6)
    starts = {"picture_starts": picture_starts, "sound_starts": sound_starts}
    _, file = cut(write_with_tone(tmp_path / "a.mkv", numbered(20), tone, 2.5, **starts), (0, 1), (1, 2))
    with av.open(file) as clip:
        samples = np.concatenate([frame.to_ndarray()[0] for frame in clip.decode(audio=0)])
    assert loud_span(samples, 48_000) == pytest.approx((0.3, 0.6), abs=0.01)
    assert len(samples) / 48_000 == pytest.approx(1, abs=0.03)
