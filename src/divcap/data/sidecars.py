"""A `.txt` file beside a video. Its lines are several captions, or one that was wrapped."""

import re
from itertools import pairwise
from typing import Literal

Reading = Literal["lines", "whole"]

_ENDS_A_SENTENCE = re.compile(r"[.!?。\u2026][\"'\u201d)]*$")
_HANGS = re.compile(r"(?:[,;:]|\b(?:a|an|the|and|or|but|of|its|their|while|which|whose|is|are))$")
_OPENS_A_CAPTION = re.compile(r"(?:an?|the|there|two|three|some\w*|several|people|this)\b", re.IGNORECASE)
_REFERS_BACK = re.compile(r"(?:It|Its|He|She|They|His|Her|Their|Then|Meanwhile)\b")


def reading_of(lines: list[str]) -> Reading | None:
    """How a sidecar's stripped, non-blank lines are meant, or None if that is unclear."""
    breaks = list(pairwise(lines))
    if not breaks:
        return "lines"
    is_prose = _ENDS_A_SENTENCE.search(lines[-1]) is not None
    in_sentences = sum(_is_inside_a_sentence(*pair, is_prose) for pair in breaks)
    if 2 * in_sentences >= len(breaks):
        return "whole"
    # A long list has a few sloppy lines, which say nothing about it.
    doubts = sum(
        bool(
            _HANGS.search(above)
            or _REFERS_BACK.match(below)
            or (is_prose and not _ENDS_A_SENTENCE.search(above))
        )
        for above, below in breaks
    )
    return None if 4 * doubts > len(breaks) else "lines"


def _is_inside_a_sentence(above: str, below: str, is_prose: bool) -> bool:
    if _ENDS_A_SENTENCE.search(above):
        return False
    if _OPENS_A_CAPTION.match(below):
        return is_prose and _HANGS.search(above) is not None
    return _HANGS.search(above) is not None or (is_prose and below[0].islower())
