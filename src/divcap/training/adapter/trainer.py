"""An adapter with its loss and its examples, for the training loop."""

import math
from collections import Counter
from collections.abc import Sequence
from random import Random

import torch

from divcap.data.caption_sets import ReferenceSet
from divcap.methods.vlm_slots.criterion import Criterion, Example
from divcap.methods.vlm_slots.model import VlmSlots
from divcap.progress import Progress
from divcap.training.adapter.prefixes import Prefixes, Span
from divcap.training.adapter.recipe import AdapterRecipe
from divcap.training.optimisation import adamw, one_cycle

Item = tuple[Span, ReferenceSet]


class AdapterTrainer:
    """`teacher` is the model that tuning starts from."""

    # The loss is a sum over a video's tokens, so its gradients are far from unit length.
    longest_gradient = 100.0

    def __init__(
        self,
        model: VlmSlots,
        items: Sequence[Item],
        prefixes: Prefixes,
        recipe: AdapterRecipe,
        teacher: VlmSlots | None = None,
    ) -> None:
        self._model = model
        self._items = items
        self._prefixes = prefixes
        self._recipe = recipe
        self._criterion = Criterion(recipe, teacher)
        self._steps_per_pass = math.ceil(len(items) / recipe.batch_size)
        self.steps = max(recipe.epochs * self._steps_per_pass, recipe.min_steps)
        self.optimizer = adamw(model.adapter, recipe.learning_rate, weight_decay=0.0)

    def learning_rate(self, step: int) -> float:
        return self._recipe.learning_rate * one_cycle(step, self.steps)

    def find_gradients(self, step: int) -> dict[str, float]:
        recipe = self._recipe
        passes, place = divmod(step, self._steps_per_pass)
        order = Random(f"{recipe.seed} pass {passes}").sample(range(len(self._items)), len(self._items))
        batch = [self._items[index] for index in order[place * recipe.batch_size :][: recipe.batch_size]]
        dice = Random(f"{recipe.seed} step {step}")
        self.optimizer.zero_grad()
        sums: Counter[str] = Counter()
        for item in batch:
            terms = self._criterion(self._model, self._example(item, dice), dice)
            (self._criterion.total(terms) / len(batch)).backward()
            sums.update({name: term.item() for name, term in terms.items()})
        return {name: total / len(batch) for name, total in sums.items()}

    def after_step(self, step: int) -> None:
        """An adapter keeps no average of its weights."""

    @torch.no_grad()
    def losses(self, items: Sequence[Item], progress: Progress) -> dict[str, float]:
        """The loss terms on held-out `items`, each per video, with the same random choices every time."""
        dice = Random(0)
        sums: Counter[str] = Counter()
        for item in progress.track(items, "validating"):
            terms = self._criterion(self._model, self._example(item, dice), dice)
            sums.update({name: term.item() for name, term in terms.items()})
        return {name: total / len(items) for name, total in sums.items()}

    def _example(self, item: Item, dice: Random) -> Example:
        span, references = item
        _, stranger = dice.choice(self._items)
        return Example(self._prefixes[span], references, stranger)
