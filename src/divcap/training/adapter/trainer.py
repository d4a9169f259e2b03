"""An adapter with its loss and its examples, for the training loop."""

import math
from collections import Counter
from collections.abc import Sequence
from random import Random
from typing import Any, Protocol

import torch
from torch import Tensor

from divcap.methods.vlm_slots.criterion import Criterion
from divcap.methods.vlm_slots.folder import StoredAdapter
from divcap.methods.vlm_slots.model import VlmSlots
from divcap.progress import Progress
from divcap.training.adapter.recipe import AdapterRecipe
from divcap.training.optimisation import adamw, one_cycle


class Course(Protocol):
    """What `model` is to learn: a lesson for each clip. `teacher` is the model that it starts from."""

    model: VlmSlots
    unreadable: int

    @property
    def teacher(self) -> VlmSlots | None: ...

    @property
    def train(self) -> Sequence[Any]: ...

    @property
    def validation(self) -> Sequence[Any]: ...

    def terms(self, criterion: Criterion, lesson: Any, dice: Random) -> dict[str, Tensor]:
        """The unweighted loss terms of one lesson."""

    def finish(self) -> tuple[StoredAdapter, dict[str, float]]:
        """What to store once `model` is trained, and any scores besides the losses."""


class AdapterTrainer:
    # The loss is a sum over a video's tokens, so its gradients are far from unit length.
    longest_gradient = 100.0

    def __init__(self, course: Course, recipe: AdapterRecipe) -> None:
        self._course = course
        self._recipe = recipe
        self._criterion = Criterion(recipe, course.teacher)
        self._steps_per_pass = math.ceil(len(course.train) / recipe.batch_size)
        self.steps = max(recipe.epochs * self._steps_per_pass, recipe.min_steps)
        self.optimizer = adamw(course.model.adapter, recipe.learning_rate, weight_decay=0.0)

    def learning_rate(self, step: int) -> float:
        return self._recipe.learning_rate * one_cycle(step, self.steps)

    def find_gradients(self, step: int) -> dict[str, float]:
        recipe = self._recipe
        passes, place = divmod(step, self._steps_per_pass)
        lessons = self._course.train
        order = Random(f"{recipe.seed} pass {passes}").sample(range(len(lessons)), len(lessons))
        batch = [lessons[index] for index in order[place * recipe.batch_size :][: recipe.batch_size]]
        dice = Random(f"{recipe.seed} step {step}")
        self.optimizer.zero_grad()
        sums: Counter[str] = Counter()
        for lesson in batch:
            terms = self._course.terms(self._criterion, lesson, dice)
            (self._criterion.total(terms) / len(batch)).backward()
            sums.update({name: term.item() for name, term in terms.items()})
        return {name: total / len(batch) for name, total in sums.items()}

    def after_step(self, step: int) -> None:
        """An adapter keeps no average of its weights."""

    @torch.no_grad()
    def validation_losses(self, progress: Progress) -> dict[str, float]:
        """The loss terms of the held-out clips, each per clip, with the same random choices every time."""
        dice = Random(0)
        sums: Counter[str] = Counter()
        lessons = self._course.validation
        for lesson in progress.track(lessons, "validating"):
            terms = self._course.terms(self._criterion, lesson, dice)
            sums.update({name: term.item() for name, term in terms.items()})
        return {name: total / len(lessons) for name, total in sums.items()}
