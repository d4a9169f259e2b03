"""Seconds as an editor's frames."""

import re
from fractions import Fraction

from divcap.errors import InputError
from divcap.export.common import name_of
from divcap.results import CaptionSet

_DROP_FRAME_RATES = (Fraction(30000, 1001), Fraction(60000, 1001))
_TIMECODE = re.compile(r"(\d\d):(\d\d):(\d\d)([:;])(\d{2,3})")


def rate_of(result: CaptionSet) -> Fraction:
    try:
        if (rate := Fraction(result.frame_rate or "")) > 0:
            return rate
    except (ValueError, ZeroDivisionError):
        pass
    cause = "its result has no frame rate, which an editor needs; caption the video file again"
    raise InputError(name_of(result), cause)


def is_drop_frame(result: CaptionSet) -> bool:
    return ";" in (result.timecode or "") and rate_of(result) in _DROP_FRAME_RATES


def first_frame(result: CaptionSet) -> int:
    """The frames from timecode zero to the video's first. Drop-frame skips labels in nine minutes of ten."""
    if not result.timecode:
        return 0
    if not (found := _TIMECODE.fullmatch(result.timecode)):
        raise InputError(name_of(result), f"{result.timecode!r} is not a timecode such as 01:00:00:00")
    hours, minutes, seconds, frames = map(int, found.group(1, 2, 3, 5))
    nominal = round(rate_of(result))
    minutes += 60 * hours
    skipped = nominal // 15 * (minutes - minutes // 10) if is_drop_frame(result) else 0
    return (60 * minutes + seconds) * nominal + frames - skipped


def frame_range(result: CaptionSet, start: float | None, end: float | None) -> tuple[int, int]:
    """Seconds in the result's video as its first frame, from 0, and a number of frames."""
    if start is None or end is None:
        raise InputError(name_of(result), "its result has no start and end times, which an editor needs")
    rate = rate_of(result)
    first = max(round(start * rate), 0)
    return first, max(round(end * rate) - first, 1)
