"""The adapter's loss.

    L = L_cap + L_cls + w_v L_verdict + w_u L_unlikelihood

L_cap (the paper's eq. 4) and L_cls (eq. 5) are the negative log-likelihoods of the slots' captions and
phrases. L_verdict is the checker's binary cross-entropy. L_unlikelihood is -log(1 - p) of what a slot once
wrote and a labeller judged false. The paper's L_div has no part here, as the roles keep the slots apart.
Each term is a sum over one video.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from random import Random

import torch
from torch import Tensor
from torch.nn import functional

from divcap.data.caption_sets import DETAIL_ROLES, Reference, ReferenceSet
from divcap.methods.vlm_slots.claims import Claim, claims_of
from divcap.methods.vlm_slots.config import LossConfig
from divcap.methods.vlm_slots.grammar import ABOUT, ACTION, PARAGRAPH, THEN, Line, Slot
from divcap.methods.vlm_slots.model import VlmSlots
from divcap.pretrained.vlm.token_tree import TokenTree
from divcap.text.clauses import split_sentences

# Keeps log(1 - p) finite for a slot that is sure of something false.
_SUREST = -1e-3


@dataclass(frozen=True)
class Example:
    """A caption set with the keys and values of its frames. `stranger` is the set of another video."""

    prefix: Tensor
    references: ReferenceSet
    stranger: ReferenceSet


@dataclass(frozen=True)
class _Target:
    """`tokens` are what should follow `opening`, or for the term "unlikelihood" what should not."""

    term: str
    opening: list[int]
    tokens: list[int]


class Criterion:
    """`teacher` is the model that tuning started from, for TRL."""

    def __init__(self, config: LossConfig, teacher: VlmSlots | None = None) -> None:
        self._config = config
        self._teacher = teacher if config.teacher_weight else None

    def __call__(self, model: VlmSlots, example: Example, dice: Random) -> dict[str, Tensor]:
        """The unweighted terms."""
        targets = list(self._targets(model, example.references, dice))
        claims = claims_of(example.references, example.stranger, self._config, dice)
        return self._terms(model, example.prefix, targets, claims)

    def of_captions(
        self, model: VlmSlots, prefix: Tensor, captions: Sequence[tuple[Slot, str]]
    ) -> dict[str, Tensor]:
        """The unweighted terms where each slot has been matched to a caption, and learns only that."""
        targets = [
            _Target("caption", model.opening(slot), [*model.words(text), model.end])
            for slot, text in captions
        ]
        return self._terms(model, prefix, targets, [])

    def _terms(
        self, model: VlmSlots, prefix: Tensor, targets: Sequence[_Target], claims: Sequence[Claim]
    ) -> dict[str, Tensor]:
        log_probabilities, verdicts = _predict(model, prefix, targets, claims)
        terms: dict[str, Tensor] = defaultdict(lambda: verdicts.new_zeros(()))
        if claims:
            labels = verdicts.new_tensor([claim.is_true for claim in claims])
            terms["verdict"] = functional.binary_cross_entropy_with_logits(verdicts, labels, reduction="sum")
        wanted = [token for target in targets for token in target.tokens]
        chosen = log_probabilities[range(len(wanted)), wanted]
        for target, own in zip(targets, chosen.split([len(t.tokens) for t in targets]), strict=True):
            if target.term == "unlikelihood":
                loss = -torch.log(-torch.expm1(own.sum().clamp(max=_SUREST)))
            else:
                loss = -own.sum()
            terms[target.term] = terms[target.term] + loss
        if self._teacher:
            terms["teacher"] = self._teacher_loss(self._teacher, prefix, targets, log_probabilities)
        return dict(terms)

    def total(self, terms: dict[str, Tensor]) -> Tensor:
        config = self._config
        taught = config.teacher_weight if self._teacher else 0.0
        weights = {
            "caption": 1 - taught,
            "teacher": taught,
            "concept": 1.0,
            "verdict": config.verdict_weight,
            "unlikelihood": config.unlikelihood_weight,
        }
        return torch.stack([weights[name] * term for name, term in terms.items()]).sum()

    def _teacher_loss(
        self, teacher: VlmSlots, prefix: Tensor, targets: Sequence[_Target], log_probabilities: Tensor
    ) -> Tensor:
        """ORG-TRL's -Σ Q log P over the captions' tokens, where Q is the teacher's top k, softened."""
        with torch.no_grad():
            advice, _ = _predict(teacher, prefix, targets, [])
        is_caption = torch.tensor([target.term == "caption" for target in targets for _ in target.tokens])
        best = advice[is_caption].topk(min(self._config.teacher_k, advice.shape[1]))
        shares = (best.values / self._config.teacher_temperature).softmax(1)
        return -(shares * log_probabilities[is_caption].gather(1, best.indices)).sum()

    def _targets(self, model: VlmSlots, references: ReferenceSet, dice: Random) -> Iterator[_Target]:
        actions = references.with_role(ACTION)
        for action in actions:
            yield _sentence(model, Slot(ACTION), action)
        for caption in references.with_role(ABOUT):
            if dice.random() < self._config.sentence_share:
                yield _sentence(model, Slot(ABOUT, topic=caption.phrase), caption)
        # The other slots saw the first action. If it is false, so are they, by no fault of theirs.
        if not actions or actions[0].true is False:
            return
        seen = (Line(ACTION, actions[0].text),)
        for role in DETAIL_ROLES:
            slot = Slot(role, seen)
            for caption in references.with_role(role):
                yield from self._detail(model, slot, caption, dice)
            if references.complete and not references.with_role(role):
                yield _Target("concept", model.opening(slot), [model.end])
        for caption in references.with_role(PARAGRAPH):
            if caption.true is None:
                yield from _paragraph(model, seen, caption.text)

    def _detail(self, model: VlmSlots, slot: Slot, caption: Reference, dice: Random) -> Iterator[_Target]:
        if not model.has_phrase(slot):
            yield _sentence(model, slot, caption)
            return
        opening = model.opening(slot)
        phrase = model.words(caption.phrase) + model.bar
        yield _Target("unlikelihood" if caption.true is False else "concept", opening, phrase)
        # A judged caption is the model's own wording, from which it has nothing to learn.
        if caption.true is None and dice.random() < self._config.sentence_share:
            yield _Target("caption", opening + phrase, [*model.words(caption.text), model.end])


