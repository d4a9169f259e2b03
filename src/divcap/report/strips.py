"""A strip of small frames for each entry of a report."""

import io
import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from divcap.data import Record, match_records
from divcap.errors import InputError, UsageError, VideoError
from divcap.metrics.inputs import Notes
from divcap.report.entries import Entry, Strip, file_name, span_of
from divcap.video import Frames, FrameSpec, IsolatedDecoder, find_videos

_WEBP_SIDE = 16_383
_QUALITY = 55


def add_strips(entries: Sequence[Entry], count: int, folder: Path | None, notes: Notes) -> None:
    """Give each entry `count` frames, or the reason why it has none. Videos in `folder` are preferred."""
    wanted = [entry for entry in entries if any(r.error is None for r in entry.results.values())]
    moved = _find_in(folder, wanted, notes) if folder else {}
    found = []
    missing = {}
    unreadable = {}
    for entry in wanted:
        paths = [moved.get(entry.video), *(result.path for result in entry.results.values())]
        # os.path's test, unlike Path's, answers False for a name that is too long or out of reach.
        if path := next((path for path in paths if path and os.path.isfile(path)), None):  # noqa: PTH113
            found.append((entry, path))
        else:
            entry.why_no_strip = "the video was not found"
            missing[entry.video] = file_name(entry.first)
    advice = "" if folder else "; if they have moved, add --videos DIR"
    notes.about(missing.values(), "videos not found, shown without frames", advice)
    if not found:
        return
    spec = FrameSpec(count, 160, 90, keep_shape=True)
    with IsolatedDecoder() as decoder:
        for entry, path in notes.track(found, "Reading frames"):
            try:
                entry.strip = _strip(decoder.sample(path, spec, *span_of(entry.first)))
            except (VideoError, UsageError) as error:
                entry.why_no_strip = error.cause if isinstance(error, VideoError) else str(error)
                unreadable[entry.video] = file_name(entry.first)
    notes.about(unreadable.values(), "videos that have changed or cannot be read, shown without frames")


def _find_in(folder: Path, entries: Sequence[Entry], notes: Notes) -> dict[Record, str]:
    if not os.path.isdir(folder):  # noqa: PTH112
        raise InputError(folder, "is not a folder of videos")
    videos = list(dict.fromkeys(entry.video for entry in entries))
    files = [str(path) for path in find_videos(folder, notes)]
    return {video: file for file, video in zip(files, match_records(videos, files), strict=True) if video}


def _strip(frames: Frames) -> Strip:
    strip = Image.fromarray(np.concatenate(list(frames.pixels), axis=1))
    image = io.BytesIO()
    strip.thumbnail((_WEBP_SIDE, _WEBP_SIDE))
    strip.save(image, "WEBP", quality=_QUALITY, method=2)
    return Strip(image.getvalue(), strip.width, strip.height, frames.times)
