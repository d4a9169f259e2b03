"""A picture of a caption's attention: a tile for each word."""

import math
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from divcap.inference.set_model.attention import AttendedFrame, WordAttention
from divcap.video import Frames

_COLUMNS = 4
# In pixels: around a tile, and the heights of its title and its bars.
_MARGIN = 8
_TITLE = 26
_BARS = 30
_MOST_BOXES = 3
_STRONG = (255, 200, 0)
_WEAK = (0, 200, 255)
_PLAIN = (170, 170, 170)


def draw_attention(words: Sequence[WordAttention], frames: Frames) -> Image.Image:
    """Each word above its heaviest frame, with boxes on that frame's heaviest objects.

    A box's label gives its share of the frame's weight. The bars below are the weights of all the frames.
    """
    tiles = [_tile(word, frames) for word in words]
    width = tiles[0].width + _MARGIN
    height = tiles[0].height + _MARGIN
    columns = min(_COLUMNS, len(tiles))
    rows = math.ceil(len(tiles) / _COLUMNS)
    sheet = Image.new("RGB", (columns * width + _MARGIN, rows * height + _MARGIN), "white")
    for index, tile in enumerate(tiles):
        sheet.paste(tile, (_MARGIN + index % columns * width, _MARGIN + index // columns * height))
    return sheet


def _tile(word: WordAttention, frames: Frames) -> Image.Image:
    best = max(word.frames, key=lambda frame: frame.weight)
    picture = Image.fromarray(frames.pixels[np.abs(np.array(frames.times) - best.time).argmin()])
    _draw_boxes(picture, best)
    tile = Image.new("RGB", (picture.width, _TITLE + picture.height + _BARS), "white")
    tile.paste(picture, (0, _TITLE))
    pen = ImageDraw.Draw(tile)
    pen.text((0, 2), word.word, "black", ImageFont.load_default(18))
    pen.text(
        (tile.width, 7), f"{best.time:.1f} s, {best.weight:.0%}", "gray", ImageFont.load_default(13), "ra"
    )
    step = tile.width / len(word.frames)
    for index, frame in enumerate(word.frames):
        top = tile.height - 1 - (_BARS - 5) * frame.weight / best.weight
        bar = (index * step, top, (index + 0.9) * step, tile.height)
        pen.rectangle(bar, _STRONG if frame is best else _PLAIN)
    return tile


def _draw_boxes(picture: Image.Image, frame: AttendedFrame) -> None:
    pen = ImageDraw.Draw(picture)
    font = ImageFont.load_default(12)
    # The heaviest is drawn last, on top.
    for rank, found in reversed(list(enumerate(frame.objects[:_MOST_BOXES]))):
        if not found.weight:
            continue
        share = found.weight / frame.weight
        colour = _WEAK if rank else _STRONG
        edges = [edge * (side - 1) for edge, side in zip(found.box, picture.size * 2, strict=True)]
        pen.rectangle(edges, outline=colour, width=1 + round(3 * share))
        # Boxes often share a corner, so each rank has a line of its own.
        corner = (edges[0] + 2, edges[1] + 14 * rank)
        label = f"{found.label} {share:.0%}"
        pen.rectangle(pen.textbbox(corner, label, font), colour)
        pen.text(corner, label, "black", font)
