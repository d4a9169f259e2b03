"""Which earlier line of a set's manifest each shot had, so that a person's work on it follows the shot.

A clip's own content changes with its frame rate and size. Its footage does not, and its times change little.
"""

from collections import defaultdict
from collections.abc import Sequence

from divcap.batch.sets.shots import Shot
from divcap.data.corrections import Corrections
from divcap.data.identity import Identity, Span, overlap, pair_videos
from divcap.export.training_set import is_clip, shot_of
from divcap.results import CaptionSet

# Of the time that two clips cover, the share that is in both if one stands for the other. A clip of 81 frames
# has two thirds of its footage when it is cut again at 24 frames a second in place of 16.
_SAME_CLIP = 0.6


def link(shots: Sequence[Shot], lines: Sequence[CaptionSet], corrections: Corrections) -> list[CaptionSet]:
    """Set each shot's `earlier` lines, newest first, and what a person has decided of it.

    Returns the lines of footage that none of `shots` is from, and that none has taken the place of.
    """
    of_footage = defaultdict[Identity, list[Shot]](list)
    for shot in shots:
        shot.earlier = []
        of_footage[Identity.of(shot.found)].append(shot)
    left = defaultdict[Identity, list[CaptionSet]](list)
    for line in lines:
        if facts := shot_of(line):
            source = Identity((facts["source"],), facts.get("fingerprint"), facts.get("pictures_digest"))
            left[source].append(line)
    # Lines that were set aside may know the same footage by an older name, and get a round of their own.
    present = {footage: footage for footage in of_footage}
    is_first_round = True
    while pairs := pair_videos({source: source for source in left}, present).pairs:
        for source, footage in pairs.items():
            _link_spans(of_footage[footage], left.pop(source), corrections, is_first_round)
        is_first_round = False
    # Where no digest was kept, equal measures at one place show that the footage was only retagged.
    at_place = {footage.places: shots for footage, shots in of_footage.items()}
    for source, lines in left.items():
        shots = [] if source.pictures_digest else at_place.get(source.places, [])
        measured = [(shot.span, shot.found.extra["measures"]) for shot in shots]
        if shots and all((_span(line), line.extra["shot"].get("measures")) in measured for line in lines):
            _link_spans(shots, lines, corrections, is_first_round=False)
    return [line for source, lines in left.items() if source.places not in at_place for line in lines]


def _link_spans(
    shots: Sequence[Shot], lines: Sequence[CaptionSet], corrections: Corrections, is_first_round: bool
) -> None:
    by_span = {shot.span: shot for shot in shots}
    for line in lines:
        span = _span(line)
        shot = by_span.get(span) or next((shot for shot in shots if _is_same_clip(shot.span, span)), None)
        if shot and (is_first_round or not (shot.earlier_clip and shot.earlier_clip.corrections_key)):
            shot.earlier.append(line)
        elif not shot and is_clip(line) and corrections.apply(line).is_rejected:
            for other in shots:
                if overlap(other.span, span) >= min(other.seconds, span[1] - span[0]) / 2:
                    other.overlaps_rejected = True
    for shot in shots:
        shot.is_rejected = bool(shot.earlier_clip and corrections.apply(shot.earlier_clip).is_rejected)


def _is_same_clip(one: Span, other: Span) -> bool:
    return overlap(one, other) >= _SAME_CLIP * (max(one[1], other[1]) - min(one[0], other[0]))


def _span(line: CaptionSet) -> Span:
    return line.extra["shot"]["start"], line.extra["shot"]["end"]
