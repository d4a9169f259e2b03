import av
import numpy as np
import pytest
from clips import numbered, numbers_in, shot, write_video
from PIL import Image, ImageOps

from divcap.results import BLACK
from divcap.video import FrameSpec, sample_frames

SPEC = FrameSpec(2, 32, 32)
LOSSLESS = {"pix_fmt": "yuv444p", "options": {"crf": "0"}}


def distance(one, other):
    return np.abs(np.asarray(one, float) - np.asarray(other, float)).mean()


@pytest.mark.parametrize("crop", [False, True])
@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
def test_a_turned_clip_has_the_pixels_of_its_upright_twin(tmp_path, degrees, mirrored, crop):
    upright = list(shot(3, 2))
    stored = [np.rot90(frame[:, ::-1] if mirrored else frame, -degrees // 90) for frame in upright]
    turned = write_video(
        tmp_path / "turned.mp4",
        stored,
        prepare=lambda stream: stream.set_display_rotation(degrees, hflip=mirrored),
        **LOSSLESS,
    )
    twin = write_video(tmp_path / "twin.mp4", upright, **LOSSLESS)
    spec = FrameSpec(2, 32, 32, crop)
    assert np.array_equal(sample_frames(turned, spec).pixels, sample_frames(twin, spec).pixels)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_photo_follows_its_exif_orientation(tmp_path, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(next(shot(3))).save(tmp_path / "a.jpg", exif=exif, quality=95)
    expected = ImageOps.exif_transpose(Image.open(tmp_path / "a.jpg")).resize((32, 32))
    assert distance(sample_frames(tmp_path / "a.jpg", SPEC).pixels[0], expected) < 3


@pytest.mark.parametrize(
    "name", ["a.jpg", "a.png", "a.gif", "a.webp", "a.bmp", "a.tiff", "100%d.jpg", "%03d.png"]
)
def test_a_still_image_is_one_frame(tmp_path, name):
    Image.fromarray(next(numbered(1, first=1234))).save(tmp_path / name)
    frames = sample_frames(tmp_path / name, SPEC)
    assert (numbers_in(frames.pixels), frames.times, frames.warnings) == ([1234], (0,), ())


def test_scaling_is_close_to_pil_and_antialiased(tmp_path):
    noise = np.random.default_rng(0).integers(0, 256, (241, 321, 1), np.uint8).repeat(3, axis=2)
    image = Image.fromarray(noise // 2 + next(shot(1, size=(321, 241))) // 2)
    path = write_video(tmp_path / "odd.mkv", [np.asarray(image)], **LOSSLESS)
    squashed = sample_frames(path, FrameSpec(1, 64, 64)).pixels[0]
    assert distance(squashed, image.resize((64, 64), Image.BICUBIC)) < 1
    cropped = sample_frames(path, FrameSpec(1, 64, 64, crop=True)).pixels[0]
    assert distance(cropped, image.resize((85, 64), Image.BICUBIC).crop((10, 0, 74, 64))) < 1


def test_transparent_parts_are_white(tmp_path):
    rgba = np.zeros((64, 64, 4), np.uint8)
    rgba[:, :32] = (200, 0, 0, 255)
    pixels = sample_frames(write_video(tmp_path / "a.mov", [rgba], codec="png", pix_fmt="rgba"), SPEC).pixels
    assert distance(pixels[0, 16, [4, 28]], [(200, 0, 0), (255, 255, 255)]) < 1


def _pq(nits):
    power = (nits / 10_000) ** (2610 / 16384)
    return ((0.8359375 + 18.8515625 * power) / (1 + 18.6875 * power)) ** 78.84375


def _hlg(nits):
    luminance = nits @ [0.2627, 0.678, 0.0593] / 1000
    scene = nits / 1000 / luminance ** (0.2 / 1.2)
    bright = 0.17883277 * np.log(np.maximum(12 * scene - 0.28466892, 1e-9)) + 0.55991073
    return np.where(scene <= 1 / 12, np.sqrt(3 * scene), bright)


@pytest.mark.parametrize("degrees", [0, 90])
@pytest.mark.parametrize(("transfer", "encode"), [(16, _pq), (18, _hlg)])
@pytest.mark.parametrize("colour", [(190, 60, 50), (30, 30, 30), (60, 170, 90)])
def test_hdr_gives_the_colours_of_its_sdr_source(tmp_path, transfer, encode, colour, degrees):
    to_bt2020 = np.array([[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.088, 0.8956]])
    signal = encode(203 * to_bt2020 @ (np.array(colour) / 255) ** 2.4)
    rgb = av.VideoFrame.from_ndarray(np.full((64, 64, 3), signal * 65535).astype(np.uint16), "rgb48le")
    frame = rgb.reformat(format="yuv420p10le", dst_colorspace="BT2020", dst_color_range="MPEG")

    def tag(stream):
        stream.set_display_rotation(degrees)
        codec = stream.codec_context
        codec.color_trc, codec.color_primaries, codec.colorspace, codec.color_range = transfer, 9, 9, 1

    path = write_video(tmp_path / "a.mp4", [frame], pix_fmt="yuv420p10le", prepare=tag)
    assert distance(sample_frames(path, SPEC).pixels, colour) < 4


def test_black_is_flagged_but_a_night_sky_is_not(tmp_path):
    night = np.full((64, 64, 3), 4, np.uint8)
    assert sample_frames(write_video(tmp_path / "a.mp4", [night] * 5), SPEC).warnings == (BLACK,)
    night[8:14, 8:14] = 230
    assert sample_frames(write_video(tmp_path / "b.mp4", [night] * 5), SPEC).warnings == ()
