"""JSON and JSON Lines: lists of rows, maps of id to captions, and the MSR-VTT and COCO layouts."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from divcap.data.matching import has_media_extension
from divcap.data.parsers.collector import Collector
from divcap.data.parsers.conversations import conversation_key
from divcap.data.parsers.fields import Layout, RowError, as_id, layout_of, plain_name
from divcap.data.records import SPLIT_OF_NAME
from divcap.errors import InputError

_START = re.compile(r"\s*+(?:(?://|#|/\*).*\n\s*+)*+(?:\{\s*[\"'}]|\[\s*(?:[\[{\"\]]|\d+\s*,)|[\[{]\s*\Z)")
_NOT_SPACE = re.compile(r"\S")
_STRING_OR_BRACE = re.compile(r'"(?:[^"\\]++|\\.)*+"|[{}]')
_MOST_COLUMNS = 500
_WRAPPERS = (
    "annotations",
    "sentences",
    "results",
    "predictions",
    "data",
    "captions",
    "images",
    "videos",
    "database",
)


class _Object(dict[str, Any]):
    """A JSON object that knows how many objects closed before it, from which its line can be found."""

    __slots__ = ("number",)
    number: int


def looks_like_json(text: str) -> bool:
    return _START.match(text) is not None


def read_json(path: Path, text: str, collector: Collector) -> None:
    _Reader(path, text, collector).read()


class _Reader:
    def __init__(self, path: Path, text: str, collector: Collector) -> None:
        self._path = path
        self._text = text
        self._collector = collector
        self._objects = 0
        # Where the work stands, for the line of an error: an object's number and, in a map, the key.
        self._at: tuple[int | None, str | None] = (None, None)

    def read(self) -> None:
        start = 0
        try:
            for start, value in self._values():  # noqa: B007
                self._at = (None, None)
                self._read_value(value, {})
        except json.JSONDecodeError as error:
            cause = f"invalid JSON at column {error.colno}: {_explain(error)}"
            raise InputError(self._path, cause, error.lineno) from error
        except RowError as error:
            line = self._text.count("\n", 0, self._offset(start)) + 1
            raise InputError(self._path, str(error), line) from error
        except (RecursionError, ValueError) as error:
            raise InputError(self._path, "the JSON is nested too deeply, or a number is too long") from error

    def _values(self) -> Iterator[tuple[int, Any]]:
        decoder = json.JSONDecoder(object_pairs_hook=self._make_object)
        position = 0
        while found := _NOT_SPACE.search(self._text, position):
            start = found.start()
            try:
                value, position = decoder.raw_decode(self._text, start)
            except json.JSONDecodeError as error:
                # A line of JSON Lines that is cut short is noticed only on the line after it.
                line_end = self._text.find("\n", start, error.pos)
                if line_end > start + 1 and self._text[line_end : error.pos].isspace():
                    raise json.JSONDecodeError("the line is cut short", self._text, line_end) from None
                raise
            yield start, value

    def _make_object(self, pairs: list[tuple[str, Any]]) -> _Object:
        made = _Object(pairs)
        made.number = self._objects
        self._objects += 1
        if len(made) < len(pairs):
            [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
            self._at = (made.number, key)
            raise RowError(f"the key {key!r} appears twice in one object; join its values")
        return made

    def _offset(self, default: int) -> int:
        number, key = self._at
        if number is None:
            return default
        # For each open object, where it starts or, once seen, where it has the key.
        open_objects: list[int] = []
        for match in _STRING_OR_BRACE.finditer(self._text):
            if match[0] == "{":
                open_objects.append(match.start())
            elif match[0] == "}":
                offset = open_objects.pop()
                if (number := number - 1) < 0:
                    return offset
            elif key is not None and open_objects and json.loads(match[0]) == key:
                open_objects[-1] = match.start()
        return default

    def _read_value(self, value: Any, shared: dict[str, Any]) -> None:
        if isinstance(value, list):
            for item in value:
                self._add(item, shared)
        elif not isinstance(value, _Object):
            raise RowError("expected a JSON object or list")
        elif _is_row(value):
            self._add(value, shared)
        elif _is_columns(value):
            self._add_columns(value, shared)
        elif _holds_rows(value.get("videos")) and isinstance(value.get("sentences"), list):
            self._join(value["videos"], "video_id", value["sentences"], "video_id")
        elif _holds_rows(value.get("images")) and isinstance(value.get("annotations"), list):
            self._join(value["images"], "id", value["annotations"], "image_id")
        elif wrapper := next((key for key in _WRAPPERS if _holds_videos(value.get(key))), None):
            self._read_value(value[wrapper], shared)
        elif value and all(key in SPLIT_OF_NAME and self._holds_a_split(part) for key, part in value.items()):
            for split, part in value.items():
                self._read_value(part, {"split": split})
        else:
            for name, captions in value.items():
                self._at = (value.number, name)
                row = dict(captions) if isinstance(captions, dict) else {"captions": captions}
                self._collector.add(shared | row | {"video_id": name})

    def _holds_a_split(self, part: Any) -> bool:
        """A video may be called "test", so a list under that key is one of ids only if none is a sentence."""
        if self._collector.need_captions or not isinstance(part, list):
            return _holds_videos(part)
        return _holds_videos(part) or all(
            " " not in name or has_media_extension(name) for name in map(str, part)
        )

    def _add(self, row: Any, shared: dict[str, Any]) -> None:
        if isinstance(row, list) and len(row) == 2:
            self._collector.add(shared | {"id": row[0], "captions": row[1]})
        elif isinstance(row, str | int) and not self._collector.need_captions:
            self._collector.add(shared | {"id": row})
        else:
            self._collector.add(shared | self._visit(row))

    def _add_columns(self, table: _Object, shared: dict[str, Any]) -> None:
        """A list or object for each column, as pandas and Hugging Face data sets write a table."""
        self._at = (table.number, None)
        columns = {
            key: column if isinstance(column, dict) else dict(enumerate(column))
            for key, column in table.items()
            if isinstance(column, list | dict)
        }
        first = next(iter(columns.values()))
        if any(column.keys() != first.keys() for column in columns.values()):
            raise RowError("the columns differ in length")
        for index in first:
            self._collector.add(shared | {key: column[index] for key, column in columns.items()})

    def _visit(self, row: Any) -> _Object:
        if not isinstance(row, _Object):
            raise RowError("each entry of the list must be an object with a video id and captions")
        self._at = (row.number, None)
        return row

    def _join(self, videos: list[Any], own_key: str, sentences: list[Any], foreign_key: str) -> None:
        """One list describes the videos and another holds their captions. The first gives the order."""
        facts = {}
        for video in videos:
            name = as_id(self._visit(video).get(own_key))
            facts[name] = {"split": video.get("split"), "alias": video.get("file_name")}
            self._collector.add({"video_id": name, "captions": [], "url": video.get("url")} | facts[name])
        for sentence in sentences:
            name = as_id(self._visit(sentence).get(foreign_key, sentence.get("video_id")))
            self._collector.add(sentence | {"split": facts.get(name, sentence).get("split")})


def _explain(error: json.JSONDecodeError) -> str:
    """The parser's message or, for the slips of editing by hand, their name."""
    before = error.doc[max(error.pos - 200, 0) : error.pos]
    after = error.doc[error.pos : error.pos + 200]
    if after.startswith(("//", "/*", "#")):
        return "JSON has no comments; remove this one"
    if after.startswith("'"):
        return "JSON needs double quotes; save it with json.dump, not print"
    if after.startswith(("]", "}")) and before.rstrip().endswith(","):
        return "remove the comma before the closing bracket"
    return error.msg.removesuffix(" at")


def _layout(value: dict[str, Any]) -> Layout:
    # A map's keys are video ids, of which there may be millions.
    return layout_of(tuple(value) if len(value) <= _MOST_COLUMNS else ())


def _is_row(value: dict[str, Any]) -> bool:
    if len(value) <= _MOST_COLUMNS and conversation_key(value):
        return True
    layout = _layout(value)
    name = value[layout.ids[0]] if layout.ids else None
    if layout.ids and plain_name(layout.ids[0]) != "name":
        # In a map, a video may well be called "clip", but its value is then a sentence or a list.
        return not isinstance(name, list | dict) and (bool(layout.captions) or " " not in str(name))
    # A data set may have a name and a description of its own.
    return bool(layout.captions) and not any(_holds_videos(value.get(key)) for key in _WRAPPERS)


def _is_columns(value: dict[str, Any]) -> bool:
    layout = _layout(value)
    keys = (*layout.ids[:1], *layout.captions[:1])
    return len(keys) == 2 and all(isinstance(value[key], list | dict) for key in keys)


def _holds_rows(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict)


def _holds_videos(value: Any) -> bool:
    return isinstance(value, dict) or (_holds_rows(value) and bool(_layout(value[0]).ids))
