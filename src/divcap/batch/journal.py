"""A JSON Lines results file that grows as work finishes. `resuming` says where a run carries on in it."""

import os
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from io import FileIO
from pathlib import Path
from typing import Any, Self

from divcap.data.result_rows import iter_rows
from divcap.errors import InputError, ModelError
from divcap.export.common import json_line
from divcap.export.plain import write_jsonl
from divcap.results import CaptionSet
from divcap.storage.files import atomic_path

_LINE_START = b'{"format": '
_STUB_BYTES = 1 << 16
_SECONDS_BETWEEN_SYNCS = 2


class Journal:
    """Takes results that have this `signature`. Use it while holding the output's lock."""

    def __init__(self, path: Path, signature: str) -> None:
        self.path = path
        self.signature = signature
        self._synced = time.monotonic()
        with self._writing():
            path.parent.mkdir(parents=True, exist_ok=True)
            self._file = FileIO(path, "a+")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._file.closed:
            return  # A rewrite failed, and has left the file as it was.
        with self._file, self._writing():
            os.fsync(self._file.fileno())
            is_empty = self._file.seek(0, os.SEEK_END) == 0
        # A run that failed before its first result leaves nothing that looks like output.
        if is_empty:
            self.path.unlink(missing_ok=True)

    def rows(self) -> Iterator[tuple[dict[str, Any], CaptionSet]]:
        """Each whole line, as its JSON object and as a result."""
        self._file.seek(0)
        head = self._file.read(_STUB_BYTES)
        # A power cut can leave a few bytes and then zeros, which would be mistaken for UTF-16 or UTF-32.
        if len(head) == _STUB_BYTES or not _LINE_START.startswith(head.rstrip(b"\0")):
            yield from iter_rows(self.path, unfinished_ok=True)

    def results(self) -> Iterator[CaptionSet]:
        return (result for _, result in self.rows())

    def add(self, results: list[CaptionSet]) -> None:
        """Append these results: all of them or, if the disk is full, none."""
        if other := {result.signature for result in results} - {self.signature}:
            raise ModelError(
                "workers disagree about the model or its settings; on mixed hardware, set --precision\n"
                f"  one:     {self.signature}\n  another: {other.pop()}"
            )
        data = memoryview(b"".join(write_jsonl(results, self.path.parent)))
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

    def clear(self) -> None:
        with self._writing():
            self._file.truncate(0)

    def ends_cleanly(self, *, has_results: bool) -> bool:
        """Whether a line can be appended as the file is. Raises InputError if it is another program's."""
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

    def rewrite(self, rows: Iterable[dict[str, Any]]) -> None:
        """Replace the whole file with `rows`, which may be read from it meanwhile."""
        with atomic_path(self.path) as temporary, temporary.open("wb") as file:
            file.writelines(map(json_line, rows))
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
