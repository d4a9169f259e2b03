"""The object relational graph, and the alignment of objects across frames."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from divcap.modules.config import NetworkConfig


def masked_softmax(scores: Tensor, allowed: Tensor) -> Tensor:
    """Over the last axis. A row with nothing allowed is all zeros."""
    return scores.float().masked_fill(~allowed, -1e30).softmax(-1) * allowed


def _products(rows: Tensor, columns: Tensor) -> Tensor:
    """Always in float32: in bfloat16, similar objects would tie."""
    with torch.autocast(rows.device.type, enabled=False):
        return rows.float() @ columns.float().mT


class ObjectGraph(nn.Module):
    """R̂ = A R W, with A = softmax_rows(φ(R) ψ(R)ᵀ), for the projected objects R.

    The partial graph (P-ORG) joins the objects of one frame. The complete one (C-ORG) joins all of a video's,
    and each keeps its strongest `neighbours`.

    As published, the softmax soon saturates, and an object is replaced by whichever other it picks.
    `graph_scaled` and `graph_residual` answer that as a transformer does. It takes a `graph_gain` below 1 too
    if the learning rate is well above the paper's: it slows φ, ψ, W, and what the decoder makes of R̂.
    """

    def __init__(self, config: NetworkConfig, object_width: int) -> None:
        super().__init__()
        width = config.width
        self._form = config.graph
        self._neighbours = config.neighbours
        self._scale = config.graph_gain**2 * (width**-0.5 if config.graph_scaled else 1.0)
        self._gain = config.graph_gain
        self._residual = config.graph_residual
        self.project = nn.Sequential(
            nn.LayerNorm(object_width), nn.Linear(object_width, width), nn.Dropout(config.dropout)
        )
        if self._form != "none":
            self.phi = nn.Linear(width, width)
            self.psi = nn.Linear(width, width)
            self.mix = nn.Linear(width, width, bias=False)
            if self._residual:
                nn.init.zeros_(self.mix.weight)

    def forward(self, objects: Tensor, object_mask: Tensor) -> Tensor:
        """(videos, frames, objects, object width) to the same at the model's width, zero where absent."""
        nodes = self.project(objects)
        if self._form == "complete":
            nodes = self.relate(nodes.flatten(1, 2), object_mask.flatten(1), self._neighbours).view_as(nodes)
        elif self._form == "partial":
            nodes = self.relate(nodes, object_mask, nodes.shape[2])
        return self._gain * nodes * object_mask[..., None]

    def relate(self, nodes: Tensor, object_mask: Tensor, neighbours: int) -> Tensor:
        """One graph over the last axis but one of `nodes` (..., nodes, width)."""
        allowed = object_mask[..., None, :]
        scores = _products(self.phi(nodes), self.psi(nodes)).masked_fill(~allowed, -torch.inf)
        weakest = scores.topk(min(neighbours, scores.shape[-1])).values[..., -1:]
        edges = masked_softmax(self._scale * scores, allowed & (scores >= weakest))
        related = self._gain * self.mix(edges.to(nodes.dtype) @ nodes)
        return nodes + related if self._residual else related


def align(objects: Tensor, object_mask: Tensor) -> tuple[Tensor, Tensor]:
    """For each object of a video's first frame that has any, the most cosine-similar object of every frame.

    Returns its index, and whether there is one. Both are (videos, frames, objects).
    """
    videos = torch.arange(len(objects), device=objects.device)
    first = object_mask.any(2).byte().argmax(1)
    unit = functional.normalize(objects, dim=-1)
    similarity = _products(unit[videos, first][:, None], unit).masked_fill(
        ~object_mask[:, :, None], -torch.inf
    )
    return similarity.argmax(-1), object_mask[videos, first][:, None] & object_mask.any(2, keepdim=True)
