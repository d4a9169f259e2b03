"""From a batch to its loss. Terms are sums over the batch, and their weights are kept apart."""

from dataclasses import dataclass, field
from typing import Any

import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor

from divcap.modules.config import CriterionConfig
from divcap.modules.inputs import DecoderOutput, TrainingBatch
from divcap.modules.targets import SoftTargets, Targets


@dataclass(frozen=True)
class Prediction:
    """The decoder's output for some targets, whose losses count `scale` times, and a method's own terms."""

    targets: Targets
    output: DecoderOutput
    terms: dict[str, Tensor] = field(default_factory=dict)
    scale: float = 1.0


class CaptionCriterion:
    """Cross-entropy on every reference. A method overrides `predict` to choose others, or to add terms."""

    def __init__(self, config: CriterionConfig, teacher: SoftTargets | None = None) -> None:
        self.config = config
        self.teacher = teacher

    def __call__(self, model: Any, batch: TrainingBatch, done: float = 0.0) -> dict[str, Tensor]:
        """The unweighted terms, for the method's own network. `done` is the share of the run that is over."""
        prediction = self.predict(model, batch, done)
        losses = prediction.targets.losses(prediction.output, self.teacher)
        return {name: prediction.scale * loss for name, loss in losses.items()} | prediction.terms

    def predict(self, model: Any, batch: TrainingBatch, done: float = 0.0) -> Prediction:
        targets = self.targets(model, batch, *(batch.lengths > 0).nonzero().unbind(1))
        return Prediction(targets, model.teacher_force(batch.video, targets.inputs))

    def targets(self, model: Any, batch: TrainingBatch, videos: Tensor, references: Tensor) -> Targets:
        return Targets(model.lexicon, batch, videos, references, self.config.sampled_words)

    def sampling_rate(self, done: float) -> float:
        """The share of words that scheduled sampling replaces."""
        return 0.0

    def weights(self) -> dict[str, float]:
        """Of the terms whose weight is not 1."""
        share = self.config.teacher_weight
        return {"caption": 1 - share, "teacher": share} if self.teacher else {}

    def total(self, terms: dict[str, Tensor]) -> Tensor:
        """The weighted sum, which for SCG-SP is eq. 7."""
        weights = self.weights()
        return torch.stack([weights.get(name, 1.0) * value.float() for name, value in terms.items()]).sum()


def match(costs: Tensor, references: list[int]) -> tuple[Tensor, Tensor, Tensor]:
    """Hungarian matching on `costs` (videos, slots, references): each pair's video, slot and reference.

    This solves SCG-SP's eq. 3.
    Video i has `references[i]` real references. Where that is fewer than the slots, some slots get none.
    """
    pairs = [
        (video, slot, reference)
        for video, (table, count) in enumerate(zip(costs.nan_to_num().cpu().numpy(), references, strict=True))
        for slot, reference in zip(*linear_sum_assignment(table[:, :count]), strict=True)
    ]
    videos, slots, matched = torch.tensor(pairs, device=costs.device).unbind(1)
    return videos, slots, matched
