"""OpenTimelineIO: a picture track, a sound track under it, and markers."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from divcap.export.common import utf8
from divcap.export.editors.cuts import Cut, Marker, cuts_of
from divcap.export.editors.timecodes import rate_of
from divcap.results import CaptionSet


def write_otio(results: Iterable[CaptionSet], folder: Path) -> Iterator[bytes]:
    from opentimelineio import adapters, schema

    cuts = cuts_of(results)
    pictures = schema.Track("V1", [_clip(cut, cut.markers) for cut in cuts])
    timeline = schema.Timeline("divcap", [pictures])
    if any(cut.channels for cut in cuts):
        sounds = [
            _clip(cut, []) if cut.channels else schema.Gap(duration=_range(cut.frames, _rate(cut)).duration)
            for cut in cuts
        ]
        timeline.tracks.append(schema.Track("A1", sounds, kind=schema.TrackKind.Audio))
    timeline.tracks.markers.extend(_guides(cuts, timeline.duration().rate))
    yield utf8(adapters.write_to_string(timeline, "otio_json") + "\n")


def _guides(cuts: list[Cut], rate: float) -> Iterator[Any]:
    """The markers again, in the timeline's own time.

    Kdenlive adds a clip's start to the times of its markers, which have it already. These it places rightly.
    """
    seconds = 0.0
    for cut in cuts:
        own_rate = _rate(cut)
        for marker in cut.markers:
            first = round((seconds + (marker.frames.start - cut.frames.start) / own_rate) * rate)
            count = max(round(len(marker.frames) / own_rate * rate), 1)
            yield _marker(marker, _range(range(first, first + count), rate))
        seconds += len(cut.frames) / own_rate


def _clip(cut: Cut, markers: list[Marker]) -> Any:
    from opentimelineio import schema

    rate = _rate(cut)
    media = schema.ExternalReference(cut.url, _range(cut.available, rate))
    clip = schema.Clip(cut.name, media, _range(cut.frames, rate))
    clip.markers.extend(_marker(marker, _range(marker.frames, rate)) for marker in markers)
    return clip


def _marker(marker: Marker, times: Any) -> Any:
    from opentimelineio import schema

    # Kdenlive shows the comment and not the name.
    return schema.Marker(marker.name, times, marker.colour, comment=marker.comment)


def _range(frames: range, rate: float) -> Any:
    from opentimelineio.opentime import RationalTime, TimeRange

    return TimeRange(RationalTime(frames.start, rate), RationalTime(len(frames), rate))


def _rate(cut: Cut) -> float:
    return float(rate_of(cut.result))
