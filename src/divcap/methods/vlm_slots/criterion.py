"""The adapter's loss.

    L = L_cap + L_cls + w_v L_verdict + w_u L_unlikelihood

L_cap (the paper's eq. 4) and L_cls (eq. 5) are the negative log-likelihoods of the slots' captions and
phrases. L_verdict is the checker's binary cross-entropy. L_unlikelihood is -log(1 - p) of what a slot once
wrote and a labeller judged false or vague. The paper's L_div has no part here, as the roles keep the slots
apart. Each term is a sum over one video.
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
from divcap.methods.vlm_slots.grammar import ABOUT, ACTION, CHANGE, Line, Slot, follow_on_slot
from divcap.methods.vlm_slots.model import VlmSlots
from divcap.pretrained.vlm.token_tree import TokenTree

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
    """`tokens` are what should follow `opening`, or for the term "unlikelihood" what should not.

    It `is_judged` if a slot wrote it and a labeller then judged it.
    """

    term: str
    opening: list[int]
    tokens: list[int]
    is_judged: bool = False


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
        for term, log_likelihood in _log_likelihoods(targets, log_probabilities):
            if term == "unlikelihood":
                loss = -torch.log(-torch.expm1(log_likelihood.clamp(max=_SUREST)))
            else:
                loss = -log_likelihood
            terms[term] = terms[term] + loss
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
        has_better = any(action.vague is False for action in actions)
        for action in actions:
            yield _sentence(model, Slot(ACTION), action, is_wrong=has_better and bool(action.vague))
        for caption in references.with_role(ABOUT):
            if dice.random() < self._config.sentence_share:
                yield _sentence(model, Slot(ABOUT, topic=caption.phrase), caption)
        # The other slots saw the first action. If it is false, so are they, by no fault of theirs.
        if not actions or actions[0].true is False:
            return
        seen = (Line(ACTION, actions[0].text),)
        for caption in references.with_role(CHANGE):
            yield _sentence(model, Slot(CHANGE, seen), caption)
        for role in DETAIL_ROLES:
            slot = Slot(role, seen)
            for caption in references.with_role(role):
                yield from self._detail(model, slot, caption, dice)
            if references.complete and not references.with_role(role):
                yield _Target("concept", model.opening(slot), [model.end])

    def _detail(self, model: VlmSlots, slot: Slot, caption: Reference, dice: Random) -> Iterator[_Target]:
        if caption.follow_on and dice.random() < self._config.sentence_share:
            follow_on = follow_on_slot(slot.seen[0].text, slot.role, caption.phrase)
            yield _Target("caption", model.opening(follow_on), [*model.words(caption.follow_on), model.end])
        if not model.has_phrase(slot):
            yield _sentence(model, slot, caption)
            return
        opening = model.opening(slot)
        phrase = model.words(caption.phrase) + model.bar
        if caption.true is not None:
            if caption.vague:
                # It had only filler to offer, and should have stayed silent.
                yield _Target("concept", opening, [model.end], is_judged=True)
                return
            # Its wording is the model's own, from which there is nothing to learn.
            yield _Target("concept" if caption.true else "unlikelihood", opening, phrase, is_judged=True)
            return
        yield _Target("concept", opening, phrase)
        if dice.random() < self._config.sentence_share:
            yield _Target("caption", opening + phrase, [*model.words(caption.text), model.end])


def _sentence(model: VlmSlots, slot: Slot, caption: Reference, *, is_wrong: bool = False) -> _Target:
    term = "unlikelihood" if is_wrong or caption.true is False else "caption"
    tokens = [*model.words(caption.text), model.end]
    return _Target(term, model.opening(slot), tokens, is_judged=caption.true is not None)


def _log_likelihoods(targets: Sequence[_Target], log_probabilities: Tensor) -> list[tuple[str, Tensor]]:
    """Each target's term and log-likelihood, from `log_probabilities` (all targets' tokens, vocabulary).

    A slot's judged captions that fared alike count as one, whose probability is their sum. Any of the true
    ones will do, and to learn each would only teach the slot its own habits.
    """
    wanted = [token for target in targets for token in target.tokens]
    chosen = log_probabilities[range(len(wanted)), wanted].split([len(t.tokens) for t in targets])
    alternatives: dict[tuple[str, object], list[Tensor]] = defaultdict(list)
    for place, (target, own) in enumerate(zip(targets, chosen, strict=True)):
        alternatives[target.term, tuple(target.opening) if target.is_judged else place].append(own.sum())
    return [(term, torch.stack(own).logsumexp(0)) for (term, _), own in alternatives.items()]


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
