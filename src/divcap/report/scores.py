"""Human captions and scores for a report's entries."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from divcap.data import match_records
from divcap.errors import InputError, name_a_few
from divcap.metrics import evaluate
from divcap.metrics.inputs import Notes, load_references
from divcap.report.entries import Entry
from divcap.report.legend import Mark

CIDER = "CIDEr"
BEST_CIDER = "Best CIDEr"
_SHOWN = {
    CIDER: ("top1", "cider"),
    BEST_CIDER: ("oracle", "cider"),
    "BLEU-4": ("top1", "bleu4"),
    "ROUGE-L": ("top1", "rouge_l"),
    "Self-CIDEr": ("diversity", "self_cider"),
}
SCORE_MARKS = [
    Mark("b", "", CIDER, "Like BLEU-4 and ROUGE-L, how well the first caption matches the human ones."),
    Mark("b", "", BEST_CIDER, "The same for whichever caption matches them best (an oracle score)."),
    Mark("b", "", "Self-CIDEr", "How much a video's captions differ from each other."),
]


def add_references(entries: Sequence[Entry], path: Path, split: str | None, notes: Notes) -> None:
    """Give each entry its video's human captions."""
    records, _ = load_references(path, notes, split)
    videos = list(dict.fromkeys(entry.video for entry in entries))
    record_of = dict(zip(videos, match_records(records, videos), strict=True))
    if not any(record_of.values()):
        ours, theirs = (name_a_few([record.id for record in side]) for side in (videos, records))
        raise InputError(path, f"has none of the results' videos ({ours}); it has {theirs}")
    notes.about([video.id for video in videos if not record_of[video]], "videos without references")
    for entry in entries:
        entry.references = record.captions if (record := record_of[entry.video]) else ()
    scenes = {entry.video.id: None for entry in entries if entry.references and entry.first.scene is not None}
    notes.about(scenes, "videos split into scenes, not scored as references describe a whole video")


def add_scores(entries: Sequence[Entry], side: int, notes: Notes) -> dict[str, float]:
    """Score one file's captions as `divcap evaluate` does. Returns the overall scores, times 100."""
    # As in `evaluate`, the last of several results for a video counts.
    last = {
        entry.video: entry
        for entry in entries
        if entry.references and side in entry.results and entry.first.scene is None
    }
    scored = {str(n): entry for n, entry in enumerate(last.values()) if entry.results[side].error is None}
    if not scored:
        return {}
    if len(scored) == 1:
        notes.warn("CIDEr is absent: it weighs words by how rare they are among videos, and one was scored")
    evaluation = evaluate(
        {key: [caption.text for caption in entry.results[side].captions] for key, entry in scored.items()},
        {key: entry.references for key, entry in scored.items()},
        meteor=False,
    )
    for key, scores in evaluation.per_video().items():
        scored[key].scores[side] = _shown(scores)
    return _shown(evaluation.scores)


def _shown(scores: Mapping[str, Mapping[str, float | None]]) -> dict[str, float]:
    found = {label: scores.get(group, {}).get(metric) for label, (group, metric) in _SHOWN.items()}
    return {label: value for label, value in found.items() if value is not None}
