"""CMX 3600 edit decision lists. OpenTimelineIO's adapter writes no sound, and has locators in source time."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from divcap.errors import UsageError, name_a_few
from divcap.export.common import utf8
from divcap.export.editors.cuts import Cut, cuts_of
from divcap.export.editors.timecodes import is_drop_frame, rate_of
from divcap.results import CaptionSet

_MOST_EVENTS = 999
# Picture alone, with one channel of sound, and with two.
_CHANNELS = ("V", "B", "AA/V")


def write_edl(results: Iterable[CaptionSet], folder: Path) -> Iterator[bytes]:
    if not (cuts := cuts_of(results)):
        return
    if len(cuts) > _MOST_EVENTS:
        raise UsageError(f"an EDL holds {_MOST_EVENTS} events, not {len(cuts):,}; use --format otio")
    timecode = _clock(cuts)
    lines = ["TITLE: divcap", f"FCM: {'DROP' if is_drop_frame(cuts[0].result) else 'NON-DROP'} FRAME", ""]
    record = 0
    for number, cut in enumerate(cuts, 1):
        times = (cut.frames.start, cut.frames.stop, record, record + len(cut.frames))
        channels = _CHANNELS[min(cut.channels, 2)]
        # AX is the reel of a file that came from no tape. Editors then go by the clip's name.
        lines.append(f"{number:03}  AX       {channels:5} C        {' '.join(map(timecode, times))}")
        lines.append(f"* FROM CLIP NAME:  {cut.name}")
        lines.append(f"* FROM CLIP: {cut.url}")
        for marker in cut.markers:
            at = timecode(record + marker.frames.start - cut.frames.start)
            lines.append(f"* LOC: {at} {marker.colour:7} {marker.name.upper()}")
        record += len(cut.frames)
    yield utf8("\n".join(lines) + "\n")


def _clock(cuts: list[Cut]) -> Callable[[int], str]:
    """From a frame's number to its timecode, at the one rate that an EDL has."""
    from opentimelineio.opentime import RationalTime

    clocks = dict.fromkeys(_clock_name(cut.result) for cut in cuts)
    if len(clocks) > 1:
        raise UsageError(f"an EDL has one frame rate, and these have {name_a_few(clocks)}; use --format otio")
    drops = is_drop_frame(cuts[0].result)
    rate = rate_of(cuts[0].result)
    # Non-drop labels are those of the whole rate.
    counted = float(rate if drops else round(rate))
    if abs(counted - rate) > 0.1 or not RationalTime.is_smpte_timecode_rate(counted):
        raise UsageError(f"an EDL has no timecode for {float(rate):g} frames a second; use --format otio")
    return lambda frame: RationalTime(frame, counted).to_timecode(counted, drops)


def _clock_name(result: CaptionSet) -> str:
    rate = f"{float(rate_of(result)):.5g}"
    return f"{rate} drop-frame" if is_drop_frame(result) else rate
