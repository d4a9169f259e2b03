"""The captions that one step teaches, in the network's own tokens, and their word-level losses."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from divcap.modules.inputs import DecoderInput, DecoderOutput, TrainingBatch
from divcap.modules.lexicon import Lexicon
from divcap.text.vocabulary import END, UNKNOWN


@dataclass(frozen=True, eq=False)
class SoftTargets:
    """A teacher's advice on every training word: `words` and `logits` (positions, ≥ k), likeliest first.

    `log_totals` (positions,), if given, are log Σ exp(logits / T) over the whole vocabulary.
    """

    words: Tensor
    logits: Tensor
    k: int
    temperature: float
    log_totals: Tensor | None = None

    def at(self, positions: Tensor) -> tuple[Tensor, Tensor]:
        """The top k word ids (positions, k), and Q = softmax(logits / T) over them, or over all words."""
        rows = positions.cpu()
        words, logits = (part[rows, : self.k].to(positions.device) for part in (self.words, self.logits))
        logits = logits.float() / self.temperature
        if self.log_totals is None:
            return words.long(), logits.softmax(1)
        return words.long(), (logits - self.log_totals[rows, None].to(logits)).exp()


class Targets:
    """Caption i is reference `references[i]` of video `videos[i]`. `sampled` is as for `sample_support`."""

    def __init__(
        self, lexicon: Lexicon, batch: TrainingBatch, videos: Tensor, references: Tensor, sampled: int
    ) -> None:
        words = batch.words[videos, references]
        lengths = batch.lengths[videos, references]
        tokens, lengths, self._word_places = lexicon.tokenise(words[:, : int(lengths.max())], lengths)
        self._lexicon = lexicon
        self._offsets = batch.offsets[videos, references]
        support, self._chance = sample_support(len(lexicon.words), tokens, sampled)
        self.inputs = DecoderInput(tokens, lengths, videos, support)

    def losses(self, output: DecoderOutput, teacher: SoftTargets | None = None) -> dict[str, Tensor]:
        """Sums over the tokens. "caption" is L_cap, SCG-SP's eq. 4."""
        logits = output.logits.float() - self._chance.log()
        targets = torch.searchsorted(self.inputs.support, self.inputs.tokens[output.captions, output.steps])
        losses = {"caption": caption_loss(logits, targets)}
        if teacher is not None:
            # The teacher speaks of words, so it advises only at a word's first token.
            places = self._word_places[output.captions, output.steps]
            starts = places >= 0
            words, shares = teacher.at((self._offsets[output.captions] + places)[starts])
            losses["teacher"] = teacher_loss(logits[starts], *self._in_support(words, shares))
        return losses

    def _in_support(self, words: Tensor, shares: Tensor) -> tuple[Tensor, Tensor]:
        """A token outside the softmax loses its share, and one that was sampled makes up for that."""
        support = self.inputs.support
        mass = shares.sum(1, keepdim=True)
        tokens = self._lexicon.first_token.to(words.device)[words]
        places = torch.searchsorted(support, tokens).clamp(max=len(support) - 1)
        shares = shares * ((support[places] == tokens) & (tokens != UNKNOWN)) / self._chance[places]
        return places, mass * shares / shares.sum(1, keepdim=True).clamp(min=1e-20)


def caption_loss(logits: Tensor, targets: Tensor) -> Tensor:
    """-Σ log p(target), for logits (tokens, words)."""
    return functional.cross_entropy(logits.float(), targets, reduction="sum")


def teacher_loss(logits: Tensor, words: Tensor, shares: Tensor) -> Tensor:
    """TRL's Σ_t KL(Q_t ‖ P_t) = Σ q (log q - log p), where Q gives `shares` to `words`, both (tokens, k).

    Shares that sum to m < 1 would make that negative, so the constant m log m is taken off.
    """
    mass = shares.sum(1)
    divergence = (torch.xlogy(shares, shares) - shares * logits.log_softmax(1).gather(1, words)).sum()
    return divergence - torch.xlogy(mass, mass).sum()


def sample_support(size: int, tokens: Tensor, wanted: int) -> tuple[Tensor, Tensor]:
    """Sampled softmax: the sorted ids of the tokens that enter it, and the chance q that each had to.

    These are the batch's own tokens, and each other with q = min(1, c / rank), which comes to about `wanted`
    of them; all, if that is 0. Adding -log q to the logits keeps the softmax's denominator unbiased.
    """
    ranks = torch.arange(1, size + 1, device=tokens.device)
    chance = torch.ones(size, device=tokens.device)
    if 0 < wanted < size:
        chance = (wanted / 3 / ranks).clamp(max=1)
        chance[tokens] = 1
        chance[END] = 1
    ids = (torch.rand_like(chance) < chance).nonzero()[:, 0]
    return ids, chance[ids]
