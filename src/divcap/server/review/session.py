"""A results file under review: keeping up with it, and saving what the page's users do."""

import secrets
import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from starlette.exceptions import HTTPException

from divcap.data.corrections import Change, Correction, Corrections
from divcap.data.identity import Span, is_same_span, overlap, scene_span
from divcap.data.trigger_words import with_trigger_words
from divcap.errors import name_a_few
from divcap.export.training_set import is_manifest
from divcap.report.words import lemma_table, split_at_concepts
from divcap.results import Caption
from divcap.server.review.clips import ListedClip, digest, distinct, read_clips
from divcap.server.review.merging import ClipState, is_rival_edit, merge
from divcap.server.review.schemas import Action, Operation, ShownState
from divcap.storage.locks import in_turn


class Review:
    """Follows the results at `path` and their corrections as other programs write them. Threads may share it.

    `videos` are files among which to look, by name, for those that are no longer where the results say.
    """

    def __init__(self, path: Path, videos: Sequence[str] = ()) -> None:
        self.path = path.absolute()
        self.clips: list[ListedClip] = []
        self._videos = videos
        self._lock = threading.RLock()
        self._run = secrets.token_hex(8)
        # Clips that have left the results stay here, so none is edited in vain while a batch starts again.
        self._known: dict[str, ListedClip] = {}
        self._results_stamp: str | None = None
        self._is_training_set = False
        self._version = ""
        self._unused: list[Correction] = []
        self.corrections = Corrections(path)
        self.id = digest(str(self.corrections.path))
        self._corrections_stamp = _stamp(self.corrections.path)
        self._action_ids = {change.id for change in self.corrections.changes}
        self.refresh()

    @property
    def where_work_is_kept(self) -> str:
        return f"Corrections are saved in {self.corrections.path}."

    def facts(self) -> dict[str, Any]:
        """What the page says of the review as a whole."""
        return {
            "results": self.path.name,
            "kept": self.where_work_is_kept,
            "takes_uploads": False,
            "is_training_set": self._is_training_set,
            "orphans": name_a_few({entry.place: None for entry in self._unused}),
        }

    def refresh(self) -> None:
        with self._lock:
            results_stamp = _stamp(self.path)
            corrections_stamp = _stamp(self.corrections.path)
            if (results_stamp, corrections_stamp) == (self._results_stamp, self._corrections_stamp):
                return
            if corrections_stamp != self._corrections_stamp:
                self.corrections = Corrections(self.path)
                self._action_ids = {change.id for change in self.corrections.changes}
            if results_stamp != self._results_stamp:
                self.clips = read_clips(self.path, self._videos) if results_stamp else []
                self._known |= {clip.key: clip for clip in self.clips}
                self._is_training_set = is_manifest(self.path)
            self.corrections.match(clip.original for clip in self.clips)
            # Listed clips have the first claim on corrections, as they do for every other reader.
            for clip in ({clip.key: clip for clip in self.clips} | self._known).values():
                history = self.corrections.history(clip.original)
                clip.changed_at, clip.correction = history[-1] if history else (0, None)
            self._unused = self._find_unused()
            self._results_stamp = results_stamp
            self._corrections_stamp = corrections_stamp
            self._version = digest(results_stamp, corrections_stamp)

    def clip(self, key: str) -> ListedClip:
        if key not in self._known:
            raise HTTPException(404, "that clip is not in the results; reload the page")
        return self._known[key]

    def listing(self, version: str, since: int) -> dict[str, Any]:
        """Every row or, for a page that has this `version`, those changed after change number `since`."""
        with self._lock:
            self.refresh()
            clips = [clip for clip in self.clips if version != self._version or clip.changed_at > since]
            position = {"version": self._version, "changes": len(self.corrections.changes)}
            return self._rows(clips) | position | {"facts": self.facts()}

    def _rows(self, clips: Iterable[ListedClip]) -> dict[str, Any]:
        rows = [clip.row() for clip in clips]
        texts = [caption["text"] for row in rows for caption in row["captions"]]
        lemmas = lemma_table([*texts, *(row["speech"] for row in rows)])
        return {"clips": rows, "lemmas": lemmas, "server_run": self._run}

    def _find_unused(self) -> list[Correction]:
        """The newest correction of each video or scene that is not among the results."""
        entries = (entry for change in self.corrections.changes for entry in change.clips)
        newest = {_subject(entry): entry for entry in entries}
        for clip in self.clips:
            if clip.correction:
                for _, entry in self.corrections.history(clip.original):
                    newest.pop(_subject(entry), None)
        return [entry for entry in newest.values() if entry.captions is not None]

    def set_aside(self, clips: Iterable[ListedClip]) -> list[tuple[ListedClip, Span | None, Caption]]:
        """Captions typed for these clips' footage when it was divided otherwise, each with its span then."""
        by_video = defaultdict(list)
        for entry in self._unused:
            if entry.fingerprint:
                by_video[entry.fingerprint].append(entry)
        found = []
        for clip in clips:
            span = scene_span(clip.original)
            for entry in by_video.get(clip.original.fingerprint or "", ()):
                is_elsewhere = span is not None and entry.span is not None and overlap(span, entry.span) <= 0
                if not (is_elsewhere or is_same_span(span, entry.span)):
                    found += [
                        (clip, entry.span, caption) for caption in entry.captions or () if caption.is_typed
                    ]
        return found

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Keeps out other threads, and other programs on this machine that have the same file open."""
        with self._lock, in_turn(self.corrections.path):
            yield

    def save(self, actions: Sequence[Action]) -> dict[str, Any]:
        """Apply the actions in order. The answer has their clips' rows, and the keys that name no clip."""
        keys = dict.fromkeys(operation.key for action in actions for operation in action.operations)
        notices: list[str] = []
        with self.writing():
            # Saving does not wait for a growing results file to be read again.
            if _stamp(self.corrections.path) != self._corrections_stamp or keys.keys() - self._known.keys():
                self.refresh()
            clips = {
                key: self._known[key] for key in keys if key in self._known and self._known[key].is_editable
            }
            for action in actions:
                if action.id not in self._action_ids:
                    notices += self._apply(action, clips)
            if clips.keys() - {clip.key for clip in self.clips}:
                self._unused = self._find_unused()
            unknown = [key for key in keys if key not in clips]
            return self._rows(clips.values()) | {"notices": notices, "unknown": unknown}

    def _apply(self, action: Action, clips: dict[str, ListedClip]) -> list[str]:
        """Returns what to tell the person, where the outcome is not the one that they saw."""
        changed = []
        rivalled = []
        unaccepted = []
        for operation in action.operations:
            if (clip := clips.get(operation.key)) is None:
                continue
            before, after = self._states(clip, operation)
            merged = merge(clip.state, before, after)
            changed.append((clip, self._correction(clip, merged)))
            if is_rival_edit(clip.state, before, after):
                rivalled.append(clip.name)
            if after.accepted and not before.accepted and not merged.accepted:
                unaccepted.append(clip.name)
        change = Change(action.label, tuple(correction for _, correction in changed), id=action.id)
        number = self.corrections.add(change)
        self._corrections_stamp = _stamp(self.corrections.path)
        self._action_ids.add(action.id)
        for clip, correction in changed:
            clip.changed_at = number
            clip.correction = correction
        notices = []
        if rivalled:
            names = name_a_few(rivalled)
            notices.append(f"A caption of {names} was also changed elsewhere. Both changes are kept.")
        if unaccepted:
            notices.append(f"Not accepted: {name_a_few(unaccepted)} has new captions that you had not seen.")
        return notices

    def _states(self, clip: ListedClip, operation: Operation) -> tuple[ClipState, ClipState]:
        """The page sends little more than texts, so captions are looked up among those the clip has had."""
        result = clip.result
        earlier = (entry.captions or () for _, entry in self.corrections.history(clip.original))
        had = [*clip.original.captions, *(caption for each in earlier for caption in each), *result.captions]
        known = {(caption.text, caption.score, caption.is_corrected): caption for caption in had}

        def completed(state: ShownState) -> ClipState:
            captions = tuple(
                known.get((shown.text, shown.score, shown.mine)) or _with_concepts(shown.caption(), had)
                for shown in state.captions
            )
            # The page may not have seen yet that what was typed has been given the trigger words.
            worded = with_trigger_words(replace(result, captions=captions), result.trigger_words)
            return ClipState(distinct(worded.captions), state.dropped, state.accepted)

        return completed(operation.before), completed(operation.after)

    def _correction(self, clip: ListedClip, state: ClipState) -> Correction:
        blank = self.corrections.entry_for(clip.original, clip.file)
        if state.captions == distinct(clip.original.captions) and state.accepted == clip.original.is_accepted:
            return blank
        return replace(
            blank,
            signature=clip.result.signature,
            captions=state.captions,
            dropped=state.dropped,
            accepted=state.accepted,
        )


def _with_concepts(caption: Caption, others: Sequence[Caption]) -> Caption:
    """A person's caption gets those concepts of the `others` that it names."""
    if not caption.is_corrected:
        return caption
    concepts = {concept.name: concept for other in others for concept in other.concepts}
    pieces = split_at_concepts(replace(caption, concepts=tuple(concepts.values())))
    return replace(caption, concepts=tuple(dict.fromkeys(concept for _, concept in pieces if concept)))


def _subject(entry: Correction) -> tuple[object, ...]:
    return entry.place, entry.fingerprint, entry.span


def _stamp(path: Path) -> str:
    """Changes whenever the file does. It is empty if there is none."""
    try:
        status = path.stat()
    except OSError:
        return ""
    return f"{status.st_ino}-{status.st_size}-{status.st_mtime_ns}"
