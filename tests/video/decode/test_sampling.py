import io

import av
import numpy as np
import pytest
from clips import numbered, numbers_in, repeat_video, shot, write_video
from hypothesis import given, settings
from hypothesis import strategies as st

from divcap.errors import UsageError, VideoError
from divcap.video import FrameSpec, find_videos, sample_frames
from divcap.video.decode import sampling
from divcap.video.decode.container import Container

SPEC = FrameSpec(8, 32, 32)
CENTRES_OF_80 = [5, 15, 25, 35, 45, 55, 65, 75]


class Pipe(io.RawIOBase):
    """A sink that cannot seek, so that a muxer cannot go back to write the length."""

    def __init__(self):
        self.data = bytearray()

    def writable(self):
        return True

    def write(self, data):
        self.data += data
        return len(data)


@pytest.fixture
def decoded_packets(monkeypatch):
    sizes, decode = [], Container.decode
    monkeypatch.setattr(Container, "decode", lambda self, packet: sizes.append(1) or decode(self, packet))
    return sizes


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("h264.mp4", {}),
        ("open-gop.mp4", {"gop": 8, "options": {"x264-params": "open-gop=1:bframes=3:b-adapt=0"}}),
        ("fragments.mp4", {"container_options": {"movflags": "frag_keyframe+empty_moov"}}),
        ("hevc.mov", {"codec": "libx265", "gop": 8}),
        ("vp9.webm", {"codec": "libvpx-vp9"}),
        ("av1.mkv", {"codec": "libsvtav1"}),
        ("ten-bit.mkv", {"pix_fmt": "yuv420p10le"}),
        ("grey.mkv", {"codec": "ffv1", "pix_fmt": "gray"}),
        ("interlaced.mp4", {"options": {"flags": "+ildct+ilme"}}),
        ("mpeg4.avi", {"codec": "mpeg4"}),
        ("divx3.avi", {"codec": "msmpeg4"}),
        ("mjpeg.avi", {"codec": "mjpeg", "pix_fmt": "yuvj420p"}),
        ("old.wmv", {"codec": "wmv2"}),
        ("old.flv", {"codec": "flv"}),
        ("dvd.mpg", {"codec": "mpeg2video"}),
        ("broadcast.ts", {}),
        ("raw.h264", {"options": {"bf": "0"}}),
        ("animated.gif", {"codec": "gif", "pix_fmt": "rgb8"}),
    ],
)
def test_samples_are_the_centres_of_equal_spans(tmp_path, monkeypatch, name, settings, threads):
    monkeypatch.setattr(sampling, "thread_counts", lambda: [threads])
    frames = sample_frames(write_video(tmp_path / name, numbered(80), fps=25, **settings), SPEC)
    assert numbers_in(frames.pixels) == CENTRES_OF_80
    assert frames.times == pytest.approx([number / 25 for number in CENTRES_OF_80])
    assert (frames.start, frames.end, frames.warnings) == (0, pytest.approx(3.2), ())
    assert (frames.pixels.shape, frames.pixels.dtype) == ((8, 32, 32, 3), np.uint8)


@pytest.mark.parametrize(
    ("name", "settings"),
    [("a.avi", {}), ("a.h264", {}), ("b.avi", {"codec": "mpeg4", "options": {"bf": "2"}})],
)
def test_b_frames_without_display_stamps_are_sampled_in_order(tmp_path, name, settings):
    frames = sample_frames(write_video(tmp_path / name, numbered(80), **settings), SPEC)
    assert numbers_in(frames.pixels) == pytest.approx(CENTRES_OF_80, abs=3)
    assert frames.warnings == ()
    few = sample_frames(write_video(tmp_path / name, numbered(7), **settings), SPEC)
    assert numbers_in(few.pixels) == list(range(7))


@settings(max_examples=25, deadline=None, derandomize=True, database=None)
@given(length=st.integers(1, 150), count=st.integers(1, 12), gop=st.integers(1, 60))
def test_each_sample_is_near_its_centre_and_its_time_is_true(tmp_path_factory, length, count, gop):
    path = write_video(tmp_path_factory.mktemp("v") / "a.mp4", numbered(length), gop=gop)
    frames = sample_frames(path, FrameSpec(count, 32, 32))
    numbers = numbers_in(frames.pixels)
    assert frames.times == pytest.approx([number / 10 for number in numbers])
    if length <= count:
        assert numbers == list(range(length))
    else:
        span = length / count
        assert numbers == pytest.approx(span * (np.arange(count) + 0.5), abs=max(span / 4, 1) + 1e-6)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts"])
def test_variable_rate_and_a_late_start_are_sampled_by_time(tmp_path, name):
    times = 100 + np.concatenate([np.arange(100) * 0.02, 2 + np.arange(24) * 0.25, [7.99]])
    frames = sample_frames(write_video(tmp_path / name, numbered(125), times=times, fps=50), SPEC)
    assert frames.times == pytest.approx(np.arange(8) + 0.5, abs=0.25)
    assert frames.times == pytest.approx(times[numbers_in(frames.pixels)] - 100, abs=1e-3)
    assert frames.warnings == ()


def test_webm_from_a_pipe_has_no_duration(tmp_path):
    pipe = write_video(Pipe(), numbered(80), codec="libvpx-vp9", container="webm")
    (path := tmp_path / "a.webm").write_bytes(pipe.data)
    with av.open(str(path)) as file:
        assert file.duration is None
    frames = sample_frames(path, SPEC)
    assert (numbers_in(frames.pixels), frames.warnings) == (CENTRES_OF_80, ())


