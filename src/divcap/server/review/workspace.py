"""The folder in which plain `divcap serve` keeps uploads: `videos/`, `results.jsonl` and its corrections."""

import os
import re
import shutil
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, count
from pathlib import Path, PurePosixPath
from typing import Any

from platformdirs import user_data_path
from starlette.exceptions import HTTPException

from divcap.data.locations import fingerprint
from divcap.export import render
from divcap.results import CaptionSet
from divcap.server.review.clips import ListedClip
from divcap.server.review.session import Review
from divcap.storage.files import atomic_path, write_atomically

_NOT_IN_NAMES = r'[\x00-\x1f<>:"|?*]' if os.name == "nt" else r"[\x00-\x1f]"
_LONGEST_STEM_BYTES = 230
_LONGEST_SUFFIX = 5


class Workspace(Review):
    """A review whose results the server writes itself. Nothing is written before the first upload.

    A video is listed whole or as scenes, never both. The corrections of the other form are kept, and count
    again when the video returns to it.
    """

    def __init__(self, folder: Path | None = None) -> None:
        folder = folder or user_data_path("divcap", appauthor=False) / "uploads"
        super().__init__(folder / "results.jsonl")
        self._folder = Path(os.path.normpath(self.path.parent / "videos"))

    @property
    def where_work_is_kept(self) -> str:
        return f"Uploads and corrections are kept in {self.path.parent}. Delete that folder to clear them."

    def facts(self) -> dict[str, Any]:
        # Unused corrections are no surprise where videos are closed and split.
        return super().facts() | {"takes_uploads": True, "orphans": ""}

    def add(self, upload: Path, name: str, results: Sequence[CaptionSet]) -> ListedClip:
        """Keep an upload, unless it failed, and its results. Returns the first of its clips."""
        with self.writing():
            self.refresh()
            content = fingerprint(upload)
            file = self._free_file(name, content)
            if results[0].error is None:
                with atomic_path(file) as temporary:
                    shutil.move(upload, temporary)
            elif file.exists():
                raise HTTPException(422, f"{results[0].error}; its earlier captions are kept")
            return self._put(str(file), content, results)

    def is_open(self, clip: ListedClip) -> bool:
        """Whether the clip's video is listed. Another may have taken its name since."""
        return any(_is_same_video(clip, other) for other in self.clips)

    def replace_results(self, clip: ListedClip, results: Sequence[CaptionSet]) -> bool:
        """For a video that was captioned again. Returns False, and does nothing, if it has been closed."""
        with self.writing():
            self.refresh()
            if not self.is_open(clip):
                return False
            self._put(str(clip.file), clip.original.fingerprint, results)
            return True

    def close(self, clip: ListedClip) -> None:
        """Remove a video and its results. Its corrections stay, in case it is added again."""
        with self.writing():
            self.refresh()
            if not self.is_open(clip):
                return
            self._write([other.original for other in self.clips if not _is_same_video(clip, other)])
            if clip.file and Path(clip.file).parent == self._folder:
                Path(clip.file).unlink(missing_ok=True)

    def _free_file(self, name: str, content: str) -> Path:
        """Another video of the same name makes it `clip (2).mp4`."""
        given = PurePosixPath(re.sub(_NOT_IN_NAMES, "_", name if name.strip(". ") else "video"))
        stem = given.stem.encode()[:_LONGEST_STEM_BYTES].decode(errors="ignore")
        stems = chain([stem], (f"{stem} ({number})" for number in count(2)))
        files = (self._folder / (each + given.suffix[:_LONGEST_SUFFIX]) for each in stems)
        return next(file for file in files if not file.exists() or fingerprint(file) == content)

    def _put(self, file: str, content: str | None, results: Sequence[CaptionSet]) -> ListedClip:
        """These take the place of any results for `file`. Returns the first of their clips."""
        named = [replace(result, id=Path(file).stem, path=file, fingerprint=content) for result in results]
        others = [clip.original for clip in self.clips if clip.file != file]
        place = next((index for index, clip in enumerate(self.clips) if clip.file == file), len(others))
        self._write([*others[:place], *named, *others[place:]])
        return self.clips[place]

    def _write(self, results: Sequence[CaptionSet]) -> None:
        pinned = [replace(result, corrections_key=self.corrections.key_of(result)) for result in results]
        write_atomically(self.path, render(pinned, "jsonl", self.path.parent))
        self.refresh()


def _is_same_video(one: ListedClip, other: ListedClip) -> bool:
    return (one.file, one.original.fingerprint) == (other.file, other.original.fingerprint)
