"""The report: one HTML file that loads nothing else.

Cards are stored as strings, and only those of the current page become elements. That keeps it quick with
thousands of videos.
"""

import hashlib
import json
import os
from base64 import b64encode
from collections.abc import Sequence
from pathlib import Path
from string import Template
from typing import Any

from divcap.data import iter_results
from divcap.errors import InputError, UsageError, name_a_few
from divcap.metrics.inputs import Notes
from divcap.progress import SILENT, Progress
from divcap.report.cards import asset, card, escape, legend_html
from divcap.report.entries import Entry, dropped_because, file_name, line_up, speech_of
from divcap.report.legend import legend
from divcap.report.scores import BEST_CIDER, CIDER, SCORE_MARKS, add_references, add_scores
from divcap.report.words import lemma_table
from divcap.results import CaptionSet

# Past these, a browser takes too long to open the file, or refuses a string so long.
MOST_RESULTS = 20_000
MOST_CAPTIONS = 400_000
MOST_FRAMES = 100_000
MOST_BYTES = 400 * 2**20

_SORTED_BY = ("Score", CIDER, BEST_CIDER)
_Path = str | os.PathLike[str]


def make_report(
    results: _Path,
    other: _Path | None = None,
    *,
    references: _Path | None = None,
    split: str | None = None,
    videos: _Path | None = None,
    frames: int = 4,
    progress: Progress = SILENT,
) -> str:
    """The HTML of a report on a results file, with `other` beside it if given.

    Args:
        references: human captions, to show and to score against; `split` chooses among them.
        videos: a folder in which to look for videos that have moved.
        frames: how many to show of each video or scene. With 0, no video is read.
    """
    if split and references is None:
        raise UsageError("--split chooses among the references, so it needs --references FILE")
    notes = Notes(progress)
    paths = [Path(path) for path in (results, other) if path is not None]
    entries = line_up([_read(path) for path in paths], notes)
    if not 0 <= frames * len(entries) <= MOST_FRAMES:
        most = MOST_FRAMES // len(entries)
        raise UsageError(f"a report holds at most {MOST_FRAMES:,} frames; give --frames from 0 to {most}")
    overall: list[dict[str, float]] = [{} for _ in paths]
    if references is not None:
        add_references(entries, Path(references), split, notes)
        overall = [add_scores(entries, side, notes) for side in range(len(paths))]
    if frames:
        from divcap.report.strips import add_strips

        add_strips(entries, frames, None if videos is None else Path(videos), notes)

    labels = _labels(paths)
    rows = [_row(entry, labels) for entry in notes.track(entries, "Writing the report")]
    data = _embedded({"rows": rows, "lemmas": lemma_table(text for row in rows for text in row["texts"])})
    if len(data) > MOST_BYTES:
        cause = f"makes a report over the limit of {MOST_BYTES >> 20} MB; split it by lines"
        raise InputError(results, cause)
    marks = legend([result for entry in entries for result in entry.results.values()])
    if any(overall):
        marks += SCORE_MARKS
    style = asset("cards.css") + asset("page.css") + asset("report.css")
    script = asset("search.js") + asset("report.js")
    return Template(asset("report.html")).substitute(
        title=escape(" and ".join(labels)),
        policy=f"default-src 'none'; img-src data:; style-src {_hash(style)}; script-src {_hash(script)}",
        style=style,
        script=script,
        summary=_summary(entries, labels, overall),
        notes="".join(f'<p class="warning">{escape(warning)}</p>' for warning in notes.warnings),
        legend=legend_html(marks),
        orders=_orders(rows, labels),
        data=data,
    )


def _embedded(value: Any) -> str:
    """JSON for a script element, inside which only two strings can end it or change where it ends."""
    return json.dumps(value, separators=(",", ":")).replace("</", "<\\/").replace("<!", "\\u003c!")


