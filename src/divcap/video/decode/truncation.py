"""Noticing that a file is cut short, in the formats whose demuxers end without a word."""

import os
import struct
from pathlib import Path

# An Ogg page is at most this long.
_END_BYTES = 1 << 16
_ASF_FILE_PROPERTIES = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")
# Where a header states the file's size: a mark, the bytes from its start to the size, and the size's type.
_STATED_SIZES = {"asf": (_ASF_FILE_PROPERTIES, 40, "<Q"), "flv": (b"\x08filesize\0", 10, ">d")}
# Programs that edit tags do not always correct that size.
_WHOLE_SHARE = 0.98


def is_cut_short(path: str | os.PathLike[str], demuxer: str) -> bool:
    if demuxer not in ("asf", "flv", "gif", "ogg"):
        return False
    with Path(path).open("rb") as file:
        head = file.read(_END_BYTES)
        size = file.seek(0, os.SEEK_END)
        file.seek(max(size - _END_BYTES, 0))
        tail = file.read()
    if demuxer == "gif":
        return b"\0;" not in tail.rstrip(b"\0")[-64:]
    if demuxer == "ogg":
        _, found, last_page = tail.rpartition(b"OggS\0")
        return bool(found) and not int.from_bytes(last_page[:1]) & 4  # The flag that ends a stream.
    mark, distance, layout = _STATED_SIZES[demuxer]
    place = head.find(mark)
    stated = head[place + distance :][:8]
    return place >= 0 and len(stated) == 8 and size < _WHOLE_SHARE * struct.unpack(layout, stated)[0]
