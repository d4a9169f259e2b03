"""Safetensors files that hold their own checksum, for caches whose damage would give wrong results.

Save with `metadata=UNSEALED` and then `seal` the file. The checksum is a CRC-32 of all its other bytes.
"""

import zlib
from pathlib import Path
from typing import BinaryIO

_LABEL = b'"crc32":"'
_DIGITS = 8
UNSEALED = {"crc32": "0" * _DIGITS}
_HEAD_BYTES = 256
_BLOCK_BYTES = 1 << 20


def seal(path: Path) -> None:
    with path.open("rb+") as file:
        place = _place(file)
        checksum = _checksum(file, place)
        file.seek(place)
        file.write(checksum)


def is_intact(path: Path) -> bool:
    """False too for a file that is absent, or was never sealed."""
    try:
        with path.open("rb") as file:
            place = _place(file)
            file.seek(place)
            return file.read(_DIGITS) == _checksum(file, place)
    except (OSError, ValueError):
        return False


def _place(file: BinaryIO) -> int:
    """Of the checksum's digits. A safetensors header begins with its metadata."""
    return file.read(_HEAD_BYTES).index(_LABEL) + len(_LABEL)


def _checksum(file: BinaryIO, place: int) -> bytes:
    file.seek(0)
    value = zlib.crc32(file.read(place))
    file.seek(place + _DIGITS)
    while block := file.read(_BLOCK_BYTES):
        value = zlib.crc32(block, value)
    return f"{value:0{_DIGITS}x}".encode()
