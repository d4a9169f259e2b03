"""Frames from whatever a Python caller has: a path, a file object, images or an array."""

import io
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cache
from typing import IO, Any

import av
import numpy as np
from PIL import Image

from divcap.errors import UsageError
from divcap.results import BLACK
from divcap.video.decode.images import frame_of
from divcap.video.decode.pictures import FrameConverter
from divcap.video.decode.sampling import sample_frames
from divcap.video.frames import IMAGE_RATE, Frames, FrameSpec
from divcap.video.quality.blankness import is_black

Images = Image.Image | np.ndarray | Iterable[Image.Image | np.ndarray]
Source = str | os.PathLike[str] | IO[bytes] | Images

_ACCEPTED = "a path, a binary file object, PIL images or a (T, H, W, 3) uint8 array"


def load_frames(
    source: Source, spec: FrameSpec, start: float | None = None, end: float | None = None
) -> Frames:
    """`sample_frames` for a path or a file object, and `frames_from_images` for the rest."""
    if isinstance(source, str | os.PathLike) or hasattr(source, "read"):
        return sample_frames(source, spec, start, end)  # type: ignore[arg-type]
    if start is not None or end is not None:
        raise UsageError("images have no clock for start and end to refer to; slice them instead")
    return frames_from_images(source, spec)


def frames_from_images(images: Images, spec: FrameSpec) -> Frames:
    """Samples of one clip's frames, given in order and taken to run at 25 a second. Raises UsageError.

    `images` is a (T, H, W, 3) RGB uint8 array, or PIL images or (H, W, 3) arrays: one, or several.
    """
    count, read = _frames_in(images)
    read = cache(read)

    def sample(spec: FrameSpec) -> Frames:
        taken = min(spec.count, count)
        numbers = [(2 * span + 1) * count // (2 * taken) for span in range(taken)]
        convert = FrameConverter(spec)
        pixels = np.stack([convert(read(number)) for number in numbers])
        times = tuple(number / IMAGE_RATE for number in numbers)
        frames = Frames(pixels, times, 0.0, count / IMAGE_RATE)
        return replace(frames, warnings=(BLACK,), is_blank=True) if is_black(pixels) else frames

    return replace(sample(spec), companions=tuple(map(sample, spec.companions)))


def _frames_in(images: Any) -> tuple[int, Callable[[int], av.VideoFrame]]:
    """How many frames there are, and a function that gives each."""
    items: Sequence[Any]
    if isinstance(images, Image.Image):
        if getattr(images, "is_animated", False) and images.format in ("GIF", "PNG", "WEBP", "AVIF"):
            return images.n_frames, lambda number: _frame(images, number)  # type: ignore[attr-defined]
        items = [images]
    elif hasattr(images, "__array__"):
        array = _checked(images, (3, 4))
        items = [array] if array.ndim == 3 else list(array)
    elif isinstance(images, bytes | bytearray | memoryview):
        raise UsageError(f"a video must be {_ACCEPTED}; wrap bytes in io.BytesIO")
    elif isinstance(images, Iterable):
        items = [item if isinstance(item, Image.Image) else _checked(item, (3,)) for item in images]
    else:
        raise UsageError(f"a video must be {_ACCEPTED}, not {type(images).__name__}")
    if not items:
        raise UsageError("there are no images")
    return len(items), lambda number: _frame(items[number])


def _checked(given: Any, dimensions: tuple[int, ...]) -> np.ndarray:
    if isinstance(given, str | os.PathLike | io.IOBase):
        raise UsageError("a list is taken as the images of one clip; for several videos, use caption_many")
    if not hasattr(given, "__array__"):
        raise UsageError(
            f"a frame must be a PIL image or an (H, W, 3) uint8 array, not {type(given).__name__}"
        )
    try:
        array = np.asarray(given)
    except (TypeError, RuntimeError) as error:
        raise UsageError(f"the frames cannot be read as a NumPy array: {error}") from error
    if array.ndim not in dimensions or array.shape[-1] != 3 or not array.size:
        wanted = "(T, H, W, 3)" if 4 in dimensions else "(H, W, 3)"
        hint = "; move the channels last" if array.shape[-1:] != (3,) and 3 in array.shape[-4:-2] else ""
        raise UsageError(f"frames must be RGB with the shape {wanted}, not {array.shape}{hint}")
    if array.dtype != np.uint8:
        raise UsageError(f"frames must be uint8, from 0 to 255, not {array.dtype}")
    return array


def _frame(image: Image.Image | np.ndarray, number: int | None = None) -> av.VideoFrame:
    """`image` as it stands, or frame `number` of an animated one."""
    if isinstance(image, np.ndarray):
        return av.VideoFrame.from_ndarray(np.ascontiguousarray(image), "rgb24")
    if 0 in image.size:
        raise UsageError("an image has no pixels")
    try:
        if number is None:
            return frame_of(image)
        position = image.tell()
        image.seek(number)
        frame = frame_of(image)
        image.seek(position)
        return frame
    # Pillow asserts when the file of an image that was never loaded has been closed.
    except (OSError, ValueError, EOFError, AssertionError, AttributeError) as error:
        raise UsageError(f"an image is damaged, or its file is closed: {error}") from error
