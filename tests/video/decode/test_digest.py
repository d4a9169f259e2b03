import pytest
from clips import remux, shot, write_video

from divcap.video.decode import digest
from divcap.video.decode.digest import pictures_digest


@pytest.mark.parametrize("head_bytes", [32 << 20, 500])
@pytest.mark.parametrize(
    ("codec", "suffixes"), [("libx264", "mp4 mov mkv ts"), ("libx265", "mkv ts"), ("libvpx-vp9", "mp4 webm")]
)
def test_it_follows_the_pictures_and_not_the_file(tmp_path, monkeypatch, codec, suffixes, head_bytes):
    monkeypatch.setattr(digest, "_HEAD_BYTES", head_bytes)
    original = write_video(tmp_path / "a.mp4", [*shot(1, 40), *shot(2, 1)], codec=codec)
    twins = [remux(original, tmp_path / f"b.{suffix}", "holiday") for suffix in suffixes.split()]
    other_end = write_video(tmp_path / "c.mp4", [*shot(1, 40), *shot(3, 1)], codec=codec)
    assert {pictures_digest(str(twin)) for twin in twins} == {pictures_digest(str(original))} != {None}
    assert pictures_digest(str(other_end)) != pictures_digest(str(original))


def test_a_file_without_pictures_has_none(tmp_path):
    (tmp_path / "a.mp4").write_text("words")
    assert pictures_digest(str(tmp_path / "a.mp4")) is pictures_digest(str(tmp_path / "absent.mp4")) is None
