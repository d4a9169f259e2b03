"""Telling from a file's first bytes whether it is an image that moves, or one that FFmpeg misreads."""

import os
from pathlib import Path

# An APNG announces itself before its first picture, after any colour profile.
_HEAD_BYTES = 4096


def read_head(path: str | os.PathLike[str]) -> bytes:
    """The start of a file, or nothing if it is unreadable or no regular file: a pipe would block."""
    try:
        if not Path(path).is_file():
            return b""
        with Path(path).open("rb") as file:
            return file.read(_HEAD_BYTES)
    except (OSError, ValueError):
        return b""


def is_animated(head: bytes) -> bool:
    if head.startswith(b"\x89PNG"):
        return b"acTL" in head.partition(b"IDAT")[0]
    return _is_animated_webp(head) or bool(_brands(head) & {b"avis", b"msf1"})


def pillow_format(head: bytes) -> str | None:
    """Pillow's name for the format, if Pillow is to read it.

    FFmpeg decodes no animated WebP, and offers the tiles, thumbnails and transparency of HEIF and AVIF as
    unrelated streams. It does read HEIF sequences, which Pillow does not.
    """
    brands = _brands(head)
    if brands & {b"avif", b"avis"}:
        return "AVIF"
    if brands & {b"heic", b"heix", b"mif1", b"mif2"} and b"msf1" not in brands:
        return "HEIF"
    return "WEBP" if _is_animated_webp(head) else None


def _is_animated_webp(head: bytes) -> bool:
    return head[:4] + head[8:16] == b"RIFFWEBPVP8X" and int.from_bytes(head[20:21]) & 2 != 0


def _brands(head: bytes) -> set[bytes]:
    """The kinds that an ISO media file (MP4, HEIF, AVIF) claims to be."""
    size = min(int.from_bytes(head[:4]), len(head)) if head[4:8] == b"ftyp" else 0
    return {head[start : start + 4] for start in range(8, size, 4)}
