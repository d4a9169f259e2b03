"""Scoring captions with times span by span. Each span of the references then counts as a video."""

from dataclasses import replace

from divcap.data import Record, match_records
from divcap.data.records import Span
from divcap.metrics.inputs import Notes

# The lowest of the thresholds in ActivityNet Captions' own scorer.
LEAST_OVERLAP = 0.3


def by_span(
    references: list[Record], systems: dict[str, list[Record]], notes: Notes
) -> tuple[list[Record], dict[str, list[Record]]]:
    """Both sides, with each video that has times on both as a record for each span.

    A span of the references gets the predicted span that overlaps it most, as a share of their union.
    """
    if not any(record.spans for side in (references, *systems.values()) for record in side):
        return references, systems
    partners = {label: match_records(references, system) for label, system in systems.items()}
    divided = {
        id(reference)
        for label, system in systems.items()
        for prediction, reference in zip(system, partners[label], strict=True)
        if reference and reference.spans and prediction.spans
    }
    split_systems: dict[str, list[Record]] = {label: [] for label in systems}
    for label, system in systems.items():
        joined = []
        for prediction, reference in zip(system, partners[label], strict=True):
            if reference and id(reference) in divided:
                split_systems[label] += _answers(prediction, reference)
                continue
            split_systems[label].append(prediction)
            if reference and max(len(reference.by_span()), len(prediction.by_span())) > 1:
                joined.append(reference.id)
        notes.about(
            joined, f"videos with times in only the {label} or the references, whose scenes were joined"
        )
    split_references = [
        part for record in references for part in (record.parts() if id(record) in divided else [record])
    ]
    return split_references, split_systems


def _answers(prediction: Record, reference: Record) -> list[Record]:
    """The predicted captions under the names of the reference's parts, and then those that fit no part."""
    offered = prediction.by_span()
    answers = []
    unused = dict(zip(offered, replace(prediction, aliases=()).parts(), strict=True))
    for span, part in zip(reference.by_span(), reference.parts(), strict=True):
        overlaps = {other: _overlap(span, other) for other in offered}
        best = max(overlaps, key=overlaps.__getitem__)
        if overlaps[best] >= LEAST_OVERLAP:
            answers.append(replace(part, captions=offered[best], error=prediction.error))
            unused.pop(best, None)
    return answers + list(unused.values())


def _overlap(one: Span | None, other: Span | None) -> float:
    """Intersection over union. A caption of the whole video only just fits any span."""
    if one is None or other is None:
        return 1.0 if one == other else LEAST_OVERLAP
    return (min(one[1], other[1]) - max(one[0], other[0])) / (max(one[1], other[1]) - min(one[0], other[0]))
