"""The columns that the user has named, for all the captions files that one command reads."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path

from divcap.data.sidecars import Reading
from divcap.errors import UsageError, name_a_few


@dataclass(frozen=True)
class ColumnChoice:
    """`used` gathers the names that some file has had. `required_in` is a file that must have them all.

    `sidecars` says how to read the lines of a `.txt` sidecar. Without it, each file's text decides.
    """

    id: str | None = None
    captions: tuple[str, ...] = ()
    required_in: Path | None = None
    sidecars: Reading | None = None
    used: set[str] = field(default_factory=set)

    def require_used(self, place: object) -> None:
        if unused := [repr(name) for name in (self.id, *self.captions) if name and name not in self.used]:
            raise UsageError(f"there is no column {name_a_few(unused)} in {place}")


_CHOICE: ContextVar[ColumnChoice | None] = ContextVar("columns", default=None)
_NO_CHOICE = ColumnChoice()


def column_choice() -> ColumnChoice:
    return _CHOICE.get() or _NO_CHOICE


@contextmanager
def named_columns(
    id_column: str | None = None,
    caption_columns: str | Sequence[str] | None = None,
    required_in: str | os.PathLike[str] | None = None,
    *,
    sidecars: Reading | None = None,
) -> Iterator[None]:
    """Within the block, each captions file that has a column or key of such a name is read by it.

    A name that no file had is a UsageError at the end or, with `required_in`, once that file is read.
    `sidecars` is "lines" if each line of a `.txt` sidecar is a caption, or "whole" if the file is one.
    """
    captions = (caption_columns,) if isinstance(caption_columns, str) else tuple(caption_columns or ())
    choice = ColumnChoice(id_column, captions, Path(required_in) if required_in else None, sidecars)
    token = _CHOICE.set(choice)
    try:
        yield
    finally:
        _CHOICE.reset(token)
    choice.require_used("the captions files")
