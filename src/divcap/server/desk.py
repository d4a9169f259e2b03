"""A results file under review: its clips as the page lists them, and saving and undoing changes."""

import hashlib
import os
import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

from starlette.exceptions import HTTPException

from divcap.data import iter_results, match_records
from divcap.data.corrections import Change, Correction, Corrections, corrected, is_mine
from divcap.errors import InputError, name_a_few
from divcap.report.entries import dropped_because, video_of
from divcap.report.words import split_at_concepts
from divcap.results import Caption, CaptionSet
from divcap.server.schemas import ClipState, ReviewedCaption
from divcap.storage.locks import correcting

# Past this, the grid is taller than a browser lets an element be.
MOST_CLIPS = 100_000
_UNDOABLE = 200


@dataclass
class Clip:
    """A line of the results. `file` is its video's place now, and `entry` came with change `changed_at`."""

    key: str
    name: str
    file: str | None
    original: CaptionSet
    entry: Correction | None = None
    changed_at: int = 0

    @property
    def result(self) -> CaptionSet:
        return corrected(self.original, self.entry)

    def row(self) -> dict[str, Any]:
        """All that the page needs to list, search and edit the clip."""
        result = self.result
        return {
            "key": self.key,
            "name": self.name,
            "scene": result.scene,
            "start": result.start,
            "end": result.end,
            "offset": result.offset or 0,
            "captions": [brief(caption) for caption in result.captions],
            "dropped": self.entry.dropped if self.entry else (),
            "accepted": _is_accepted(result),
            "edited": _texts(result) != _texts(self.original),
            "warnings": result.warnings,
            "error": result.error,
            "dropped_shot": dropped_because(result),
            "speech": " ".join(utterance.text for utterance in result.speech or ()),
            "revision": _revision(result),
        }


def brief(caption: Caption) -> dict[str, Any]:
    doubt = {"doubtful": caption.doubtful} if caption.doubtful else {}
    return {"text": caption.text, "score": caption.score, "mine": is_mine(caption)} | doubt


