"""A JSON Lines results file that grows as work finishes, and from which a run carries on."""

import os
import re
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from io import FileIO
from pathlib import Path
from typing import Any, Self

from divcap.data.locations import find_moved, fingerprint, modified_after
from divcap.data.results import iter_rows
from divcap.errors import InputError, ModelError, UsageError, name_a_few
from divcap.export.common import json_line, name_of
from divcap.export.plain import placed
from divcap.progress import SILENT, Progress
from divcap.results import CaptionSet
from divcap.storage.files import atomic_path

_LINE_START = b'{"format": '
_STUB_BYTES = 1 << 16
_SECONDS_BETWEEN_SYNCS = 2
_CHECKED_IN_SILENCE = 500
_NETWORKS = re.compile(r"(?:^|\|)(?:model|precision|vlm):[^|]*")


class OtherSettings(UsageError):
    """The file holds results that must not be mixed with this run's."""


@dataclass
class _Saved:
    """What the file holds of one video. `failure` is its error line, and `scenes` its last scene plus one."""

    fingerprint: str | None = None
    failure: CaptionSet | None = None
    is_captioned: bool = False
    scenes: int = 0
    scene_count: int | None = None


@dataclass
class _Contents:
    """`located` maps the paths in the file to those that reading it mended."""

    videos: dict[str, _Saved] = field(default_factory=dict)
    located: dict[str, str] = field(default_factory=dict)
    last: CaptionSet | None = None


