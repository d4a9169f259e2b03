"""A hash of a video's coded pictures, which stays the same when the file is retagged or remuxed."""

import hashlib
from collections import deque
from collections.abc import Iterator
from contextlib import closing

from divcap.errors import VideoError
from divcap.video.decode.container import Container
from divcap.video.decode.image_formats import pillow_format, read_head

_HEAD_BYTES = 32 << 20
_TAIL_SECONDS = 2
# More than one, since the last picture to be shown is seldom the last to be coded.
_TAIL_PACKETS = 8
_START_CODE = b"\0\0\1"


def pictures_digest(path: str) -> str | None:
    """Covers the first 32 MiB of pictures and the last few. Nothing is decoded.

    None for a file that cannot be opened, and for the image formats that only Pillow reads.
    """
    if pillow_format(read_head(path)):
        return None
    try:
        container = Container(path)
    except VideoError:
        return None
    digest = hashlib.sha256()
    size = 0
    with closing(container):
        for packet in container.packets():
            for unit in _picture_units(container, bytes(packet)):
                digest.update(unit)
                size += len(unit)
            if size >= _HEAD_BYTES:
                for last in _last_packets(container):
                    digest.update(b"".join(_picture_units(container, last)))
                break
    return digest.hexdigest()[:24] if size else None


def _last_packets(container: Container) -> list[bytes]:
    seconds = (container.file_start or 0) + (container.declared_seconds or container.file_seconds)
    if seconds <= 0 or not container.seek(int((seconds - _TAIL_SECONDS) / container.tick)):
        return []
    return [bytes(packet) for packet in deque(container.packets(), _TAIL_PACKETS)]


def _picture_units(container: Container, packet: bytes) -> list[bytes]:
    """Containers frame the units of H.264 and HEVC differently, and add headers. The slices stay the same."""
    codec = container.decoder.name
    if codec not in ("h264", "hevc"):
        return [packet]
    units = _counted(packet, container.length_bytes) if container.length_bytes else packet.split(_START_CODE)
    return [unit.rstrip(b"\0") for unit in units if any(unit) and _is_slice(codec, unit[0])]


def _counted(packet: bytes, length_bytes: int) -> Iterator[bytes]:
    """The units of a packet in which each follows its length."""
    start = length_bytes
    while start < len(packet):
        length = int.from_bytes(packet[start - length_bytes : start], "big")
        if length == 0:
            return
        yield packet[start : start + length]
        start += length + length_bytes


def _is_slice(codec: str, header: int) -> bool:
    """By the unit's type: Table 7-1 of either standard."""
    return 1 <= header & 0x1F <= 5 if codec == "h264" else header >> 1 < 32
