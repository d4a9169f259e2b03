"""What the names of columns and JSON keys mean, and how their values are read."""

import ast
import json
import re
import unicodedata
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from divcap.data.columns import column_choice
from divcap.data.records import SPLIT_OF_NAME

MAX_CAPTION_CHARS = 10_000
NAME_THE_COLUMNS = "give --id-column and --caption-column"

# Each list is in order of preference.
_VIDEO_KEYS = ("videoid", "imageid", "clipid", "vid", "vidid", "video", "videoname", "clip", "clipname")
_PATH_KEYS = ("videopath", "path", "filepath", "filename", "videofile", "videofilename", "file", "image")
_VAGUE_KEYS = ("id", "name", "key")
_PREDICTION_KEYS = ("prediction", "predictedcaption", "generatedcaption", "pred", "hypothesis", "hyp")
_REFERENCE_KEYS = ("reference", "referencecaption", "groundtruth", "gtcaption", "gt", "ref")
_TEXT_KEYS = (
    "caption", "encap", "sentence", "description", "text", "videocaption", "captiontext", "prompt", "raw",
    "cap",
)  # fmt: skip
_CAPTION_NAME = re.compile(f"({'|'.join(_PREDICTION_KEYS + _REFERENCE_KEYS + _TEXT_KEYS)})s?(?:en)?\\d*")
_ENGLISH = re.compile(r"\(\s*(?:en|eng|english)\b|[\W_]en(?![a-z])")
_SPREADSHEET_DAMAGE = re.compile(r"#(?:NAME\?|VALUE!|REF!|N/A)|\d(?:[.,]\d+)?E\+\d+")
_LIST_CELL = re.compile(r"\[\s*(?:[{\"'].*[}\"']\s*)?\]", re.DOTALL)


class RowError(Exception):
    """A row cannot be used. Whoever catches this knows the file and the line."""


@dataclass(frozen=True)
class Layout:
    """Which of a row's keys hold what. `ids` is in order of preference, `captions` in the row's order.

    `named` maps the keys that the user chose to the names given. `rivals` are caption columns that differ
    only in a remark, such as a language, and so may not belong together.
    """

    ids: tuple[str, ...]
    captions: tuple[str, ...]
    other_texts: tuple[str, ...]
    key_of: dict[str, str]
    named: dict[str, str]
    rivals: tuple[str, ...]

    def get(self, row: dict[str, Any], *names: str) -> Any:
        """The value under the first of these plain names that the row fills, or None."""
        for name in names:
            if name in self.key_of and (value := row[self.key_of[name]]) not in (None, ""):
                return value
        return None


def plain_name(key: str) -> str:
    """'Video ID', 'video_id' and 'videoID' all give 'videoid'. A remark in brackets is left out."""
    return re.sub(r"\([^()]*\)|[\W_]", "", key.lower())


def layout_of(keys: tuple[str, ...], predicted: bool = False) -> Layout:
    """`predicted` says which side to take where a row holds both a model's captions and people's."""
    choice = column_choice()
    return _layout(keys, predicted, choice.id, choice.captions)


@lru_cache(maxsize=256)
def _layout(keys: tuple[str, ...], predicted: bool, id_name: str | None, names: tuple[str, ...]) -> Layout:
    first, last = (_PREDICTION_KEYS, _REFERENCE_KEYS) if predicted else (_REFERENCE_KEYS, _PREDICTION_KEYS)
    key_of = {plain_name(key): key for key in reversed(keys)}
    named_ids = _called(keys, [id_name] if id_name else [])
    named_texts = _called(keys, names)
    # A name meant for another file must not override our own paths, or take COCO's row numbers for ids.
    if "signature" in keys or "image_id" in keys:
        named_ids = {key: name for key, name in named_ids.items() if key != "id"}
    ids = [key_of[name] for name in (*_VIDEO_KEYS, *_PATH_KEYS, *_VAGUE_KEYS) if name in key_of]
    free = [key for key in keys if key not in named_ids and not named_texts]
    kinds = {key: match[1] for key in free if (match := _CAPTION_NAME.fullmatch(plain_name(key)))}
    best = min(kinds.values(), key=(first + _TEXT_KEYS + last).index, default=None)
    captions = [key for key, kind in kinds.items() if kind == best]
    captions = [key for key in captions if _ENGLISH.search(key.lower())] or captions
    remarks = {(plain_name(key), _remark(key)) for key in captions}
    return Layout(
        ids=tuple(named_ids or (key for key in ids if key not in named_texts)),
        captions=tuple(named_texts or captions),
        other_texts=tuple(key for key in kinds if key not in captions),
        key_of=key_of,
        named=named_ids | named_texts,
        rivals=tuple(captions) if len(remarks) > len(dict(remarks)) else (),
    )


