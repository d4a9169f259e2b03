"""A teacher's recommendations for every word of the training captions."""

from dataclasses import dataclass

from torch import Tensor


@dataclass(frozen=True, eq=False)
class SoftTargets:
    """`words` and `logits` are (positions, at least k), likeliest first."""

    words: Tensor
    logits: Tensor
    k: int
    temperature: float

    def at(self, positions: Tensor) -> tuple[Tensor, Tensor]:
        """The top k word ids (positions, k), and Q = softmax(logits / T) over them."""
        rows = positions.cpu()
        words, logits = (part[rows, : self.k].to(positions.device) for part in (self.words, self.logits))
        return words.long(), (logits.float() / self.temperature).softmax(1)