def _read(path: Path) -> list[CaptionSet]:
    results = []
    captions = 0
    for result in iter_results(path):
        results.append(result)
        captions += len(result.captions)
        if len(results) > MOST_RESULTS or captions > MOST_CAPTIONS:
            limits = f"{MOST_RESULTS:,} videos or scenes and {MOST_CAPTIONS:,} captions"
            raise InputError(path, f"is over a report's limit of {limits}; split the file by lines")
    if not results:
        raise InputError(path, "holds no results")
    return results


def _labels(paths: Sequence[Path]) -> list[str]:
    names = [path.name for path in paths]
    return names if len(set(names)) == len(names) else [str(path) for path in paths]


def _hash(source: str) -> str:
    return f"'sha256-{b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


def _row(entry: Entry, labels: Sequence[str]) -> dict[str, Any]:
    """A card, and what the page filters and sorts it by."""
    results = entry.results.values()
    captions = [caption.text for result in results for caption in result.captions]
    return {
        "html": card(entry, labels),
        "name": file_name(entry.first),
        "texts": [*captions, *filter(None, map(speech_of, results))],
        "keys": _sort_keys(entry),
        "flagged": any(result.error is not None or result.warnings for result in results),
    }


def _sort_keys(entry: Entry) -> dict[str, float]:
    """Named as `CIDEr/0`, `CIDEr/1` and `CIDEr/gain`: of the first file, the second, and the difference."""
    keys: dict[str, float] = {}
    for side, result in entry.results.items():
        if result.captions:
            keys[f"Score/{side}"] = result.captions[0].score
        scores = entry.scores.get(side, {})
        keys |= {f"{name}/{side}": round(scores[name], 2) for name in _SORTED_BY if name in scores}
    for name in _SORTED_BY:
        if f"{name}/0" in keys and f"{name}/1" in keys:
            gain = keys[f"{name}/1"] - keys[f"{name}/0"]
            keys[f"{name}/gain"] = round(min(max(gain, -1e9), 1e9), 4)  # JSON has no infinity.
    return keys


def _orders(rows: Sequence[dict[str, Any]], labels: Sequence[str]) -> str:
    """An option for each direction of each key that some row has."""
    present = {key for row in rows for key in row["keys"]}
    whose = {"0": ""} if len(labels) == 1 else {"0": f" of {labels[0]}", "1": f" of {labels[1]}"}
    whose["gain"] = f" gain of {labels[-1]}"
    return "".join(
        f'<option value="{sign}{name}/{side}">{name}{escape(suffix)}, {direction} first</option>'
        for name in _SORTED_BY
        for side, suffix in whose.items()
        for sign, direction in (("-", "highest"), ("+", "lowest"))
        if f"{name}/{side}" in present
    )


def _summary(entries: Sequence[Entry], labels: Sequence[str], overall: Sequence[dict[str, float]]) -> str:
    """A table with a row for each results file."""
    metrics = list(dict.fromkeys(name for scores in overall for name in scores))
    heads = ["Captioned", "Failed"]
    if any(dropped_because(result) for entry in entries for result in entry.results.values()):
        heads.append("Dropped")
    if metrics:
        heads += ["Scored", *metrics]
    lines = ["".join(f'<th scope="col">{head}</th>' for head in ("Results", *heads))]
    for side, label in enumerate(labels):
        results = [entry.results[side] for entry in entries if side in entry.results]
        failed = sum(result.error is not None for result in results)
        dropped = sum(dropped_because(result) is not None for result in results)
        counts = {
            "Captioned": len(results) - failed - dropped,
            "Failed": failed,
            "Dropped": dropped,
            "Scored": sum(side in entry.scores for entry in entries),
        }
        cells = {head: f"{count:,}" for head, count in counts.items()}
        cells |= {metric: f"{score:.1f}" for metric, score in overall[side].items()}
        signatures = name_a_few(dict.fromkeys(result.signature for result in results))
        name = f'<th scope="row">{escape(label)}<small>{escape(signatures)}</small></th>'
        lines.append(name + "".join(f'<td data-head="{head}">{cells.get(head, "")}</td>' for head in heads))
    return "".join(f"<tr>{line}</tr>" for line in lines)
