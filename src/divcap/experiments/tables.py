"""An experiment's results as Markdown."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

_RELEVANCE = {
    "bleu4": "BLEU-4",
    "meteor": "METEOR",
    "rouge_l": "ROUGE-L",
    "cider": "CIDEr",
    "meaning": "meaning",
}
_DIVERSITY = {"div1": "Div-1", "div2": "Div-2", "mbleu": "m-BLEU", "self_cider": "self-CIDEr"}
_GROUPS = {"top1": "top-1", "oracle": "oracle", "mean": "mean", "consensus": "consensus"}
_HEADLINE = {f"{label} CIDEr": (group, "cider") for group, label in _GROUPS.items()}
_HEADLINE["self-CIDEr"] = ("diversity", "self_cider")
_LEGEND = "Scores are times 100, and CIDEr is CIDEr-D. Brackets hold 95% bootstrap intervals over videos."
_SEEDS = "Trained variants are means over seeds, and their brackets also hold the spread between those."
_EXAMPLES = 2

Row = dict[str, str | None]


def render(title: str, outcomes: Mapping[str, dict[str, Any]], baseline: str | None) -> str:
    """A table, column or row that would be empty is left out."""
    tables: dict[str, dict[str, Row]] = {}
    for name, outcome in outcomes.items():
        for heading, row in _rows(outcome, baseline).items():
            tables.setdefault(heading, {})[name] = row
    parts = [f"# {_plain(title)}", _LEGEND]
    if any("seeds" in outcome for outcome in outcomes.values()):
        parts.append(_SEEDS)
    parts += [f"## {heading}\n\n{text}" for heading, rows in tables.items() if (text := _table(rows))]
    return "\n\n".join(parts) + "\n"


def render_examples(sets: Mapping[str, Mapping[str, Sequence[str]]]) -> str:
    """Each variant's captions for the first videos."""
    return "\n".join(
        f"## {_plain(name)}: {_plain(video)}\n\n" + "".join(f"- {_plain(text)}\n" for text in videos[video])
        for name, videos in sets.items()
        for video in sorted(videos)[:_EXAMPLES]
    )


def _rows(outcome: dict[str, Any], baseline: str | None) -> dict[str, Row]:
    scores = outcome["scores"]
    transfer = outcome.get("transfer", {})
    sizes = outcome.get("sizes") or {}
    rows: dict[str, Row] = {"Summary": {label: _bounded(scores, *key) for label, key in _HEADLINE.items()}}
    rows["Summary"]["distinct slots"] = _number(outcome.get("distinct_slots"))
    rows[f"Difference from {_plain(baseline or '')}, paired"] = {
        label: _change((outcome.get("difference", {}).get(group) or {}).get(metric))
        for label, (group, metric) in _HEADLINE.items()
    }
    for group, heading in _GROUPS.items():
        rows[f"Relevance: {heading}"] = _plainly(scores, group, _RELEVANCE)
    rows["Diversity"] = _plainly(scores, "diversity", _DIVERSITY)
    rows["Transfer"] = {label: _bounded(transfer, *key) for label, key in _HEADLINE.items()}
    rows["Transfer"]["top-1 meaning"] = _bounded(transfer, "top1", "meaning")
    rows["Transfer: oracle and diversity"] = _plainly(transfer, "oracle", _RELEVANCE) | _plainly(
        transfer, "diversity", _DIVERSITY
    )
    rows["Training"] = {
        "trained parameters": f"{sizes['parameters'] / 1e6:.1f}M" if sizes else None,
        "steps": str(sizes["steps"]) if sizes else None,
        "last caption loss": _number((outcome.get("history") or [{}])[-1].get("caption_loss")),
        "processor minutes": _number(outcome["processor_seconds"] / 60)
        if "processor_seconds" in outcome
        else None,
    }
    return rows


def _number(value: float | None) -> str | None:
    return None if value is None else f"{value:.1f}"


def _plainly(scores: dict[str, Any], group: str, labels: Mapping[str, str]) -> Row:
    return {label: _number(scores.get(group, {}).get(metric)) for metric, label in labels.items()}


def _bounded(scores: dict[str, Any], group: str, metric: str) -> str | None:
    if (value := _number(scores.get(group, {}).get(metric))) is None:
        return None
    bounds = scores["intervals"][group][metric]
    return f"{value} [{bounds[0]:.1f}, {bounds[1]:.1f}]" if bounds else value


def _change(change: dict[str, Any] | None) -> str | None:
    if not change:
        return None
    bounds = " [{:+.1f}, {:+.1f}]".format(*change["interval"]) if change["interval"] else ""
    return f"{change['value']:+.1f}{bounds}"


def _table(rows: Mapping[str, Row]) -> str:
    columns = [column for column in next(iter(rows.values())) if any(row[column] for row in rows.values())]
    lines = [["", *columns], ["---"] * (len(columns) + 1)]
    lines += [
        [_plain(name), *(row[c] or "" for c in columns)] for name, row in rows.items() if any(row.values())
    ]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines) if columns else ""


def _plain(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&])", r"\\\1", " ".join(text.split()))
