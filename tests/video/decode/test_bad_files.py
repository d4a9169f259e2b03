import os
import socket

import pytest
from clips import numbered, numbers_in, shot, write_audio, write_mangled, write_video

from divcap.errors import VideoError
from divcap.video import FrameSpec, sample_frames
from divcap.video.decode import container
from divcap.video.frames import DAMAGED
from divcap.video.scenes.splitting import sample_scenes

SPEC = FrameSpec(8, 32, 32)
FORMATS = [
    ("a.mp4", {"container_options": {"movflags": "faststart"}}),
    ("a.mkv", {}),
    ("a.webm", {"codec": "libvpx-vp9"}),
    ("a.avi", {"codec": "mpeg4"}),
]


def cause(path):
    with pytest.raises(VideoError) as caught:
        sample_frames(path, SPEC)
    assert str(path) in str(caught.value)
    return caught.value.cause


@pytest.mark.parametrize(("name", "settings"), FORMATS)
def test_a_file_cut_short_is_sampled_across_what_is_left(tmp_path, name, settings):
    path = write_video(tmp_path / name, numbered(400), **settings)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 6 // 10])
    frames = sample_frames(path, SPEC)
    assert frames.warnings == (DAMAGED,)
    assert 8 < frames.end < 32
    assert numbers_in(frames.pixels) == pytest.approx(
        [frames.end * 10 * (n + 0.5) / 8 for n in range(8)], abs=9
    )


@pytest.mark.parametrize("filler", [b"\0", b"\xa7"])
@pytest.mark.parametrize(("name", "settings"), [*FORMATS, ("a.ts", {})])
def test_damage_in_the_middle_is_passed_and_reported(tmp_path, name, settings, filler):
    path = write_video(tmp_path / name, numbered(400), **settings)
    data = bytearray(path.read_bytes())
    start, length = len(data) // 2, len(data) // 10
    data[start : start + length] = filler * length
    path.write_bytes(data)
    frames = sample_frames(path, SPEC)
    numbers = numbers_in(frames.pixels)
    assert (frames.warnings, len(numbers)) == ((DAMAGED,), 8)
    assert numbers[0] < 50 and numbers[-1] > 350


def test_files_without_video_name_their_cause(tmp_path):
    (tmp_path / "empty.mp4").touch()
    (tmp_path / "text.mp4").write_text("Dear diary,\n" * 50)
    (tmp_path / "text.jpg").write_text("Dear diary,\n" * 50)
    unfinished = write_video(tmp_path / "unfinished.mp4", shot(0))
    unfinished.write_bytes(unfinished.read_bytes().partition(b"moov")[0])
    assert cause(tmp_path / "empty.mp4") == "the file is empty"
    assert cause(tmp_path / "text.mp4").startswith("not a video")
    assert cause(tmp_path / "text.jpg") == "no frame can be decoded"
    assert cause(tmp_path / "absent.mp4") == "no such file"
    if hasattr(os, "mkfifo"):
        os.mkfifo(tmp_path / "pipe.mp4")
        assert cause(tmp_path / "pipe.mp4") == "not a regular file"
    assert "index is missing" in cause(unfinished)
    assert cause(write_audio(tmp_path / "sound.mp4")) == "no video stream, only audio"
    assert cause(write_audio(tmp_path / "song.mp3", cover=True)) == "no video stream, only audio"


@pytest.mark.parametrize("name", ["list.mp4", "list.m3u8"])
def test_playlists_open_no_other_file_and_no_url(tmp_path, name):
    write_video(tmp_path / "other.ts", shot(0))
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}/other.ts"
        playlist = "#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:1.2,\n{}\n#EXT-X-ENDLIST\n"
        for text in (
            "ffconcat version 1.0\nfile other.ts\n",
            playlist.format("other.ts"),
            playlist.format(url),
        ):
            (tmp_path / name).write_text(text)
            assert cause(tmp_path / name).startswith("a playlist")
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_a_picture_over_the_limit_is_refused(tmp_path):
    path = write_video(tmp_path / "a.avi", shot(0), codec="rawvideo")
    size, huge = (b"".join(n.to_bytes(4, "little") for n in pair) for pair in [(64, 48), (15000, 15000)])
    path.write_bytes(path.read_bytes().replace(size, huge))
    assert f"over the limit of {container.MAX_PIXELS:,} pixels" in cause(path)


def test_mangled_files_give_frames_or_a_video_error(tmp_path):
    outcomes = set()
    for path in write_mangled(tmp_path, 150, seed=0):
        for read in (lambda p: [sample_frames(p, SPEC)], lambda p: list(sample_scenes(p, SPEC))):
            try:
                parts = read(path)
            except VideoError:
                outcomes.add("error")
            else:
                assert all(
                    len(part.times) == len(part.pixels) > 0 and part.start < part.end for part in parts
                )
                outcomes.add(parts[0].warnings)
    assert outcomes >= {"error", (), (DAMAGED,)}
