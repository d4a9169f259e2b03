"""The benchmark's tables."""

from collections.abc import Sequence

import numpy as np

from benchmarks.truth import store
from benchmarks.truth.statistics import auc, interval
from benchmarks.truth.store import Label

SET_SIZE = 5


def good(labels: Sequence[Label]) -> list[bool]:
    """For each of five captions, whether it is complete and states a fact that none above it does."""
    known: set[str] = set()
    marks = []
    for label in labels:
        marks.append(label.mark == "C" and bool(label.facts - known))
        known |= label.facts
    return marks + [False] * (SET_SIZE - len(marks))


def report(split: str, source: str | None) -> None:
    clips = store.clips_of(split, source)
    labels = store.labels_of(split)
    tables: dict[str, list[str]] = {"sets": [], store.LONG: [], store.CANDIDATES: []}
    for system, by_clip in store.outputs(split).items():
        rows = {clip: by_clip[clip] for clip in clips if clip in by_clip}
        if system.startswith(store.METHOD) or not rows:
            continue
        try:
            labelled = [[(row[1], labels[clip][row[0]]) for row in own] for clip, own in rows.items()]
        except KeyError:
            print(f"{system} is not yet labelled")
            continue
        if system.startswith(store.CANDIDATES):
            table, cells = store.CANDIDATES, _candidates(labelled)
        elif system.startswith(store.LONG):
            words = np.mean([len(row[0].split()) for own in rows.values() for row in own])
            table, cells = store.LONG, [*_paragraphs(labelled), f"{words:.0f}"]
        else:
            table, cells = "sets", _sets([[label for _, label in own] for own in labelled])
        tables[table].append(" | ".join([system, str(len(rows)), *cells]))
    headers = {
        "sets": "Good, of five | True, of five | True, of those shown | Shown | First true | First complete",
        store.LONG: "Nothing false | That, and says what moves | Words",
        store.CANDIDATES: "Captions | True | AUC | Mean score and share true, in each fifth by score",
    }
    for name, lines in tables.items():
        header = f"System | Clips | {headers[name]}"
        rule = " | ".join(["---"] * (header.count("|") + 1))
        print("", *(f"| {line} |" for line in [header, rule, *lines]), sep="\n")


def _sets(sets: list[list[Label]]) -> list[str]:
    """A missing caption counts against its set, except among those shown."""
    true = [[label.is_true for label in own] for own in sets]
    return [
        interval(np.mean, [good(own) for own in sets]),
        interval(np.mean, [own + [False] * (SET_SIZE - len(own)) for own in true]),
        interval(np.mean, true),
        f"{np.mean([len(own) for own in sets]):.2f}",
        interval(np.mean, [own[:1] or [False] for own in true]),
        interval(np.mean, [[bool(own) and own[0].mark == "C"] for own in sets]),
    ]


def _paragraphs(labelled: list[list[tuple[float, Label]]]) -> list[str]:
    firsts = [own[0][1] if own else Label("F") for own in labelled]
    return [
        interval(np.mean, [[label.is_true] for label in firsts]),
        interval(np.mean, [[label.is_true and "moves" in label.facts] for label in firsts]),
    ]


def _candidates(labelled: list[list[tuple[float, Label]]]) -> list[str]:
    by_clip = [[(score, label.is_true) for score, label in own] for own in labelled]
    rows = np.array(sorted(row for own in by_clip for row in own))
    fifths = [
        f"{100 * part[:, 0].mean():.0f}: {100 * part[:, 1].mean():.0f}" for part in np.array_split(rows, 5)
    ]
    return [
        str(len(rows)),
        interval(lambda r: r[:, 1].mean(), by_clip),
        interval(auc, by_clip, 1),
        ", ".join(fifths),
    ]
