"""Generated footage with detail in its pictures and a tone in its sound."""

import av
import numpy as np
from clips import write_video
from PIL import Image, ImageDraw, ImageFilter, ImageFont

SIZE = (128, 96)


def textured(seed, count=15, blur=0):
    """RGB frames of a pan over tiles whose colours depend on `seed`."""
    chance = np.random.default_rng(seed)
    tiles = np.clip(chance.integers(40, 216, 3) + chance.integers(-70, 70, (6, 20, 1)), 0, 255)
    wide = Image.fromarray(tiles.astype(np.uint8)).resize((320, 96), Image.Resampling.NEAREST)
    wide = np.asarray(wide.filter(ImageFilter.GaussianBlur(blur)))
    return [wide[:, number : number + SIZE[0]] for number in range(count)]


def bars(count=15):
    colours = [[1, 1, 1], [1, 1, 0], [0, 1, 1], [0, 1, 0], [1, 0, 1], [1, 0, 0], [0, 0, 1], [0, 0, 0]]
    return [np.repeat(191 * np.array([colours] * SIZE[1], np.uint8), SIZE[0] // 8, axis=1)] * count


def title_card(text, size=(340, 190), paper="black", ink="white"):
    card = Image.new("RGB", size, paper)
    font = ImageFont.load_default(size[1] // 6)
    ImageDraw.Draw(card).text((size[0] / 2, size[1] / 2), text, ink, font, anchor="mm", align="center")
    return np.asarray(card)


def interlaced(frames, order="tff"):
    """Half as many frames, each with its even lines from one of these and its odd lines from the other."""
    woven = []
    for first, second in zip(frames[::2], frames[1::2], strict=False):
        top, bottom = (first, second) if order == "tff" else (second, first)
        woven.append(np.where(np.arange(len(top))[:, None, None] % 2, bottom, top))
    return woven


def write_with_tone(path, frames, tone, seconds, *, picture_starts=0.0, sound_starts=0.0):
    """A video of 10 frames a second. `tone` is when it sounds, on the file's clock."""
    frames, rate = list(frames), 16_000
    times = [picture_starts + number / 10 for number in range(len(frames))]
    mute = write_video(path.with_name(f".{path.name}"), frames, times=times, container="matroska")
    with av.open(str(mute)) as pictures, av.open(str(path), "w") as file:
        video = file.add_stream_from_template(pictures.streams.video[0])
        sound = file.add_stream("pcm_s16le", rate, layout="mono")
        for packet in pictures.demux():
            if packet.size:
                packet.stream = video
                file.mux(packet)
        clock = sound_starts + np.arange(round(seconds * rate)) / rate
        wave = 16_000 * np.sin(2 * np.pi * 440 * clock) * ((clock >= tone[0]) & (clock < tone[1]))
        for first in range(0, len(wave), 800):
            block = av.AudioFrame.from_ndarray(
                wave[None, first : first + 800].astype(np.int16), "s16", "mono"
            )
            block.sample_rate, block.pts = rate, round(sound_starts * rate) + first
            file.mux(sound.encode(block))
    mute.unlink()
    return path


def loud_span(samples, rate):
    loud = np.flatnonzero(np.abs(samples) > 0.1)
    return loud[0] / rate, loud[-1] / rate


def pixels_of(path):
    with av.open(str(path)) as file:
        return np.stack([frame.to_ndarray(format="rgb24") for frame in file.decode(video=0)])
