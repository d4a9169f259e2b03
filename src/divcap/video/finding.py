"""Turning files, folders and globs into a list of videos."""

import codecs
import glob
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO

from divcap.errors import InputError
from divcap.progress import SILENT, Progress

MAX_LIST_BYTES = 256 << 20

_SUFFIXES = """
    .264 .265 .3g2 .3gp .asf .avi .divx .dv .f4v .flv .gif .h264 .h265 .hevc .ivf .m2t .m2ts .m2v .m4v .mkv
    .mod .mov .mp4 .mpeg .mpg .mts .mxf .nut .ogv .qt .rm .rmvb .tod .ts .vob .webm .wmv .wtv .y4m
"""
VIDEO_SUFFIXES = frozenset(_SUFFIXES.split())
_IMAGE_SUFFIXES = frozenset({".apng", ".bmp", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp"})


def find_videos(
    inputs: str | os.PathLike[str] | Iterable[str | os.PathLike[str]], progress: Progress = SILENT
) -> list[Path]:
    """The absolute paths of the videos that `inputs` name, each once, in a repeatable order.

    A folder gives the visible videos in it and below it; a glob gives still images too. A file's name is
    kept whatever it is, even if nothing is there, so that decoding reports it. A folder or glob with no
    videos is a warning, or an InputError if nothing else was found.
    """
    found: dict[str, Path] = {}
    empty = []
    for given in [inputs] if isinstance(inputs, str | os.PathLike) else inputs:
        paths = list(_expand(os.fspath(given), progress))
        if not paths:
            empty.append(InputError(given, "no videos found"))
        for path in paths:
            found.setdefault(os.path.realpath(path), path)
    if empty and not found:
        raise empty[0]
    for error in empty:
        progress.warn(str(error))
    return list(found.values())


def read_list(stream: IO[bytes], source: str) -> list[str]:
    """The names in a list with one on each line, or with NULs between them as `find -print0` writes.

    `source` names the stream in errors.
    """
    data = stream.read(MAX_LIST_BYTES + 1)
    if len(data) > MAX_LIST_BYTES:
        raise InputError(source, f"is over the limit of {MAX_LIST_BYTES:,} bytes for a list of file names")
    names = _names_in(data)
    # Split at its NULs, a video or unmarked UTF-16 has "/" and "." among its names: whole disks to caption.
    if "" in names or sum(len(name) == 1 for name in names) > max(len(names) / 2, 2):
        raise InputError(source, "is not a list of file names in UTF-8; name a video by its path")
    if not names:
        raise InputError(source, "lists no files")
    return names


def _names_in(data: bytes) -> list[str]:
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        text = data.decode("utf-16", errors="replace")
    else:
        text = os.fsdecode(data.removeprefix(codecs.BOM_UTF8))
    if "\0" in text:
        return text.rstrip("\r\n").removesuffix("\0").split("\0")
    lines = (line for line in re.split("[\r\n]", text) if line.strip().strip('"'))
    # Editors and file managers add spaces and quotes, but a name may really have them.
    return [line if os.path.lexists(line) else line.strip().strip('"') for line in lines]


def _expand(given: str, progress: Progress) -> Iterator[Path]:
    if "\0" in given:
        raise InputError(repr(given), "a file name cannot hold a NUL character")
    # os.path's tests, unlike Path's, answer False for a name that is too long or out of reach.
    if os.path.isdir(given):  # noqa: PTH112
        yield from _walk(_absolute(given), progress)
    elif os.path.lexists(given) or not any(mark in given for mark in "*?["):
        yield _absolute(given)
    elif matches := sorted(glob.glob(given, recursive=True)):  # noqa: PTH207
        for match in map(_absolute, matches):
            if match.is_dir():
                # "**" lists what is inside a folder by itself.
                yield from () if given.endswith("**") else _walk(match, progress)
            elif match.suffix.lower() in VIDEO_SUFFIXES | _IMAGE_SUFFIXES:
                yield match
    elif not any(mark in given for mark in "*?"):
        # Brackets are common in the names of downloads, so this is more likely a missing file.
        yield _absolute(given)


def _absolute(name: str) -> Path:
    """Folders are resolved, so a file has one path. Its own name stays: a link may point to a hash."""
    path = Path(name).absolute()
    return Path(os.path.realpath(path.parent)) / path.name if path.name != ".." else path.resolve()


def _walk(top: Path, progress: Progress) -> Iterator[Path]:
    def report(error: OSError) -> None:
        progress.warn(f"{error.filename}: skipped: {error.strerror}")

    seen = set()
    for folder, folders, names in os.walk(top, onerror=report, followlinks=True):
        real = Path(folder).resolve()
        if real in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for name in sorted(names):
            if not name.startswith(".") and Path(name).suffix.lower() in VIDEO_SUFFIXES:
                yield real / name
