"""DML's loss: each reference is matched to a mode, rebuilt from it, and captioned with it."""

import torch
from torch.nn import functional

from divcap.methods.dml.model import Dml
from divcap.modules.criterion import CaptionCriterion, Prediction, match
from divcap.modules.inputs import TrainingBatch
from divcap.modules.targets import caption_loss, sample_support

_COMMITMENT = 0.25
_USAGE_MEMORY = 0.99


class Criterion(CaptionCriterion):
    def predict(self, model: Dml, batch: TrainingBatch, done: float = 0.0) -> Prediction:
        """References are matched to distinct codebook entries by L2 distance."""
        exists = batch.lengths > 0
        mask = torch.arange(batch.words.shape[2], device=model.device) < batch.lengths[..., None]
        texts = model.codebook.new_zeros(*exists.shape, model.config.width)
        texts[exists] = model.embed_captions(batch.words[exists], mask[exists]).float()
        with torch.no_grad():
            distances = torch.cdist(model.codebook.expand(len(texts), -1, -1), texts)
        videos, entries, references = match(distances, exists.sum(1).tolist())
        if model.training:
            model.usage.mul_(_USAGE_MEMORY).add_(entries.bincount(minlength=len(model.usage)))

        texts = texts[videos, references]
        modes = functional.embedding(entries, model.codebook)
        pooled = model.pool(batch.video)[videos]
        words = batch.words[videos, references]
        mask = mask[videos, references]
        support, chance = sample_support(len(model.vocabulary), words, self.config.sampled_words)
        straight_through = texts + (modes - texts).detach()
        logits = model.rebuild(straight_through, pooled, mask, support) - chance.log()
        gaps = (modes - texts.detach()).square() + _COMMITMENT * (texts - modes.detach()).square()
        terms = {
            "rebuilding": caption_loss(logits, torch.searchsorted(support, words[mask])),
            "codebook": gaps.mean(1).sum(),
        }
        targets = self.targets(model, batch, videos, references)
        output = model.teacher_force(batch.video, targets.inputs, model.with_modes(pooled, modes))
        return Prediction(targets, output, terms)
