"""Optimising the captioner, one step at a time."""

import copy
import math

import torch
from torch import nn

from divcap.errors import DivcapError
from divcap.hardware import mixed_precision
from divcap.models.scg_sp import ScgSp
from divcap.progress import Progress
from divcap.training.detection import FoldDetectors, train_detectors
from divcap.training.examples import Examples
from divcap.training.objective import loss_terms, total_loss
from divcap.training.optimisation import adamw, one_cycle, set_learning_rate
from divcap.training.recipe import Recipe

# The loss is a sum over a video's words, so its gradients are far from unit length.
_LONGEST_GRADIENT = 200.0


class Trainer(nn.Module):
    """The network being trained, the moving `average` of its weights, and the fold detectors.

    A step's batch and random numbers follow from the seed and the step's number, so a resumed run takes the
    same course as an unbroken one.
    """

    def __init__(self, model: ScgSp, examples: Examples, recipe: Recipe) -> None:
        super().__init__()
        self.model, self._examples, self._recipe = model, examples, recipe
        self._device = model.concept_vectors.device
        self.folds = FoldDetectors(model, min(recipe.detector_folds, len(examples))).to(self._device)
        model.detector.requires_grad_(False)
        self.average = copy.deepcopy(model).eval().requires_grad_(False)
        self.optimizer = adamw(model, recipe.learning_rate, recipe.weight_decay)
        self._steps_per_epoch = math.ceil(len(examples) / recipe.batch_size)
        self.steps = max(recipe.epochs * self._steps_per_epoch, recipe.min_steps)

    def begin(self, progress: Progress) -> None:
        """Train the detectors, and start the output biases at the frequencies of their words and concepts."""
        model = self.model
        torch.manual_seed(self._recipe.seed)
        train_detectors(model, self.folds, self._examples, self._recipe, progress)
        counts = self._examples.word_counts() + 0.5
        model.word_bias.data.copy_((counts / counts.sum()).log())
        model.concept_output.bias.data.copy_(model.concept_prior / 2 * (not model.config.grounded))
        self.average.load_state_dict(model.state_dict())

    def take_step(self, step: int) -> dict[str, float]:
        """Returns the loss terms."""
        recipe, model = self._recipe, self.model.train()
        epoch, place = divmod(step, self._steps_per_epoch)
        shuffler = torch.Generator().manual_seed(hash((recipe.seed, epoch)))
        order = torch.randperm(len(self._examples), generator=shuffler)
        indices = order[place * recipe.batch_size :][: recipe.batch_size].tolist()
        torch.manual_seed(hash((recipe.seed, epoch, place)))

        batch = self._examples.batch(indices, recipe.references)
        detections = self.folds(model, indices, batch.frames, batch.real)
        batch.frames.add_(torch.randn_like(batch.frames[:, :1]), alpha=recipe.frame_noise)
        with mixed_precision(self._device):
            terms = loss_terms(model, batch, detections, recipe)
        loss = total_loss(terms, recipe)
        self.optimizer.zero_grad()
        loss.backward()
        if not (loss + nn.utils.clip_grad_norm_(model.parameters(), _LONGEST_GRADIENT)).isfinite():
            raise DivcapError(f"the loss is not finite at step {step + 1}; try a lower learning_rate")
        factor = one_cycle(step, self.steps) if recipe.schedule == "one-cycle" else 1.0
        set_learning_rate(self.optimizer, recipe.learning_rate * factor)
        self.optimizer.step()

        # Early on the average forgets faster, or it would mostly hold the random start.
        memory = min(recipe.averaging, step / (step + 10))
        for averaged, current in zip(self.average.parameters(), model.parameters(), strict=True):
            if current.requires_grad:
                averaged.lerp_(current.detach(), 1 - memory)
        return {name: value.item() for name, value in terms.items()}
