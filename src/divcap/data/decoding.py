"""A file's bytes as text."""

import json
import re
from pathlib import Path

from divcap.errors import InputError
from divcap.progress import Progress

MAX_FILE_BYTES = 512 * 2**20

_NOT_TEXT = {
    (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"): "is a workbook or an archive; save the sheet as CSV, or unpack it",
    (b"\x1f\x8b", b"\xfd7zXZ"): "is compressed; unpack it first",
    (
        b"\x80\x02",
        b"\x80\x03",
        b"\x80\x04",
        b"\x80\x05",
    ): "is a pickle, which could run code; save it as JSON",
    (b"{\\rtf",): "is rich text; save it as plain text",
}


def read_text(path: Path, progress: Progress) -> str:
    """The text of a UTF-8, UTF-16, UTF-32 or Windows-1252 file, with every line ending as `\\n`."""
    try:
        too_large = path.stat().st_size > MAX_FILE_BYTES
        with path.open("rb") as file:
            data = b"" if too_large else file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise InputError(path, f"cannot read: {error.strerror or error}") from error
    if too_large or len(data) > MAX_FILE_BYTES:
        raise InputError(path, f"is larger than the limit of {MAX_FILE_BYTES >> 20} MB for a captions file")
    for marks, cause in _NOT_TEXT.items():
        if data.startswith(marks):
            raise InputError(path, cause)

    encoding = json.detect_encoding(data)
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        # Real Windows-1252 text next to never holds a valid UTF-8 sequence; damaged UTF-8 does.
        if b"\0" not in data and not (encoding == "utf-8" and data.decode(errors="ignore").isascii()):
            line = data.count(b"\n", 0, error.start) + 1
            raise InputError(path, "is damaged or in an unknown encoding; save it as UTF-8", line) from error
        text = data.decode("cp1252", errors="replace")
        if "\0" not in text:
            progress.warn(f"{path} is not UTF-8 and was read as Windows-1252")
    if "\0" in text:
        raise InputError(path, "is not a text file")
    return re.sub(r"\r\r?\n|\r", "\n", text).rstrip("\x1a").replace("\ufeff", "")