class Desk:
    """Follows the results and their corrections as other programs write them. Threads may share it.

    `videos` are files among which to look, by name, for those that are no longer where the results say.
    """

    def __init__(self, path: Path, videos: Sequence[str] = ()) -> None:
        self.path, self._videos = path.absolute(), videos
        self.corrections = Corrections(path)
        self.clips: list[Clip] = []
        # Clips that have left the results stay here, so none is edited in vain while a batch starts again.
        self._known: dict[str, Clip] = {}
        self._results_stamp: str | None = None
        self._corrections_stamp = _stamp(self.corrections.path)
        self._version, self._orphans, self._lock = "", "", threading.RLock()
        self.refresh()

    def refresh(self) -> None:
        with self._lock:
            results, corrections = _stamp(self.path), _stamp(self.corrections.path)
            if (results, corrections) == (self._results_stamp, self._corrections_stamp):
                return
            if corrections != self._corrections_stamp:
                self.corrections = Corrections(self.path)
            if results != self._results_stamp:
                self.clips = self._read() if results else []
                self._known |= {clip.key: clip for clip in self.clips}
            self.corrections.match(clip.original for clip in self.clips)
            for clip in self._known.values():
                history = self.corrections.history(clip.original)
                clip.changed_at, clip.entry = history[-1] if history else (0, None)
            self._results_stamp, self._corrections_stamp = results, corrections
            self._version, self._orphans = _digest(results, corrections), self._find_orphans()

    def _read(self) -> list[Clip]:
        lines = islice(iter_results(self.path, unfinished_ok=True, corrected=False), MOST_CLIPS + 1)
        if len(results := list(lines)) > MOST_CLIPS:
            raise InputError(
                self.path, f"is over the page's limit of {MOST_CLIPS:,} clips; split it by lines"
            )
        moved = {}
        if self._videos:
            named = list(dict.fromkeys(map(video_of, results)))
            moved = dict(zip(match_records(named, self._videos), self._videos, strict=True))
        files = [r.path and (moved.get(video_of(r)) or str(self.path.parent / r.path)) for r in results]
        shared = os.path.commonprefix([file for file in files if file])  # noqa: RUF071
        folder = shared.rpartition(os.sep)[0] + os.sep
        clips, repeats = [], Counter[str]()
        for result, file in zip(results, files, strict=True):
            key = _digest(result.path or result.id, result.fingerprint, result.scene, result.start)
            repeats[key] += 1
            name = file.removeprefix(folder).replace(os.sep, "/") if file else result.id
            clips.append(Clip(f"{key}-{repeats[key]}", name, file, result))
        return clips

    def _find_orphans(self) -> str:
        """Names the corrected clips that are not among the results."""
        last = {(e.place, e.fingerprint, e.span): e for c in self.corrections.changes for e in c.clips}
        for clip in self.clips:
            for _, entry in self.corrections.history(clip.original) if clip.entry else ():
                last.pop((entry.place, entry.fingerprint, entry.span), None)
        return name_a_few({entry.place: None for entry in last.values() if entry.captions is not None})

    def clip(self, key: str) -> Clip:
        if (clip := self._known.get(key)) is None:
            raise HTTPException(404, "that clip is not in the results; reload the page")
        return clip

    def listing(self, version: str, since: int) -> dict[str, Any]:
        """Every row or, for a page that has this `version`, those changed after change number `since`."""
        with self._lock:
            self.refresh()
            changes = self.corrections.changes
            undone = {change.undoes for change in changes}
            undo = [n for n, change in enumerate(changes, 1) if not change.undoes and n not in undone]
            return {
                "version": self._version,
                "changes": len(changes),
                "undo": undo[-_UNDOABLE:],
                "orphans": self._orphans,
                "clips": [c.row() for c in self.clips if version != self._version or c.changed_at > since],
            }

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Keeps out other threads, and other programs on this machine that have the same file open."""
        with self._lock, correcting(self.corrections.path):
            yield

    def save(self, label: str, states: Sequence[ClipState]) -> tuple[int | None, list[Clip]]:
        """The change's number and its clips. All is saved or, if a clip has changed meanwhile, nothing."""
        with self.writing():
            self._refresh_corrections()
            clips, entries, stale = [self.clip(state.key) for state in states], [], []
            for clip, state in zip(clips, states, strict=True):
                entry, revision = self._entry(clip, state), _revision(clip.result)
                if _revision(corrected(clip.original, entry)) == revision:
                    continue  # Sent again, because the answer was lost.
                entries.append((clip, entry))
                stale += [clip.name] * (state.revision != revision)
            if stale:
                raise HTTPException(409, f"{name_a_few(stale)} was changed in another tab or by a new batch")
            return self._record(label, entries) if entries else None, clips

    def undo(self, number: int) -> tuple[str, list[Clip]]:
        """The label and the clips of change `number`, which are now as they were before it."""
        with self.writing():
            self._refresh_corrections()
            entries, stale = [], []
            for clip in (clip for clip in self.clips if clip.changed_at >= number):
                history = dict(self.corrections.history(clip.original))
                if number in history:
                    earlier = [entry for at, entry in history.items() if at < number]
                    entries.append((clip, earlier[-1] if earlier else self._blank_entry(clip)))
                    then = corrected(clip.original, history[number])
                    stale += [clip.name] * (_revision(then) != _revision(clip.result))
            if stale:
                raise HTTPException(409, f"{name_a_few(stale)} has been changed since, in another tab")
            if not entries:
                raise HTTPException(409, "that change was to a clip which is no longer in the results")
            label = self.corrections.changes[number - 1].label
            self._record(f"undoing {label}", entries, undoes=number)
            return label, [clip for clip, _ in entries]

    def _refresh_corrections(self) -> None:
        """Saving does not wait for a growing results file to be read again."""
        if _stamp(self.corrections.path) != self._corrections_stamp:
            self.refresh()

    def _blank_entry(self, clip: Clip) -> Correction:
        return self.corrections.entry_for(clip.original, clip.file)

    def _entry(self, clip: Clip, state: ClipState) -> Correction:
        if clip.original.error is not None or dropped_because(clip.original):
            raise HTTPException(422, f"{clip.name} has no captions to correct")
        known = [*clip.original.captions, *clip.result.captions]
        captions = tuple(_caption(given, known) for given in state.captions)
        if captions == clip.original.captions and state.accepted == _is_accepted(clip.original):
            return self._blank_entry(clip)
        dropped, signature = tuple(dict.fromkeys(state.dropped)), clip.result.signature
        entry = replace(self._blank_entry(clip), signature=signature, dropped=dropped)
        return replace(entry, captions=captions, accepted=state.accepted)

    def _record(self, label: str, entries: list[tuple[Clip, Correction]], undoes: int | None = None) -> int:
        number = self.corrections.add(Change(label, tuple(entry for _, entry in entries), undoes))
        self._corrections_stamp = _stamp(self.corrections.path)
        for clip, entry in entries:
            clip.changed_at, clip.entry = number, entry
        return number


def _caption(given: ReviewedCaption, known: Sequence[Caption]) -> Caption:
    """The page sends little more than texts. A new one gets those of the clip's concepts that it names."""
    for caption in known:
        if (caption.text, caption.score, is_mine(caption)) == (given.text, given.score, given.mine):
            return caption
    caption = given.caption()
    if given.mine:
        named = {concept.name: concept for other in known for concept in other.concepts}
        pieces = split_at_concepts(replace(caption, concepts=tuple(named.values())))
        caption = replace(caption, concepts=tuple(dict.fromkeys(c for _, c in pieces if c)))
    return caption


def _texts(result: CaptionSet) -> list[str]:
    return [caption.text for caption in result.captions]


def _is_accepted(result: CaptionSet) -> bool:
    return result.extra.get("review") == "accepted"


def _revision(result: CaptionSet) -> str:
    """Names what a person sees of a clip, so it means the same after a restart."""
    return _digest([(caption.text, is_mine(caption)) for caption in result.captions], _is_accepted(result))


def _digest(*values: object) -> str:
    return hashlib.blake2b(ascii(values).encode(), digest_size=8).hexdigest()


def _stamp(path: Path) -> str:
    try:
        status = path.stat()
    except OSError:
        return ""
    return f"{status.st_ino}-{status.st_size}-{status.st_mtime_ns}"
