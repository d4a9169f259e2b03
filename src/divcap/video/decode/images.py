"""Pictures that Pillow holds: animated WebP, AVIF and HEIF files, and a caller's own images."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from fractions import Fraction
from itertools import accumulate
from statistics import median

import av
import numpy as np
from PIL import Image, ImageOps

from divcap.errors import VideoError
from divcap.video.decode.container import Container, check_size, open_file
from divcap.video.frames import IMAGE_RATE

_PILLOW_ERRORS = (OSError, ValueError, SyntaxError, EOFError, RuntimeError, Image.DecompressionBombError)
# Browsers show a frame that asks for no more than 10 ms for 100.
_TOO_SHORT_MS = 10
_DEFAULT_MS = 100


def frame_of(image: Image.Image) -> av.VideoFrame:
    """An image of any mode as an upright frame."""
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I;16"):
        # Pillow's own conversion clips these to white.
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    mode, layout = ("RGBA", "rgba") if image.has_transparency_data else ("RGB", "rgb24")
    return av.VideoFrame.from_ndarray(np.asarray(image.convert(mode)), layout)


class ImageContainer(Container):
    """An image file read by Pillow, as a stream of keyframes. A packet holds only its frame's number."""

    def __init__(
        self, path: str | os.PathLike[str], kind: str, on_packet: Callable[[], None] | None = None
    ) -> None:
        self._kind = kind
        super().__init__(path, 1, on_packet)

    def _open(self) -> None:
        try:
            if self._kind == "HEIF":
                from pillow_heif.as_plugin import HeifImageFile

                self._image: Image.Image = HeifImageFile(os.fspath(self.path))
            else:
                self._image = Image.open(self.path, formats=[self._kind])
        except _PILLOW_ERRORS as error:
            raise VideoError(self.path, f"this {self._kind} image is damaged or unsupported") from error
        try:
            check_size(self.path, *self._image.size)
        except VideoError:
            self.close()
            raise
        # The further images of a HEIF file are a burst, not a film. Pillow opens the primary one.
        self._moves = self._kind != "HEIF" and getattr(self._image, "is_animated", False)
        self._durations = self._read_durations() if self._moves else [1000 // IMAGE_RATE]
        self.tick = 0.001
        self.frame_rate = Fraction(1000, round(median(self._durations or [_DEFAULT_MS])))
        self._colours = (2, 2)
        # Pillow does not tell whether an AVIF is HDR.
        with suppress(VideoError), open_file(self.path) as file:
            for stream in file.streams.video[:1]:
                if stream.codec_context is not None:
                    self._colours = stream.codec_context.color_trc, stream.codec_context.color_primaries

    def _read_durations(self) -> list[int]:
        """In milliseconds. Pillow learns a frame's duration only by decoding it."""
        durations = []
        try:
            for number in range(getattr(self._image, "n_frames", 1)):
                self.on_packet()
                self._image.seek(number)
                self._image.load()
                duration = round(self._image.info.get("duration", 0))
                durations.append(duration if duration > _TOO_SHORT_MS else _DEFAULT_MS)
        except _PILLOW_ERRORS:
            self.damaged = True
        return durations

    def close(self) -> None:
        self._image.close()

    def seek(self, position: int, *, in_bytes: bool = False) -> bool:
        return False

    def rewind(self) -> None:
        """`packets` always starts from the first."""

    def packets(self) -> Iterator[av.Packet]:
        for number, end in enumerate(accumulate(self._durations)):
            packet = av.Packet(number.to_bytes(4))
            packet.pts = end - self._durations[number]
            packet.duration = self._durations[number]
            packet.is_keyframe = True
            yield packet

    def decode(self, packet: av.Packet | None) -> list[av.VideoFrame]:
        self.on_packet()
        if packet is None:
            return []
        try:
            if self._moves:
                self._image.seek(int.from_bytes(bytes(packet)))
            frame = frame_of(self._image)
        except _PILLOW_ERRORS:
            self.damaged = True
            return []
        frame.pts = packet.pts
        frame.color_trc, frame.color_primaries = self._colours
        return [frame]

    def skip_unreferenced(self, skip: bool) -> None:
        """Every packet is a keyframe, so none is decoded for another's sake."""

    @contextmanager
    def watching_log(self) -> Iterator[None]:
        yield
