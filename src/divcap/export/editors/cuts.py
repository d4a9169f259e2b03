"""What both kinds of timeline hold: a cut for each result, end to end, with markers."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from divcap.export.common import name_of, one_line, utf8
from divcap.export.editors.timecodes import first_frame, frame_range
from divcap.results import CaptionSet

# For results from before the channels were recorded. Sound that is not there does less harm than none.
_USUAL_CHANNELS = 2


@dataclass(frozen=True)
class Marker:
    """`name` is one line, and `comment` begins with it."""

    frames: range
    name: str
    comment: str
    colour: str


@dataclass(frozen=True)
class Cut:
    """A stretch of a video. Frames count from timecode zero, and `available` are all that the file has."""

    result: CaptionSet
    name: str
    url: str
    frames: range
    available: range
    channels: int
    markers: list[Marker]


def cuts_of(results: Iterable[CaptionSet]) -> list[Cut]:
    """Blank scenes stay, without a marker, so that a video's scenes add up to the video."""
    placeable = [result for result in results if result.error is None and (result.path or result.captions)]
    lengths: dict[str, float] = {}
    for result in placeable:
        name = name_of(result)
        lengths[name] = max(lengths.get(name, 0), result.video_seconds or 0, result.end or 0)
    return [_cut(result, lengths[name_of(result)]) for result in placeable]


def _cut(result: CaptionSet, video_seconds: float) -> Cut:
    path = Path(name_of(result))
    frames = _frames(result, result.start, result.end)
    whole = _frames(result, 0, video_seconds)
    return Cut(
        result=result,
        name=_text(path.name),
        # A video that was uploaded to the page is known only by its name.
        url=path.as_uri() if path.is_absolute() else quote(utf8(path.as_posix())),
        frames=frames,
        available=range(whole.start, max(whole.stop, frames.stop)),
        channels=_USUAL_CHANNELS if result.sound_channels is None else result.sound_channels,
        markers=list(_markers(result, frames)),
    )


def _markers(result: CaptionSet, frames: range) -> Iterator[Marker]:
    """Editors keep one marker on a frame, so speech that starts on a marked frame is put on the next."""
    free = frames.start
    if result.captions and not result.is_blank:
        texts = [_text(caption.text) for caption in result.captions]
        yield Marker(frames, texts[0], "\n".join(texts), "GREEN")
        free += 1
    for said in result.speech or ():
        heard = _frames(result, said.start, said.end)
        if heard.start < frames.stop and frames.start < heard.stop:
            start = min(max(heard.start, free), frames.stop - 1)
            text = f"Said: {_text(said.text)}"
            yield Marker(range(start, max(min(heard.stop, frames.stop), start + 1)), text, text, "BLUE")
            free = start + 1


def _frames(result: CaptionSet, start: float | None, end: float | None) -> range:
    first, count = frame_range(result, start, end)
    first += first_frame(result)
    return range(first, first + count)


def _text(text: str) -> str:
    return utf8(one_line(text)).decode()
