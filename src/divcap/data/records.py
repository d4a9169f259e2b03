"""The one record type that every annotation and prediction file is read into."""

from dataclasses import dataclass

_SPLIT_NAMES = {
    "train": ("train", "training", "restval"),
    "val": ("val", "valid", "validate", "validation", "dev"),
    "test": ("test", "testing", "public_test"),
}
SPLIT_OF_NAME = {name: split for split, names in _SPLIT_NAMES.items() for name in names}


@dataclass(frozen=True)
class Record:
    """The captions of one video, in the file's order.

    `split` is "train", "val", "test", or None where the file names none. A caption may be empty.
    `aliases` are the video's other names, such as MSVD's `vid1` or the path in a results file. `error` is
    set on a line of results that reports a failed video; such a record has no captions.
    """

    id: str
    captions: tuple[str, ...]
    split: str | None = None
    aliases: tuple[str, ...] = ()
    error: str | None = None
