"""The one record type that every annotation and prediction file is read into."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import compress

_SPLIT_NAMES = {
    "train": ("train", "training", "restval"),
    "val": ("val", "valid", "validate", "validation", "dev"),
    "test": ("test", "testing", "public_test"),
}
SPLIT_OF_NAME = {name: split for split, names in _SPLIT_NAMES.items() for name in names}
# As MSVD and VATEX name a clip: its YouTube id, and its first and last second.
YOUTUBE_CLIP = re.compile(r"([\w-]{11})_\d+_\d+")

# A start and an end, in seconds from a video's first frame.
Span = tuple[float, float]


@dataclass(frozen=True)
class Record:
    """The captions of one video, in the file's order.

    `split` is "train", "val", "test", or None where the file names none. A caption may be empty.
    `aliases` are the video's other names, such as MSVD's `vid1` or the path in a results file. `error` is
    set on a line of results that reports a failed video; such a record has no captions. `source` names the
    video that this one was cut from, where the file says. If the file gives times, `spans` has one for each
    caption, or None for a caption of the whole video.
    """

    id: str
    captions: tuple[str, ...]
    split: str | None = None
    aliases: tuple[str, ...] = ()
    error: str | None = None
    source: str | None = field(default=None, compare=False)
    spans: tuple[Span | None, ...] = ()

    def by_span(self) -> dict[Span | None, tuple[str, ...]]:
        """The captions of each span, in order of time. Those of the whole video come first, under None."""
        if not self.spans:
            return {None: self.captions}
        groups: dict[Span | None, list[str]] = {}
        for span, caption in zip(self.spans, self.captions, strict=True):
            groups.setdefault(span, []).append(caption)
        return {span: tuple(groups[span]) for span in sorted(groups, key=lambda span: span or ())}

    def parts(self) -> list["Record"]:
        """A record without times for each item of `by_span`, with a name such as `beach#2.5-4`."""
        parts = []
        for span, captions in self.by_span().items():
            name, *aliases = (name_of_part(name, span) for name in (self.id, *self.aliases))
            parts.append(replace(self, id=name, aliases=tuple(aliases), captions=captions, spans=()))
        return parts

    def keeping(self, is_kept: Callable[[str], object]) -> "Record":
        """This record with only some of its captions."""
        kept = [bool(is_kept(caption)) for caption in self.captions]
        return replace(
            self, captions=tuple(compress(self.captions, kept)), spans=tuple(compress(self.spans, kept))
        )


def name_of_part(video: str, span: Span | None) -> str:
    return video if span is None else f"{video}#{span[0]:.10g}-{span[1]:.10g}"
