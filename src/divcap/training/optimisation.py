"""The optimiser and its learning rate."""

import math

from torch import nn, optim


def adamw(module: nn.Module, learning_rate: float, weight_decay: float) -> optim.AdamW:
    """Over the trainable parameters. Only matrices decay."""
    trainable = [parameter for parameter in module.parameters() if parameter.requires_grad]
    groups = [
        {"params": [p for p in trainable if p.ndim > 1], "weight_decay": weight_decay},
        {"params": [p for p in trainable if p.ndim <= 1], "weight_decay": 0.0},
    ]
    return optim.AdamW(groups, learning_rate, betas=(0.9, 0.98), fused=True)


def one_cycle(step: int, steps: int) -> float:
    """A factor that climbs to 1 over the first twentieth of the steps, and falls to 0 along a cosine."""
    return min(1.0, 20 * (step + 1) / steps) * (1 + math.cos(math.pi * step / steps)) / 2


def set_learning_rate(optimizer: optim.Optimizer, rate: float) -> None:
    for group in optimizer.param_groups:
        group["lr"] = rate