def _sentence(model: VlmSlots, slot: Slot, caption: Reference) -> _Target:
    term = "unlikelihood" if caption.true is False else "caption"
    return _Target(term, model.opening(slot), [*model.words(caption.text), model.end])


def _paragraph(model: VlmSlots, seen: tuple[Line, ...], text: str) -> Iterator[_Target]:
    """A line for each sentence, and then a silent one."""
    role = PARAGRAPH
    for sentence in split_sentences(text):
        yield _Target("caption", model.opening(Slot(role, seen)), [*model.words(sentence), model.end])
        seen = (*seen, Line(role, sentence))
        role = THEN
    yield _Target("caption", model.opening(Slot(role, seen)), [model.end])


def _predict(
    model: VlmSlots, prefix: Tensor, targets: Sequence[_Target], claims: Sequence[Claim]
) -> tuple[Tensor, Tensor]:
    """Log-probabilities (all targets' tokens, vocabulary) and the verdicts (claims,), from one pass."""
    tree = TokenTree(prefix)
    before_targets: list[int] = []
    for target in targets:
        last = tree.add(target.opening + target.tokens[:-1])
        before_targets += tree.path(last)[-len(target.tokens) :]
    after_questions = [tree.add(model.vlm.turn(claim.question)) for claim in claims]
    model.run([tree])
    states = torch.stack(tree.states)
    return model.next_token(states[before_targets]), model.verdict(states[after_questions])
