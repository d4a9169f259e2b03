"""divcap's own JSON Lines results, read back into `CaptionSet`s."""

import io
import json
import math
import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from divcap.data.fields import RowError
from divcap.errors import InputError
from divcap.results import RESULT_FORMAT, Caption, CaptionSet, Concept

MAX_LINE_CHARS = 16 * 2**20

_REQUIRED = object()
_KIND_NAMES = {str: "text", int: "a whole number", float: "a finite number", list: "a list"}


def read_results(path: str | os.PathLike[str], *, unfinished_ok: bool = False) -> list[CaptionSet]:
    """Every line of a results file, those that report an error included."""
    return list(iter_results(path, unfinished_ok=unfinished_ok))


def iter_results(path: str | os.PathLike[str], *, unfinished_ok: bool = False) -> Iterator[CaptionSet]:
    """The same as `read_results`, holding one line in memory at a time.

    With `unfinished_ok`, a last line that a killed or still running writer left half written is skipped.
    """
    try:
        with Path(path).open("rb") as file:
            # A shell redirection on Windows writes UTF-16.
            encoding = json.detect_encoding(file.peek(4)[:4])
            lines = io.TextIOWrapper(file, encoding, errors="surrogateescape")
            for number, line in enumerate(iter(partial(lines.readline, MAX_LINE_CHARS + 1), ""), 1):
                if len(line) > MAX_LINE_CHARS:
                    raise InputError(path, f"is longer than the limit of {MAX_LINE_CHARS >> 20} MB", number)
                if not line.strip():
                    continue
                try:
                    yield _caption_set(json.loads(line.lstrip("\ufeff")))
                except (ValueError, RecursionError) as error:
                    if line.endswith("\n") or not unfinished_ok:
                        cause = (
                            "is not a whole line of JSON; expected results from `divcap caption -o x.jsonl`"
                        )
                        raise InputError(path, cause, number) from error
                except RowError as error:
                    raise InputError(path, str(error), number) from error
    except OSError as error:
        raise InputError(path, f"cannot read: {error.strerror or error}") from error
    except UnicodeError as error:
        raise InputError(path, "is not a text file") from error


def check_format(row: dict[str, Any]) -> None:
    version = row.get("format", RESULT_FORMAT)
    if isinstance(version, int | float) and version > RESULT_FORMAT:
        raise RowError(f"has results format {version}, but this divcap reads {RESULT_FORMAT}; upgrade divcap")


def _field(row: Any, key: str, kind: type, default: Any = _REQUIRED) -> Any:
    if not isinstance(row, dict):
        raise RowError(f"expected an object with {key!r}, as `divcap caption -o x.jsonl` writes")
    value = row.get(key)
    if value is None:
        if default is _REQUIRED:
            raise RowError(f"has no {key!r}; expected results from `divcap caption -o x.jsonl`")
        return default
    if kind is float and type(value) is int and abs(value) < 2**53:
        value = float(value)
    elif kind is int and type(value) is float and value.is_integer():
        # pandas writes a column of whole numbers with gaps, such as `scene`, with a decimal point.
        value = int(value)
    if type(value) is not kind or (isinstance(value, float) and not math.isfinite(value)):
        raise RowError(f"{key!r} must be {_KIND_NAMES[kind]}")
    return value


def _concepts(row: Any) -> tuple[Concept, ...]:
    return tuple(
        Concept(_field(concept, "name", str), _field(concept, "probability", float))
        for concept in _field(row, "concepts", list, [])
    )


def _caption_set(row: Any) -> CaptionSet:
    _field(row, "format", int)
    check_format(row)
    error = _field(row, "error", str, None)
    return CaptionSet(
        id=_field(row, "id", str),
        path=_field(row, "path", str, None),
        signature=_field(row, "signature", str),
        captions=tuple(
            Caption(_field(caption, "text", str), _field(caption, "score", float), _concepts(caption))
            for caption in _field(row, "captions", list, _REQUIRED if error is None else [])
        ),
        concepts=_concepts(row),
        scene=_field(row, "scene", int, None),
        start=_field(row, "start", float, None),
        end=_field(row, "end", float, None),
        warnings=tuple(map(str, _field(row, "warnings", list, []))),
        error=error,
    )
