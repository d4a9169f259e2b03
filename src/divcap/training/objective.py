"""One batch through SCG-SP, to its loss."""

import torch
from torch import Tensor

from divcap.models.lstm_head import Words
from divcap.models.scg_sp import ScgSp
from divcap.text.vocabulary import END
from divcap.training.examples import Batch
from divcap.training.losses import caption_loss, classification_loss, diversity_loss
from divcap.training.matcher import match, matching_costs
from divcap.training.recipe import Recipe


def loss_terms(model: ScgSp, batch: Batch, detections: Tensor, recipe: Recipe) -> dict[str, Tensor]:
    """The unweighted terms, each per video."""
    encodings, anchors = model.encode(batch.frames, batch.real, detections, batch.wordiness)
    logits = model.classify(encodings, detections)
    labels = torch.zeros(*batch.tokens.shape[:2], len(model.concepts) + 1, device=logits.device)
    labels = labels.scatter_(2, model.concept_of_word[batch.tokens], 1)[..., :-1]
    with torch.no_grad(), torch.autocast(logits.device.type, enabled=False):
        costs = matching_costs(logits, labels, anchors if model.config.anchored else None, recipe.focal_gamma)
    videos, slots, references = match(costs, (batch.lengths > 0).sum(1).tolist())

    tokens = batch.tokens[videos, references]
    ids, correction = _sample_words(len(model.vocabulary), tokens, recipe.sampled_words)
    words = model.words(ids, detections)
    states, targets, captions = model.head.read(
        encodings[videos, slots],
        torch.searchsorted(ids, tokens),
        batch.lengths[videos, references],
        words.vectors,
    )
    word_logits = model.head.logits(
        states, videos[captions], Words(words.vectors, words.bias + correction, words.lift)
    )
    sums = {
        "caption": caption_loss(word_logits, targets),
        "classification": classification_loss(
            logits[videos, slots], labels[videos, references], recipe.focal_gamma
        ),
        "diversity": diversity_loss(logits),
    }
    return {name: value / len(logits) for name, value in sums.items()}


def total_loss(terms: dict[str, Tensor], recipe: Recipe) -> Tensor:
    """Eq. 7."""
    return (
        terms["caption"]
        + recipe.classification_weight * terms["classification"]
        + recipe.diversity_weight * terms["diversity"]
    )


def _sample_words(vocabulary: int, tokens: Tensor, wanted: int) -> tuple[Tensor, Tensor]:
    """The sorted ids of the words that enter this batch's softmax, and what to add to their logits.

    These are the batch's own words, and each other word with probability q = min(1, c / rank), which comes
    to about `wanted` words. Adding -log q keeps the estimate of the softmax's denominator unbiased.
    """
    ranks = torch.arange(1, vocabulary + 1, device=tokens.device)
    chance = torch.ones(vocabulary, device=tokens.device)
    if 0 < wanted < vocabulary:
        chance = (wanted / 3 / ranks).clamp(max=1)
        chance[tokens] = 1
        chance[END] = 1
    ids = (torch.rand_like(chance) < chance).nonzero()[:, 0]
    return ids, -chance[ids].log()
