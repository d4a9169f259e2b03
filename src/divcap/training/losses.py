"""The three terms of the set prediction loss (eqs. 4 to 6).

Each is a sum over words, concepts and slots. Only the caller divides, and only by the number of videos:
a mean anywhere else would change what the paper's two weights mean.
"""

import torch
from torch import Tensor
from torch.nn import functional

_EPSILON = 1e-8


def focal_terms(logits: Tensor, gamma: float) -> tuple[Tensor, Tensor]:
    """-(1 - p)^g log p and -p^g log(1 - p): the focal loss if a concept is named, and if it is not."""
    p, minus_log_rest = logits.sigmoid(), functional.softplus(logits)
    return (1 - p) ** gamma * (minus_log_rest - logits), p**gamma * minus_log_rest


def caption_loss(logits: Tensor, targets: Tensor) -> Tensor:
    """Eq. 4: -Σ log p(target), for logits (tokens, words)."""
    return functional.cross_entropy(logits.float(), targets, reduction="sum")


def classification_loss(logits: Tensor, labels: Tensor, gamma: float) -> Tensor:
    """Eq. 5: the focal loss summed over matched slots and concepts. Labels are 0 or 1."""
    wrongness = logits * (1 - 2 * labels)
    return (wrongness.sigmoid() ** gamma * functional.softplus(wrongness)).sum()


def diversity_loss(logits: Tensor) -> Tensor:
    """Eq. 6: -Σ_concepts of the standard deviation across slots of p, for (videos, slots, concepts)."""
    probabilities = logits.sigmoid()
    variance = (probabilities - probabilities.mean(1, keepdim=True)).square().mean(1)
    return -torch.sqrt(variance + _EPSILON).sum()


def teacher_loss(logits: Tensor, words: Tensor, shares: Tensor) -> Tensor:
    """TRL's Σ_t KL(Q_t ‖ P_t) = Σ q (log q - log p), where Q gives `shares` to `words`, both (tokens, k)."""
    return (torch.xlogy(shares, shares) - shares * logits.log_softmax(1).gather(1, words)).sum()