@pytest.mark.parametrize("claimed_seconds", [1.0, 500.0])
def test_a_wrong_duration_in_the_header_is_ignored(tmp_path, claimed_seconds):
    path = write_video(tmp_path / "a.mkv", numbered(80))
    true, wrong = (np.array(seconds * 1000, ">f8").tobytes() for seconds in (8.0, claimed_seconds))
    assert true in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(true, wrong))
    frames = sample_frames(path, SPEC)
    assert (numbers_in(frames.pixels), frames.end) == (CENTRES_OF_80, 8)


def test_a_stream_copied_cut_skips_the_frames_before_its_start(tmp_path):
    hidden_lead_in = write_video(tmp_path / "a.mp4", numbered(87), times=(np.arange(87) - 7) / 10)
    frames = sample_frames(hidden_lead_in, SPEC)
    assert (numbers_in(frames.pixels), frames.warnings) == ([n + 7 for n in CENTRES_OF_80], ())


def test_a_stream_that_starts_between_keyframes(tmp_path):
    path = write_video(tmp_path / "a.ts", numbered(92))
    with av.open(str(path)) as file:
        fifth = [packet.pos for packet in file.demux()][5]
    path.write_bytes(path.read_bytes()[fifth:])
    assert numbers_in(sample_frames(path, SPEC).pixels) == [n + 12 for n in CENTRES_OF_80]


@pytest.mark.parametrize("half", [40, 2000])
def test_recordings_joined_end_to_end_with_a_new_size_and_clock(tmp_path, half):
    one = write_video(tmp_path / "1.ts", numbered(half))
    two = write_video(tmp_path / "2.ts", numbered(half, (96, 48), first=half))
    (path := tmp_path / "joined.ts").write_bytes(one.read_bytes() + two.read_bytes())
    frames = sample_frames(path, SPEC)
    assert numbers_in(frames.pixels) == [n * half // 40 for n in CENTRES_OF_80]
    assert frames.end == pytest.approx(half / 5)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts", "a.avi", "a.flv", "a.h264"])
def test_a_long_video_is_sampled_without_decoding_it(tmp_path, name, decoded_packets):
    path = write_video(tmp_path / name, numbered(2400), gop=50, options={"preset": "ultrafast"})
    frames = sample_frames(path, SPEC)
    assert numbers_in(frames.pixels) == pytest.approx([n * 30 for n in CENTRES_OF_80], abs=50)
    assert frames.times == pytest.approx([n / 10 for n in numbers_in(frames.pixels)])
    assert (frames.end, frames.warnings) == (pytest.approx(240), ())
    assert len(decoded_packets) < 120
    part = sample_frames(path, FrameSpec(4, 32, 32), 100, 100.8)
    assert (numbers_in(part.pixels), part.start, part.end) == ([1001, 1003, 1005, 1007], 100, 100.8)


def test_two_hours_are_not_even_read(tmp_path):
    minute = write_video(tmp_path / "minute.mp4", numbered(600), gop=50)
    packets = []
    with sampling.open_video(
        repeat_video(minute, tmp_path / "long.mp4", 120), 1, lambda: packets.append(1)
    ) as video:
        frames = video.sample(SPEC, 0, np.inf)
    assert frames.times == pytest.approx(900 * (np.arange(8) + 0.5), abs=5)
    assert len(packets) < 1000


def test_a_part_of_a_video(tmp_path):
    path = write_video(tmp_path / "a.mp4", numbered(80))
    assert numbers_in(sample_frames(path, FrameSpec(2, 32, 32), 2, 4).pixels) == [25, 35]
    assert numbers_in(sample_frames(path, SPEC, 7.7, 99).pixels) == [77, 78, 79]
    assert numbers_in(sample_frames(path, SPEC, 1.02, 1.04).pixels) == [10]
    with pytest.raises(VideoError, match="ends before 9 s"):
        sample_frames(path, SPEC, 9)
    with pytest.raises(UsageError):
        sample_frames(path, SPEC, 3, 2)


def test_4k(tmp_path):
    path = write_video(tmp_path / "a.mp4", numbered(3, (3840, 2160)), options={"preset": "ultrafast"})
    assert numbers_in(sample_frames(path, SPEC).pixels) == [0, 1, 2]


def test_a_title_in_a_legacy_encoding(tmp_path):
    def entitle(stream):
        stream.container.metadata["title"] = stream.metadata["title"] = "TITLE!"

    path = write_video(tmp_path / "a.avi", shot(0), codec="mpeg4", prepare=entitle)
    assert b"TITLE!" in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(b"TITLE!", "Привет".encode("cp1251")))
    assert len(sample_frames(path, SPEC).times) == 8


def test_real_clips_match_a_full_decode(real_data):
    for path in find_videos(real_data / "clips")[::12] + find_videos(
        real_data / "msrvtt-stills/videos/video10?.mp4"
    ):
        frames = sample_frames(path, SPEC)
        with sampling.open_video(path) as video:
            convert = video.converter(SPEC)
        with av.open(str(path), metadata_errors="replace") as file:
            every = [convert(frame).tobytes() for frame in file.decode(video=0)]
        assert frames.warnings == ()
        assert len(frames.times) == min(len(every), 8)
        assert all(picture.tobytes() in every for picture in frames.pixels)
