"""Pairing slots with reference captions (eq. 3)."""

import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor

from divcap.training.losses import focal_terms

# What a pair gains, in units of focal loss, when the reference names the slot's own concept.
ANCHOR_BONUS = 4.0


def matching_costs(logits: Tensor, labels: Tensor, anchors: Tensor | None, gamma: float) -> Tensor:
    """(videos, slots, references): the focal loss of each slot against each reference's concepts.

    `logits` is (videos, slots, concepts), `labels` (videos, references, concepts), and `anchors`
    (videos, slots) holds each slot's concept, or is None for the paper's cost alone.
    """
    if_named, if_not = focal_terms(logits, gamma)
    difference = if_named - if_not
    if anchors is not None:
        bonus = torch.full((*anchors.shape, 1), -ANCHOR_BONUS, device=logits.device)
        difference = difference.scatter_add(2, anchors[..., None], bonus)
    return if_not.sum(2, keepdim=True) + difference @ labels.mT


def match(costs: Tensor, references: list[int]) -> tuple[Tensor, Tensor, Tensor]:
    """The cheapest one-to-one pairs, as indices of video, slot and reference.

    Video i has `references[i]` real references. Where that is fewer than the slots, some slots get none.
    """
    pairs = [
        (video, slot, reference)
        for video, (table, count) in enumerate(zip(costs.nan_to_num().cpu().numpy(), references, strict=True))
        for slot, reference in zip(*linear_sum_assignment(table[:, :count]), strict=True)
    ]
    videos, slots, matched = torch.tensor(pairs, device=costs.device).unbind(1)
    return videos, slots, matched