class Journal:
    """Holds each video's results once, all with one signature. Use it while holding the output's lock.

    Lines by one of `earlier_models`, with the same settings otherwise, may stand beside this run's.
    """

    def __init__(
        self, path: Path, signature: str, earlier_models: Collection[str] = (), progress: Progress = SILENT
    ) -> None:
        self.path, self.signature, self._progress = path, signature, progress
        self._earlier_models = {f"model:{name}" for name in earlier_models} - {signature.split("|")[0]}
        # After `resume`, the scene at which each half-done video goes on.
        self.next_scene: dict[str, int] = {}
        # Error lines to which the user added fields, until the next try inherits them.
        self._annotated: dict[str, CaptionSet] = {}
        self._synced = time.monotonic()
        with self._writing():
            path.parent.mkdir(parents=True, exist_ok=True)
            self._file = FileIO(path, "a+")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._file, self._writing():
            self._append(list(self._annotated.values()))
            os.fsync(self._file.fileno())
            is_empty = self._file.seek(0, os.SEEK_END) == 0
        # A run that failed before its first result leaves nothing that looks like output.
        if is_empty:
            self.path.unlink(missing_ok=True)

    def results(self) -> Iterator[CaptionSet]:
        return (result for _, result in self._rows())

    def clear(self) -> None:
        with self._writing():
            self._file.truncate(0)

    def resume(
        self, videos: Collection[str], is_last_scene: Callable[[CaptionSet], bool]
    ) -> tuple[set[str], set[str]]:
        """Those of `videos` that are done, and those that failed before.

        Lines follow their videos to new paths. Those of failed and replaced videos are removed, as they
        will be done again, and so is a torn last line.
        """
        contents = self._read()
        saved, last = contents.videos, contents.last
        known = {name: video.fingerprint for name, video in saved.items()}
        moves = find_moved(known, videos, self.path.parent, contents.located)
        if count := len(moves) + len(contents.located):
            self._progress.note(f"{self.path}: followed {count} videos to their new paths")
        if guessed := [new for old, new in moves.items() if known[old] is None]:
            self._progress.warn(f"taken for moved videos by their paths alone: {name_a_few(guessed)}")
        saved = {now: video for name, video in saved.items() if (now := moves.get(name, name)) in videos}
        stale = self._replaced(saved)
        # Early files do not count scenes. A video's were written at once, so only the last can lack any.
        if last and last.scene is not None and last.scene_count is None and last.error is None:
            name = moves.get(name_of(last), name_of(last))
            if name in saved and not is_last_scene(replace(last, path=name)):
                stale.add(name)
        done, failed = set(), set()
        for name, video in saved.items():
            if video.failure:
                failed.add(name)
                if video.failure.extra:
                    self._annotated[name] = replace(video.failure, path=video.failure.path and name)
            if name not in stale and video.scenes < (video.scene_count or 0):
                self.next_scene[name] = video.scenes
            elif name not in stale and video.is_captioned:
                done.add(name)
        if not self._ends_cleanly(has_results=last is not None) or stale or failed or count:
            self._rewrite(moves, stale, failed)
        return done, failed

    def add(self, results: list[CaptionSet]) -> None:
        """Append these results: all of them or, if the disk is full, none."""
        if other := {result.signature for result in results} - {self.signature}:
            raise ModelError(
                "workers disagree about the model or its settings; on mixed hardware, set --precision\n"
                f"  one:     {self.signature}\n  another: {other.pop()}"
            )
        self._append([self._inheriting(result) for result in results])

    def _inheriting(self, result: CaptionSet) -> CaptionSet:
        before = self._annotated.pop(name_of(result), None)
        return replace(result, extra={**before.extra, **result.extra}) if before else result

    def _append(self, results: list[CaptionSet]) -> None:
        data = memoryview(b"".join(json_line(placed(r.to_dict(), self.path.parent)) for r in results))
        with self._writing():
            size = self._file.seek(0, os.SEEK_END)
            try:
                while data:
                    data = data[self._file.write(data) :]
            except OSError:
                with suppress(OSError):
                    self._file.truncate(size)
                raise
            if time.monotonic() - self._synced > _SECONDS_BETWEEN_SYNCS:
                os.fsync(self._file.fileno())
                self._synced = time.monotonic()

    def _rows(self) -> Iterator[tuple[dict[str, Any], CaptionSet]]:
        self._file.seek(0)
        head = self._file.read(_STUB_BYTES)
        # A power cut can leave a few bytes and then zeros, which would be mistaken for UTF-16 or UTF-32.
        if len(head) == _STUB_BYTES or not _LINE_START.startswith(head.rstrip(b"\0")):
            yield from iter_rows(self.path, unfinished_ok=True)

    def _read(self) -> _Contents:
        contents, earlier = _Contents(), set()
        for row, result in self._rows():
            name, contents.last = name_of(result), result
            if result.signature != self.signature:
                self._require_earlier_model(result.signature)
                earlier.add(name)
            if row.get("path") != result.path:
                contents.located[row["path"]] = name
            video = contents.videos.setdefault(name, _Saved())
            if result.error is None or not video.is_captioned:
                video.fingerprint = result.fingerprint
            if result.error is not None:
                video.failure = result
                continue
            video.is_captioned, video.scene_count = True, result.scene_count
            video.scenes = max(video.scenes, (result.scene or 0) + 1)
        if earlier:
            self._progress.note(
                f"{self.path} was begun by an earlier built-in model, whose lines for {len(earlier)} videos "
                "are kept; --overwrite captions them again"
            )
        return contents

    def _require_earlier_model(self, signature: str) -> None:
        same_settings = _NETWORKS.sub("", signature) == _NETWORKS.sub("", self.signature)
        if not (same_settings and signature.split("|")[0] in self._earlier_models):
            raise OtherSettings(
                f"{self.path} holds results from another model or other settings; choose another output "
                f"or add --overwrite\n  there: {signature}\n  now:   {self.signature}"
            )

    def _replaced(self, saved: Mapping[str, _Saved]) -> set[str]:
        """The videos whose content is not what was captioned. One that is out of reach counts as kept."""
        names = [name for name, video in saved.items() if video.is_captioned]
        progress = self._progress if len(names) > _CHECKED_IN_SILENCE else SILENT
        replaced, doubted = [], []
        for name in progress.track(names, "checking", len(names)):
            if saved[name].fingerprint:
                replaced += [name] * (fingerprint(name) not in ("", saved[name].fingerprint))
            elif Path(name).is_absolute() and modified_after(name, self.path):
                doubted.append(name)
        if replaced:
            self._progress.note(f"changed since they were captioned, and done again: {name_a_few(replaced)}")
        if doubted:
            self._progress.warn(
                f"newer than {self.path}, which is too old to tell if they changed: {name_a_few(doubted)}; "
                "delete their lines to caption them again"
            )
        return set(replaced)

    def _ends_cleanly(self, *, has_results: bool) -> bool:
        size = self._file.seek(0, os.SEEK_END)
        self._file.seek(0)
        head = self._file.read(len(_LINE_START))
        # A lone unfinished line is ours only if it starts as ours do.
        if not has_results and not _LINE_START.startswith(head.rstrip(b"\0").strip()):
            raise InputError(
                self.path, "is not a divcap results file; choose another output or add --overwrite"
            )
        self._file.seek(max(size - 1, 0))
        return size == 0 or (head == _LINE_START and self._file.read(1) == b"\n")

    def _rewrite(self, moves: Mapping[str, str], stale: Collection[str], failed: Collection[str]) -> None:
        """The rows are written as they were read, so that whatever a user added to them stays."""
        with atomic_path(self.path) as temporary, temporary.open("wb") as file:
            for row, result in self._rows():
                name = moves.get(name_of(result), name_of(result))
                if name in stale or (name in failed and result.error is not None):
                    continue
                if result.path and name != row["path"]:
                    renamed = {"id": Path(name).stem} if row["id"] == Path(row["path"]).stem else {}
                    row = placed(row | renamed | {"path": name}, self.path.parent)
                file.write(json_line(row))
            temporary.chmod(self.path.stat().st_mode)
            self._file.close()  # On Windows, an open file cannot be replaced.
        with self._writing():
            self._file = FileIO(self.path, "a+")

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            cause = f"cannot write: {error.strerror}; finished work is kept, and the same command carries on"
            raise InputError(self.path, cause) from error
