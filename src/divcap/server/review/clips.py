"""The lines of a results file, as the page lists them."""

import hashlib
import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

from divcap.data import iter_results, match_records
from divcap.data.corrections import Correction, corrected
from divcap.errors import InputError
from divcap.export.training_set import clip_name, is_clip, shot_of
from divcap.report.entries import dropped_because, file_name, speech_of, video_of
from divcap.results import Caption, CaptionSet
from divcap.server.review.merging import ClipState

# Past this, the grid is taller than a browser lets an element be.
MOST_CLIPS = 100_000


@dataclass
class ListedClip:
    """A video or scene. `key` names it to the page, also after a restart.

    `file` is where its video is now. `correction` is the newest, made by change number `changed_at`.
    """

    key: str
    name: str
    file: str | None
    original: CaptionSet
    correction: Correction | None = None
    changed_at: int = 0

    @property
    def result(self) -> CaptionSet:
        return corrected(self.original, self.correction)

    @property
    def is_editable(self) -> bool:
        return self.original.error is None and dropped_because(self.original) is None

    @property
    def state(self) -> ClipState:
        result = self.result
        dropped = self.correction.dropped if self.correction else ()
        return ClipState(distinct(result.captions), dropped, result.is_accepted)

    def row(self) -> dict[str, Any]:
        """All that the page needs to list, search and correct the clip."""
        result = self.result
        shot = shot_of(result) if is_clip(result) else None
        return {
            "key": self.key,
            "name": self.name,
            "scene": result.scene,
            "start": result.start,
            "end": result.end,
            "offset": result.offset or 0,
            "captions": self.shown(result.captions),
            "dropped": self.correction.dropped if self.correction else (),
            "accepted": result.is_accepted,
            "edited": _texts(result) != _texts(self.original),
            "min_score": result.min_score,
            "is_uncalibrated": result.is_uncalibrated,
            "trigger_words": result.trigger_words,
            "warnings": result.warnings,
            "error": result.error,
            "dropped_shot": dropped_because(result),
            "left_out": shot.get("dropped") if shot else None,
            "speech": speech_of(result),
        }

    def shown(self, captions: Sequence[Caption]) -> list[dict[str, Any]]:
        """`is_doubtful` is as if the clip were not accepted, since the page accepts and reopens it itself."""
        unaccepted = replace(self.original, extra={}) if self.original.extra else self.original
        rows = []
        for caption in distinct(captions):
            row: dict[str, Any] = {"text": caption.text, "score": caption.score, "mine": caption.is_corrected}
            if caption.doubtful:
                row["doubtful"] = caption.doubtful
            if unaccepted.is_doubtful(caption):
                row["is_doubtful"] = True
            rows.append(row)
        return rows


def distinct(captions: Sequence[Caption]) -> tuple[Caption, ...]:
    """The page knows a caption by its text."""
    return tuple({caption.text: caption for caption in captions}.values())


def read_clips(path: Path, videos: Sequence[str]) -> list[ListedClip]:
    """`videos` are files among which to look, by name, for those that are not where the results say."""
    results = list(islice(iter_results(path, unfinished_ok=True, corrected=False), MOST_CLIPS + 1))
    if len(results) > MOST_CLIPS:
        raise InputError(path, f"is over the page's limit of {MOST_CLIPS:,} clips; split it by lines")
    moved = {}
    if videos:
        named = list(dict.fromkeys(map(video_of, results)))
        moved = dict(zip(match_records(named, videos), videos, strict=True))
    files = [
        moved.get(video_of(result)) or os.path.normpath(path.parent / result.path) if result.path else None
        for result in results
    ]
    shared = os.path.commonprefix([file for file in files if file])  # noqa: RUF071 - cut to a folder below.
    folder = shared.rpartition(os.sep)[0] + os.sep
    clips = []
    repeats = Counter[str]()
    for result, file in zip(results, files, strict=True):
        # A training set's clip changes folder when it leaves the set or returns.
        place = clip_name(result) if is_clip(result) else result.path or result.id
        key = digest(place, result.fingerprint, result.scene, result.start)
        repeats[key] += 1
        if file is None or shot_of(result):
            name = file_name(result)
        else:
            name = file.removeprefix(folder).replace(os.sep, "/")
        clips.append(ListedClip(f"{key}-{repeats[key]}", name, file, result))
    return clips


def digest(*values: object) -> str:
    return hashlib.blake2b(ascii(values).encode(), digest_size=8).hexdigest()


def _texts(result: CaptionSet) -> list[str]:
    return [caption.text for caption in result.captions]
