from functools import cache
from itertools import chain

import numpy as np
import pytest
from clips import write_video
from PIL import Image, ImageDraw, ImageFont

from divcap.video import SceneSpec, split_scenes
from divcap.video.scenes import cuts
from divcap.video.scenes.cuts import THUMBNAIL_SIZE, CutFinder

WIDTH, HEIGHT = 128, 72


@cache
def landscape(seed):
    """Colours with detail at several scales, as in a photograph."""
    chance = np.random.default_rng(seed)
    layers = (chance.integers(0, 256, (rows, 4 * rows, 3), np.uint8) for rows in (3, 8, 20))
    size = (2 * WIDTH, HEIGHT)
    return np.mean([Image.fromarray(each).resize(size, Image.BICUBIC) for each in layers], 0, np.float32)


def pan(seed, time):
    left = round(10 * time) % WIDTH
    return landscape(seed)[:, left : left + WIDTH]


def three_shots(time):
    return pan(int(time // 2), time)


def ramp(time, middle, seconds):
    return min(max((time - middle) / seconds + 0.5, 0), 1)


@cache
def slide(heading, points=3):
    page = Image.new("RGB", (3 * WIDTH, 3 * HEIGHT), "white")
    ImageDraw.Draw(page).text((20, 12), heading, "navy", ImageFont.load_default(18))
    for n in range(points):
        ImageDraw.Draw(page).text(
            (28, 56 + 24 * n), f"- {n} on {heading}", "black", ImageFont.load_default(12)
        )
    return np.asarray(page.resize((WIDTH, HEIGHT), Image.BOX))


def talk(time):
    return slide(["Garden plans for spring", "What the budget allows us", "Travel"][int(time // 2)])


def framed(picture, width, height, backdrop=0):
    canvas = np.zeros((HEIGHT, WIDTH, 3)) + backdrop
    top, left = (HEIGHT - height) // 2, (WIDTH - width) // 2
    canvas[top : top + height, left : left + width] = as_image(picture).resize((width, height), Image.BOX)
    return canvas


def as_image(picture):
    return Image.fromarray(picture.clip(0, 255).astype(np.uint8))


def cuts_in(film, seconds=6, rate=12, look=lambda picture: picture, sensitivity=1):
    """The times of the cuts in `film`, which gives the picture at each time."""
    finder = CutFinder(sensitivity)
    for time in np.arange(round(seconds * rate)) / rate:
        finder.add(np.asarray(as_image(look(film(time))).resize(THUMBNAIL_SIZE, Image.BOX)), time)
    return sorted(frame / rate for frame, _ in finder.cuts())


LOOKS = {
    "plain": lambda picture: picture,
    "dark": lambda picture: picture / 4,
    "very dark": lambda picture: picture / 8,
    "washed out": lambda picture: picture / 3 + 160,
    "letterbox": lambda picture: framed(picture, WIDTH, 40),
    "pillarbox": lambda picture: framed(picture, 40, HEIGHT),
    "window": lambda picture: framed(picture, 80, 44),
}


@pytest.mark.parametrize("look", LOOKS)
@pytest.mark.parametrize("film", [three_shots, talk])
def test_cuts_and_changes_of_slide_do_not_depend_on_exposure_or_framing(film, look):
    assert cuts_in(film, look=LOOKS[look]) == [2, 4]


def test_cuts_are_found_inside_a_still_frame():
    assert cuts_in(three_shots, look=lambda picture: framed(picture, 96, 54, pan(9, 0))) == [2, 4]


@pytest.mark.parametrize("rate", [2, 5, 24, 60])
@pytest.mark.parametrize("film", [three_shots, talk])
def test_cuts_do_not_depend_on_the_frame_rate(film, rate):
    assert cuts_in(film, rate=rate) == [2, 4]


@pytest.mark.parametrize(
    ("seconds", "rate", "look"),
    [(0.4, 10, "plain"), (0.4, 60, "plain"), (1, 25, "dark"), (1, 25, "letterbox"), (2, 25, "plain")],
)
def test_a_dissolve_is_cut_once_near_its_middle(seconds, rate, look):
    def film(time):
        share = ramp(time, 3, seconds)
        return (1 - share) * pan(1, time / 2) + share * pan(2, time / 2)

    assert cuts_in(film, rate=rate, look=LOOKS[look]) == [pytest.approx(3, abs=seconds / 3)]


@pytest.mark.parametrize("through", [0, 255])
@pytest.mark.parametrize(("second_shot", "expected"), [(2, [3]), (1, [])])
def test_a_fade_is_a_cut_if_it_leads_to_another_shot(through, second_shot, expected):
    def film(time):
        share = abs(2 * ramp(time, 3, 1) - 1)
        return share * pan(1 if time < 3 else second_shot, time / 4) + (1 - share) * through

    assert cuts_in(film) == pytest.approx(expected, abs=0.1)


@pytest.mark.parametrize("rate", [25, 60, 120])
@pytest.mark.parametrize(("light", "seconds"), [(150, 0.08), (255, 0.08), (255, 0.2), (-255, 0.08)])
def test_a_flash_is_no_cut_at_any_frame_rate(light, seconds, rate):
    assert cuts_in(lambda time: pan(1, time) + light * (1 <= time < 1 + seconds), 2, rate) == []


@pytest.mark.parametrize(
    "film",
    [
        pytest.param(lambda time: pan(1, time) * (1 if time < 3 else 0.4), id="a light goes off"),
        pytest.param(lambda time: pan(1, time) * (1 - 0.6 * ramp(time, 3, 1)), id="a light dims"),
        pytest.param(lambda time: pan(1, 12 * ramp(time, 3, 1)), id="a fast pan"),
        pytest.param(lambda time: pan(1, time // 0.5 / 2), id="repeated frames"),
        pytest.param(lambda time: slide("Travel plans", 1 + int(time // 2)), id="points appear on a slide"),
    ],
)
def test_other_changes_are_no_cuts(film):
    assert cuts_in(film) == []


@pytest.mark.parametrize(("limit", "value"), [("_STRETCH_SECONDS", 12), ("_MOST_FRAMES", 100)])
def test_a_long_video_searched_in_stretches_has_each_cut_once(monkeypatch, limit, value):
    def film(time):
        number, share = int(time // 3), ramp(time % 3, 2.7, 0.6) * (time // 3 % 2)
        return (1 - share) * pan(number, time / 3) + share * pan(number + 1, time / 3)

    whole = cuts_in(film, 32)
    monkeypatch.setattr(cuts, limit, value)
    assert cuts_in(film, 32) == whole
    assert whole == pytest.approx([3, 5.7, 9, 11.7, 15, 17.7, 21, 23.7, 27, 29.7], abs=0.2)


@pytest.mark.parametrize("times", [[0], [0, 0], [0, 0, 0, 0], [0, 0.04, 1e9, 2e9]])
def test_a_clock_that_stands_still_or_leaps_is_no_trouble(times):
    finder = CutFinder()
    for time in times:
        finder.add(np.asarray(as_image(pan(1, 0)).resize(THUMBNAIL_SIZE)), time)
    assert finder.cuts() == []


def starts(path, **settings):
    return [start for start, _ in split_scenes(path, SceneSpec(**settings))]


def test_an_encoded_dark_edit_with_a_cut_a_flash_and_a_dissolve(tmp_path):
    def film(time):
        share = ramp(time, 4, 0.4)
        return (
            (1 - share) * pan(int(time >= 2), time) / 4 + share * pan(2, time) / 4 + 150 * (1 <= time < 1.08)
        )

    path = write_video(tmp_path / "a.mp4", (np.asarray(as_image(film(n / 60))) for n in range(330)), fps=60)
    assert starts(path) == [0, 2, pytest.approx(4, abs=0.1)]


def test_a_recording_with_one_frame_for_each_slide(tmp_path):
    path = write_video(tmp_path / "a.mkv", map(talk, [0, 2, 4, 4]), times=[0, 3, 6, 9])
    assert starts(path) == [0, 3, 6]


def test_a_higher_sensitivity_finds_smaller_changes(tmp_path):
    """First a fifth of the picture changes, then half of it, then all."""
    picture, shots = pan(0, 0).astype(np.uint8), []
    for seed, width in enumerate([0, WIDTH // 5, WIDTH // 2, WIDTH]):
        picture = np.hstack([pan(seed, 0)[:, :width].astype(np.uint8), picture[:, width:]])
        shots.append([picture] * 20)
    path = write_video(tmp_path / "a.mp4", chain(*shots))
    assert [starts(path, sensitivity=x) for x in (0.6, 1, 3)] == [[0, 6], [0, 4, 6], [0, 2, 4, 6]]
