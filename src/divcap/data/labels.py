"""A captions file in which a person has marked each caption as true or false."""

from pathlib import Path
from typing import Any

from divcap.data.parsers.collector import Collector
from divcap.data.parsers.fields import RowError, layout_of
from divcap.data.parsers.json_files import looks_like_json, read_json
from divcap.data.parsers.tables import read_table
from divcap.data.records import Record
from divcap.data.text_files import read_text
from divcap.errors import InputError
from divcap.progress import SILENT, Progress

_COLUMNS = ("true", "istrue", "correct", "label")
_MARKS = {
    **dict.fromkeys(("yes", "y", "true", "t", "1", "1.0"), True),
    **dict.fromkeys(("no", "n", "false", "f", "0", "0.0"), False),
}


class _RowsMarked(Collector):
    """Keeps the rows that have one mark. A row without any is one that nobody has judged."""

    def __init__(self, mark: bool) -> None:
        super().__init__(predicted=True)
        self._mark = mark

    def add(self, row: dict[str, Any]) -> None:
        layout = layout_of(tuple(row))
        if not any(name in layout.key_of for name in _COLUMNS):
            raise RowError("has no column 'true'; add one, with yes or no for each caption")
        value = layout.get(row, *_COLUMNS)
        mark = "" if value is None else str(value).strip().lower()
        if mark and mark not in _MARKS:
            raise RowError(f"the label {str(value)[:40]!r} is neither yes nor no")
        if _MARKS.get(mark) is self._mark:
            super().add(row)


def read_labels(path: Path, progress: Progress = SILENT) -> dict[bool, list[Record]]:
    """The true captions of each video under True, and the false ones under False."""
    text = read_text(path, progress)
    read = read_json if looks_like_json(text) else read_table
    records = {}
    warnings: dict[str, None] = {}
    for mark in (True, False):
        collector = _RowsMarked(mark)
        read(path, text, collector)
        try:
            warnings |= dict.fromkeys(collector.warnings())
        except RowError as error:
            raise InputError(path, str(error)) from error
        records[mark] = collector.records()
    for message in warnings:
        progress.warn(f"{path}: {message}")
    return records
