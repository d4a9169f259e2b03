"""One outcome from runs that differ only in their seed."""

import math
from collections.abc import Sequence
from statistics import fmean, stdev
from typing import Any

from scipy.stats import t as student

Outcome = dict[str, Any]
Estimate = tuple[float | None, Sequence[float] | None]


def pooled(runs: Sequence[Outcome]) -> Outcome:
    """Means, with intervals that hold the luck of training too. `seeds` keeps each run's own outcome."""
    if len(runs) == 1:
        return runs[0]
    whole = runs[0] | {"seeds": list(runs), "distinct_slots": fmean(run["distinct_slots"] for run in runs)}
    epochs = zip(*(run["history"] for run in runs), strict=True)
    whole["history"] = [{key: fmean(row[key] for row in rows) for key in rows[0]} for rows in epochs]
    whole |= {part: _scores([run[part] for run in runs]) for part in ("scores", "transfer") if part in whole}
    if "difference" in whole:
        whole["difference"] = pooled_difference([run["difference"] for run in runs])
    return whole


def pooled_difference(differences: Sequence[Outcome]) -> Outcome:
    return {
        group: {
            metric: _change([difference.get(group, {}).get(metric) for difference in differences])
            for metric in row
        }
        for group, row in differences[0].items()
    }


def combine(estimates: Sequence[Estimate]) -> Estimate:
    """The half-width is √(h² + (t s / √n)²): h is a run's over videos, and s the deviation of the n runs."""
    values = [value for value, _ in estimates if value is not None]
    halves = [(bounds[1] - bounds[0]) / 2 for _, bounds in estimates if bounds]
    if len(values) < len(estimates):
        return None, None
    mean = fmean(values)
    half_from_seeds = student.ppf(0.975, len(values) - 1) * stdev(values) / math.sqrt(len(values))
    if not halves:
        return mean, None
    half = math.hypot(fmean(halves), half_from_seeds)
    return mean, (mean - half, mean + half)


def _scores(runs: Sequence[Outcome]) -> Outcome:
    table = {
        group: {metric: combine([_estimate(run, group, metric) for run in runs]) for metric in row}
        for group, row in runs[0]["intervals"].items()
    }
    means, intervals = (
        {group: {metric: pair[side] for metric, pair in row.items()} for group, row in table.items()}
        for side in (0, 1)
    )
    return runs[0] | means | {"intervals": intervals}


def _estimate(run: Outcome, group: str, metric: str) -> Estimate:
    """A run that wrote at most one caption of each video has no scores of sets, such as the oracle's."""
    if group not in run:
        return None, None
    return run[group][metric], run["intervals"][group][metric]


def _change(changes: Sequence[Outcome | None]) -> Outcome | None:
    value, interval = combine([(c["value"], c["interval"]) if c else (None, None) for c in changes])
    return None if value is None else {"value": value, "interval": interval}
