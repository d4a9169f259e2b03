"""Two ways to make a pretrained VLM write a set of captions, each with the loss that teaches it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Protocol

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor

from divcap.inference.vlm.group_beams import continue_by_groups
from divcap.methods.vlm_slots.decoding import write
from divcap.methods.vlm_slots.grammar import ABOUT, ACTION, Slot
from divcap.methods.vlm_slots.model import VlmSlots
from divcap.pretrained.vlm.smolvlm import SmolVlm
from divcap.pretrained.vlm.token_tree import TokenTree
from divcap.text.concepts import Concepts
from divcap.text.tokens import tokenize
from divcap.text.vocabulary import Vocabulary

# The paper's M and N_c.
SET_SIZE = 20
CONCEPTS = 1000
_LEAST_USES = 3
_MOST_WORDS = 10_000


class Method(Protocol):
    """`prefix` is the keys and values of a video's frames. `searches` names the ways to write a set."""

    @property
    def searches(self) -> Mapping[str, float]: ...

    def terms(self, model: VlmSlots, prefix: Tensor, references: Sequence[str]) -> dict[str, Tensor]: ...

    def write(self, model: VlmSlots, prefix: Tensor, search: str) -> list[str]: ...


class GroupBeams:
    """The paper's baseline: each reference is learned alone, and groups of one beam make the set."""

    searches = {f"penalty {penalty}": penalty for penalty in (0.5, 1.0, 2.0)}  # noqa: RUF012

    def terms(self, model: VlmSlots, prefix: Tensor, references: Sequence[str]) -> dict[str, Tensor]:
        pairs = [(Slot(ACTION), reference) for reference in references]
        return {"caption": caption_loss(model, TokenTree(prefix), pairs)}

    def write(self, model: VlmSlots, prefix: Tensor, search: str) -> list[str]:
        return continue_by_groups(
            model.vlm,
            prefix,
            model.opening(Slot(ACTION)),
            groups=SET_SIZE,
            penalty=self.searches[search],
            max_tokens=model.config.max_tokens,
            lora=model.adapter.lora,
        )


class ConceptSlots:
    """Each of the likeliest concepts is a slot's query, as in "about dog: a dog runs on a beach".

    The concept detector is the VLM's own choice of the token after "about", so every concept is one token.
    `captions` are the training captions, from which the concepts come.
    """

    searches = {"one beam": 1, "three beams": 3}  # noqa: RUF012

    def __init__(self, vlm: SmolVlm, captions: Sequence[str]) -> None:
        words = [tokenize(caption) for caption in captions]
        found = Concepts.build(words, Vocabulary.build(words, _LEAST_USES, _MOST_WORDS), _MOST_WORDS)
        names = [name for name in found.names if len(vlm.encode(f" {name}")) == 1][:CONCEPTS]
        self._concepts = Concepts({name: found.forms[name] for name in names})
        self._tokens = [vlm.encode(f" {name}")[0] for name in names]

    def terms(self, model: VlmSlots, prefix: Tensor, references: Sequence[str]) -> dict[str, Tensor]:
        """L_cap of the matched references, and the detector's cross-entropy with their concepts."""
        labels = np.zeros((len(references), len(self._concepts)), np.float32)
        for row, reference in zip(labels, references, strict=True):
            row[self._concepts.find(tokenize(reference))] = 1
        pairs = [(self._slot(concept), references[index]) for index, concept in match(labels)]
        tree = TokenTree(prefix)
        caption = caption_loss(model, tree, pairs)
        # Each reference counts once, however many concepts it names.
        wanted = (labels / labels.sum(1, keepdims=True).clip(min=1)).sum(0)
        detected = self._detect(model, tree)
        return {"caption": caption, "concept": -(detected.new_tensor(wanted) * detected).sum()}

    @torch.no_grad()
    def write(self, model: VlmSlots, prefix: Tensor, search: str) -> list[str]:
        """In the order of the queries' probabilities."""
        queries = self._detect(model, TokenTree(prefix)).topk(min(SET_SIZE, len(self._concepts))).indices
        slots = [replace(self._slot(concept), beams=self.searches[search]) for concept in queries.tolist()]
        (written,) = write(model, [prefix], [slots])
        return [beams[0].text for beams in written if beams]

    def _slot(self, concept: int) -> Slot:
        return Slot(ABOUT, topic=self._concepts.names[concept])

    def _detect(self, model: VlmSlots, tree: TokenTree) -> Tensor:
        """Log-probabilities (concepts,)."""
        opening = model.opening(self._slot(0))
        before_concept = len(opening) - 1 - opening[::-1].index(self._tokens[0])
        node = tree.add(opening[:before_concept])
        model.run([tree])
        return model.next_token(tree.states[node][None])[0, self._tokens].log_softmax(0)


def match(labels: np.ndarray) -> list[tuple[int, int]]:
    """Pairs of a reference and its query, from `labels` (references, concepts) of 1 where one names another.

    In place of eq. 3's focal loss, a pair gains the number of references that name the concept, so the
    Hungarian algorithm gives out the video's most named concepts, each to one reference that names it. A
    reference that is left over shares its least named concept. One that names none is left out.
    """
    gains = labels * labels.sum(0)
    rarest = np.where(labels > 0, gains, np.inf).argmin(1)
    return [
        (int(reference), int(concept if labels[reference, concept] else rarest[reference]))
        for reference, concept in zip(*linear_sum_assignment(gains, maximize=True), strict=True)
        if labels[reference].any()
    ]


def caption_loss(model: VlmSlots, tree: TokenTree, pairs: Sequence[tuple[Slot, str]]) -> Tensor:
    """L_cap, eq. 4: the cross-entropy of each slot's reference, summed over tokens and slots."""
    nodes = []
    wanted = []
    for slot, reference in pairs:
        tokens = [*model.words(reference), model.end]
        last = tree.add(model.opening(slot) + tokens[:-1])
        nodes += tree.path(last)[-len(tokens) :]
        wanted += tokens
    model.run([tree])
    log_probabilities = model.next_token(torch.stack([tree.states[node] for node in nodes]))
    return -log_probabilities[range(len(wanted)), wanted].sum()
