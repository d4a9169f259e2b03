"""From a decoded frame to upright, standard-range RGB of the size an encoder wants."""

import math

import av
import av.filter
import numpy as np
from av.video.reformatter import Interpolation
from numpy.typing import NDArray

from divcap.video.decode.colour import RgbScaler, known_matrix
from divcap.video.frames import FrameSpec

_SCALING = Interpolation.BICUBIC | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT
_MOST_CROPPED = 16


class FrameConverter:
    """Converts the frames of one video."""

    def __init__(self, spec: FrameSpec, pixel_aspect: float = 1.0) -> None:
        self._spec = spec
        self._pixel_aspect = pixel_aspect
        self._rgb = RgbScaler(_SCALING)
        self._rotation: list[tuple[str, str | None]] | None = None

    def __call__(self, frame: av.VideoFrame) -> NDArray[np.uint8]:
        """(height, width, 3) RGB."""
        if self._rotation is None:
            self._rotation = _rotation_filters(frame)
        aspect = frame.width * self._pixel_aspect / frame.height
        if self._rotation:
            aspect = 1 / aspect if self._rotation[0][0] == "transpose" else aspect
            # Turning before scaling gives exactly the pixels of the same video stored upright.
            frame = _filtered(frame, self._rotation)
        if self._spec.keep_shape:
            # The first frame settles it, as the size may change in mid-stream.
            self._spec = _shaped(self._spec, aspect)
        spec = self._spec
        width = spec.width
        height = spec.height
        if spec.crop:
            width = min(max(width, int(spec.height * aspect)), _MOST_CROPPED * width)
            height = min(max(height, int(spec.width / aspect)), _MOST_CROPPED * height)
        top = (height - spec.height) // 2
        left = (width - spec.width) // 2
        return self._rgb(frame, width, height)[top : top + spec.height, left : left + spec.width].copy()


def _shaped(spec: FrameSpec, aspect: float) -> FrameSpec:
    area = spec.width * spec.height
    aspect = min(max(aspect, 1 / _MOST_CROPPED), _MOST_CROPPED)
    width, height = (max(round(math.sqrt(area * ratio)), 1) for ratio in (aspect, 1 / aspect))
    return FrameSpec(spec.count, width, height)


def _rotation_filters(frame: av.VideoFrame) -> list[tuple[str, str | None]]:
    """The FFmpeg filters that apply the frame's display matrix, to the nearest quarter turn."""
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return []
    # A stored pixel (x, y) is shown at (a x + c y, b x + d y).
    a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
    turns: list[tuple[str, str | None]] = []
    if abs(b) > abs(a):
        turns.append(("transpose", "cclock_flip"))
        a = c
        d = b
    if a < 0:
        turns.append(("hflip", None))
    if d < 0:
        turns.append(("vflip", None))
    return turns


def buffer_source(graph: av.filter.Graph, frame: av.VideoFrame) -> av.filter.context.FilterContext:
    """The input of a filter graph that takes frames like this one."""
    return graph.add(
        "buffer",
        f"video_size={frame.width}x{frame.height}:pix_fmt={frame.format.name}:time_base=1/1"
        f":pixel_aspect=1/1:colorspace={int(frame.colorspace)}:range={int(frame.color_range)}",
    )


def upright_size(frame: av.VideoFrame, pixel_aspect: float) -> tuple[int, int]:
    """Width and height as a player shows the frame, in square pixels."""
    width = max(round(frame.width * pixel_aspect), 1)
    height = frame.height
    is_turned = any(name == "transpose" for name, _ in _rotation_filters(frame))
    return (height, width) if is_turned else (width, height)


def _filtered(frame: av.VideoFrame, filters: list[tuple[str, str | None]]) -> av.VideoFrame:
    graph = av.filter.Graph()
    with known_matrix(frame):
        source = buffer_source(graph, frame)
        steps = [graph.add(*step) for step in filters]
        graph.link_nodes(source, *steps, graph.add("buffersink")).configure()
        graph.vpush(frame)
        turned = graph.vpull()
    turned.colorspace = frame.colorspace
    return turned