def _called(keys: tuple[str, ...], names: Iterable[str]) -> dict[str, str]:
    """The keys with these names, whatever their case and spacing. Remarks in brackets count here."""
    wanted = {re.sub(r"[\s_]", "", name.lower()): name for name in names}
    return {key: name for key in keys if wanted and (name := wanted.get(re.sub(r"[\s_]", "", key.lower())))}


def _remark(key: str) -> str:
    """The words in a name's brackets, without the digits or letters that only count the columns."""
    return " ".join(re.findall(r"[^\W\d_]{2,}", " ".join(re.findall(r"\(([^()]*)\)", key.lower()))))


def is_vague(key: str) -> bool:
    """Whether a column of this name may number the rows and not the videos."""
    return plain_name(key) in _VAGUE_KEYS


def is_damaged(text: str) -> bool:
    """Whether a spreadsheet has put an error value or a rounded number in place of this text."""
    return _SPREADSHEET_DAMAGE.fullmatch(text) is not None


def as_id(value: Any) -> str:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, bool) or not isinstance(value, str | int):
        raise RowError(f"a video id must be text or a whole number, not {sketch(value)}")
    name = _unguarded(str(value).strip())
    if not name:
        raise RowError("the video id is empty")
    if is_damaged(name):
        raise RowError(f"a spreadsheet has turned a video id into {name!r}; import that column as text")
    return name


def as_seconds(value: Any) -> str:
    """The start or end of an MSVD clip, as it stands in the clip's name."""
    if not (match := re.fullmatch(r"([0-9]+)(?:\.0)?", str(value).strip())):
        raise RowError(f"a clip's start and end must be whole seconds, not {sketch(value)}")
    return match[1]


def as_split(value: Any) -> str | None:
    name = "" if value is None else str(value).strip().lower()
    if name and name not in SPLIT_OF_NAME:
        raise RowError(f"unknown split {sketch(value)}; use train, val or test")
    return SPLIT_OF_NAME.get(name)


def as_captions(value: Any) -> list[str]:
    """Text, an object with the text under a caption's name, or a list of either."""
    if isinstance(value, list | tuple):
        return [caption for item in value for caption in _as_caption(item)]
    return _as_caption(value)


def _as_caption(value: Any) -> list[str]:
    if isinstance(value, dict) and (keys := layout_of(tuple(map(str, value))).captions):
        return [caption for key in keys for caption in as_captions(value[key])]
    if value is None:
        return [""]
    if not isinstance(value, str):
        raise RowError(f"a caption must be text, not {sketch(value)}")
    if len(value) > MAX_CAPTION_CHARS:
        raise RowError(f"a caption has {len(value):,} characters; the limit is {MAX_CAPTION_CHARS:,}")
    # An accent typed as a character of its own would make a different word.
    return [_unguarded(unicodedata.normalize("NFC", value).strip().replace("\xa0", " "))]


def unpack_cell(cell: str) -> Any:
    """A table cell that holds a list, as JSON (SwinBERT) or as Python prints one (pandas), as that list."""
    if not _LIST_CELL.fullmatch(cell):
        if cell.startswith(('[{"', '["', "['")):
            raise RowError("a list of captions is cut short")
        return cell
    try:
        return json.loads(cell)
    except (ValueError, RecursionError):
        # NumPy prints lists without commas, and Python would join their strings into one.
        if re.search(r"(?<![\[,\s\\])['\"]\s+['\"]", cell):
            raise RowError("a list of captions has no commas between its items") from None
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.literal_eval(cell)
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        raise RowError("a list of captions is neither JSON nor a Python list") from None


def _unguarded(text: str) -> str:
    """Undo the apostrophe that keeps a spreadsheet from running text as a formula."""
    return text[1:] if text.startswith(("'=", "'+", "'-", "'@")) else text


def sketch(value: Any) -> str:
    text = repr(value)
    return text if len(text) <= 60 else f"{text[:57]}..."
