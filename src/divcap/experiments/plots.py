"""Training curves, scores against a swept key, and t-SNE of the slots' encodings."""

import copy
import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from matplotlib.figure import Figure
from sklearn.manifold import TSNE

from divcap.errors import UsageError
from divcap.experiments.trials import NetworkTrial
from divcap.methods.registry import build_network
from divcap.modules.slots import SlotNetwork
from divcap.storage.files import write_atomically

_VIDEOS_IN_TSNE = 20


def draw_curves(path: Path, outcomes: Mapping[str, dict[str, Any]], columns: Sequence[str]) -> None:
    """`columns` are those of the training log."""
    figure, panels = _panels(len(columns))
    histories = {name: outcome.get("history") or [{}] for name, outcome in outcomes.items()}
    for panel, column in zip(panels, columns, strict=True):
        lines = {name: history for name, history in histories.items() if str(column) in history[0]}
        if not lines:
            raise UsageError(f"no training log has a column '{column}' to draw")
        for name, history in lines.items():
            panel.plot(
                *zip(*((row["epoch"], row[column]) for row in history), strict=True), "o-", label=_text(name)
            )
        panel.set(xlabel="epoch", title=column)
        panel.xaxis.get_major_locator().set_params(integer=True)
    panels[0].legend()
    _save(figure, path)


def draw_sweep(
    path: Path, key: str, points: Sequence[tuple[float, dict[str, Any]]], scores: Sequence[str]
) -> None:
    """`points` pair the key's value with an evaluation. `scores` are named as in "oracle.cider"."""
    figure, panels = _panels(len(scores))
    settings, found = zip(*sorted(points, key=lambda point: point[0]), strict=True)
    for panel, score in zip(panels, scores, strict=True):
        group, _, metric = str(score).partition(".")
        values = [evaluation.get(group, {}).get(metric) for evaluation in found]
        if None in values:
            raise UsageError(f"not every variant has a score '{score}' to draw")
        bounds = [e["intervals"][group][metric] or (v, v) for e, v in zip(found, values, strict=True)]
        panel.plot(settings, values, "o-")
        panel.fill_between(settings, *zip(*bounds, strict=True), alpha=0.2)
        panel.set(xlabel=key, title=f"{group} {metric}")
    _save(figure, path)


@torch.inference_mode()
def draw_encodings(path: Path, trials: Sequence[NetworkTrial]) -> None:
    """One colour for each video, with the first variant also as it was before training."""
    first = trials[0].model.network
    torch.manual_seed(0)
    untrained = build_network(first.config, first.spec).eval()
    for part in ("scaler", "detector", "concept_vectors", "concept_prior"):
        setattr(untrained, part, copy.deepcopy(getattr(first, part)).cpu())
    models = [("before training", untrained, trials[0])] + [
        (t.variant.name, t.model.network, t) for t in trials
    ]
    figure, panels = _panels(len(models))
    for panel, (name, network, trial) in zip(panels, models, strict=True):
        if not isinstance(network, SlotNetwork):
            raise UsageError(f"'{name}' has no slot encodings to draw")
        encodings = torch.cat(
            [network.encode(network.as_batch(v.features)) for v in trial.videos[:_VIDEOS_IN_TSNE]]
        )
        flat = encodings.flatten(0, 1).cpu().numpy()
        points = TSNE(perplexity=min(30, len(flat) - 1), random_state=0).fit_transform(flat)
        videos = torch.arange(len(encodings)).repeat_interleave(encodings.shape[1])
        panel.scatter(*points.T, c=videos, cmap="tab20", s=8)
        # t-SNE keeps no scale, so the figure that it illustrates is printed too.
        within = encodings.var(1, correction=0).sum(1).mean() / float(flat.var(0).sum())
        panel.set(
            title=_text(name), xlabel=f"{within:.0%} of the variance is within videos", xticks=[], yticks=[]
        )
    _save(figure, path)


def _text(name: str) -> str:
    return name.replace("$", r"\$")


def _panels(count: int) -> tuple[Figure, Any]:
    figure = Figure((3.4 * count, 3.2), layout="constrained")
    return figure, figure.subplots(1, count, squeeze=False)[0]


def _save(figure: Figure, path: Path) -> None:
    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=90)
    write_atomically(path, picture.getvalue())
