"""Running an experiment: each variant in turn, and then its table and plots."""

import json
from dataclasses import replace
from importlib.util import find_spec
from itertools import cycle
from typing import Any

from divcap.errors import UsageError
from divcap.experiments import tables
from divcap.experiments.bench import TRIAL_FORMAT, Bench
from divcap.experiments.plan import Experiment, Variant
from divcap.experiments.scoring import Trial
from divcap.experiments.seeds import pooled, pooled_difference
from divcap.experiments.trials import NetworkTrial
from divcap.experiments.untrained import PeopleTrial, VlmTrial
from divcap.storage.files import write_atomically
from divcap.training.recipe import defaults

_SWEPT_SCORES = ("oracle.cider", "diversity.mbleu", "diversity.self_cider")


def run_experiment(plan: Experiment, bench: Bench) -> str:
    """Writes NAME.md, NAME.json, NAME-examples.md and plots into the bench's folder. Returns the first."""
    if plan.plots and not (find_spec("matplotlib") and find_spec("sklearn")):
        raise UsageError("plots need matplotlib and scikit-learn, which are the `plots` extra")
    runs = {variant.name: trials_of(variant, plan.seeds, bench) for variant in plan.variants}
    found: dict[str, list[dict[str, Any]]] = {name: [] for name in runs}
    for number, (name, own) in enumerate(runs.items(), 1):
        for trial in own:
            bench.progress.note(f"variant {number}/{len(runs)}: {name}, in {trial.folder}")
            found[name].append(trial.outcome() | {"folder": trial.folder.name})
    for name, own in runs.items():
        if not plan.baseline or plan.baseline == name:
            continue
        baselines = runs[plan.baseline]
        if len(own) < len(baselines):
            found[name][0]["difference"] = pooled_difference(list(map(own[0].difference_from, baselines)))
            continue
        for outcome, trial, baseline in zip(found[name], own, cycle(baselines)):
            outcome["difference"] = trial.difference_from(baseline)
    outcomes = {name: pooled(own) for name, own in found.items()}
    trials = {name: own[0] for name, own in runs.items()}
    table = tables.render(plan.title, outcomes, plan.baseline)
    files = {
        ".md": table,
        ".json": json.dumps({"format": TRIAL_FORMAT, "split": bench.split, "variants": outcomes}, indent=1),
        "-examples.md": tables.render_examples({name: trial.sets for name, trial in trials.items()}),
    }
    for ending, content in files.items():
        write_atomically(bench.folder / f"{plan.name}{ending}", content)
    if plan.plots:
        _draw(plan, bench, trials, outcomes)
    return table


def trials_of(variant: Variant, seeds: list[int], bench: Bench) -> list[Trial]:
    """One for each seed, if the variant is trained."""
    if variant.protocol == "references":
        return [PeopleTrial(variant, bench)]
    if variant.vlm:
        return [VlmTrial(variant, bench)]
    recipes = [variant.recipe.changed(seed=seed) for seed in seeds if not variant.model] or [variant.recipe]
    return [NetworkTrial(replace(variant, recipe=recipe), bench) for recipe in recipes]


def _draw(
    plan: Experiment, bench: Bench, trials: dict[str, Trial], outcomes: dict[str, dict[str, Any]]
) -> None:
    from divcap.experiments import plots

    if columns := plan.plots.get("curves"):
        plots.draw_curves(bench.folder / f"{plan.name}-curves.png", outcomes, columns)
    if key := plan.plots.get("sweep"):
        points = [
            (t.recipe.changes().get(key, defaults()[key]), outcomes[n]["scores"]) for n, t in trials.items()
        ]
        scores = plan.plots.get("scores") or _SWEPT_SCORES
        plots.draw_sweep(bench.folder / f"{plan.name}-sweep.png", key, points, scores)
    if plan.plots.get("encodings"):
        networks = [trial for trial in trials.values() if isinstance(trial, NetworkTrial)]
        if not networks:
            raise UsageError("no variant has slot encodings to draw")
        plots.draw_encodings(bench.folder / f"{plan.name}-encodings.png", networks)
