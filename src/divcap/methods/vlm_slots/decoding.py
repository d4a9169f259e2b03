"""Writing with the slots of several videos at once, a token for each at every step.

A slot's beams compete on its concept: the phrase, or the whole caption where it has no phrase. After the
bar, each writes its likeliest caption. A slot that has a lexicon writes only its words, and its beams
gain by each of those that they use.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from divcap.methods.vlm_slots.grammar import BAR, Slot
from divcap.methods.vlm_slots.model import VlmSlots
from divcap.pretrained.vlm.token_tree import TokenTree

_LONGEST_PHRASE = 12
# A slot stays silent when it is this sure that it has nothing to say.
_SILENT = 0.8
# A beam is dropped when it is this many nats behind its slot's best. Such beams are seldom true.
_FAR_BEHIND = 4.0
# The best beam may be heading for a word that its lexicon lacks, so others are kept for longer.
_FAR_BEHIND_IN_LEXICON = 12.0
# In nats, what a beam gains by each word of its lexicon's source.
_WORTH_OF_A_WORD = 3.0
# A lexicon's words are looked for among this many of the likeliest tokens.
_TOKENS_SEARCHED = 300


@dataclass(frozen=True)
class Written:
    """What one beam wrote. The log-probabilities are of the concept, and of the caption after a phrase."""

    text: str
    phrase: str
    concept_log_probability: float
    caption_log_probability: float
    silence: float


@dataclass(frozen=True)
class _Beam:
    node: int
    tokens: tuple[int, ...] = ()
    # Where the caption begins in `tokens`. None until the bar has been written.
    caption_start: int | None = None
    concept_log_probability: float = 0.0
    caption_log_probability: float = 0.0
    is_finished: bool = False
    coverage: int = 0

    @property
    def merit(self) -> float:
        return self.concept_log_probability + _WORTH_OF_A_WORD * self.coverage


class _Search:
    """The beams of one slot."""

    def __init__(self, model: VlmSlots, tree: TokenTree, slot: Slot, instruction: str) -> None:
        self.tree = tree
        self._model = model
        self._width = slot.beams
        self._lexicon = slot.lexicon
        self._far_behind = _FAR_BEHIND_IN_LEXICON if slot.lexicon else _FAR_BEHIND
        self._has_phrase = model.has_phrase(slot)
        self._silence = 0.0
        start = tree.add(model.opening(slot, instruction))
        self._beams = [_Beam(start, caption_start=None if self._has_phrase else 0)]

    def open_beams(self) -> list[_Beam]:
        return [beam for beam in self._beams if not beam.is_finished]

    def advance(self, log_probabilities: Tensor) -> None:
        """`log_probabilities` is (open beams, vocabulary)."""
        beams = [beam for beam in self._beams if beam.is_finished]
        for beam, row in zip(self.open_beams(), log_probabilities, strict=True):
            beams += self._continuations(beam, row)
        beams.sort(key=lambda beam: -beam.merit)
        floor = beams[0].merit - self._far_behind if beams else 0.0
        self._beams = [
            beam if beam.is_finished else replace(beam, node=self.tree.add(beam.tokens[-1:], beam.node))
            for beam in beams[: self._width]
            if beam.merit >= floor
        ]

    def written(self) -> list[Written]:
        """A second bar means that the first was part of the phrase, as in a title that the slot quotes."""
        found = map(self._as_written, self._beams)
        return [beam for beam in found if beam.text and not (self._has_phrase and BAR in beam.text)]

    def _continuations(self, beam: _Beam, log_probabilities: Tensor) -> list[_Beam]:
        """None for a beam that stays silent, breaks the grammar or runs too long."""
        end = self._model.end
        if not beam.tokens:
            self._silence = math.exp(log_probabilities[end])
            if self._silence > _SILENT:
                return []
            log_probabilities = log_probabilities - math.log1p(-self._silence)
            log_probabilities[end] = -math.inf
        if beam.caption_start is None:
            if len(beam.tokens) > _LONGEST_PHRASE:
                return []
        elif len(beam.tokens) - beam.caption_start > self._model.config.max_tokens:
            return []
        if self._has_phrase and beam.caption_start is not None:
            return [
                replace(longer, caption_log_probability=beam.caption_log_probability + value)
                for longer, value in self._likeliest(beam, log_probabilities, 1)
            ]
        return [
            replace(longer, concept_log_probability=beam.concept_log_probability + value)
            for longer, value in self._likeliest(beam, log_probabilities, self._width)
            if not longer.is_finished or beam.caption_start is not None
        ]

    def _likeliest(self, beam: _Beam, log_probabilities: Tensor, count: int) -> list[tuple[_Beam, float]]:
        """Up to `count` beams that are one token longer, each with that token's log-probability."""
        searched = min(_TOKENS_SEARCHED, len(log_probabilities)) if self._lexicon else count
        values, tokens = (part.tolist() for part in log_probabilities.topk(searched))
        found: list[tuple[_Beam, float]] = []
        for value, token in zip(values, tokens, strict=True):
            if len(found) == count or (found and value < found[0][1] - self._far_behind):
                break
            if longer := self._within_lexicon(self._extended(beam, token)):
                found.append((longer, value))
        return found

    def _within_lexicon(self, beam: _Beam) -> _Beam | None:
        """With its coverage, or None if it has a word that the slot may not use."""
        if self._lexicon is None:
            return beam
        # A caption repeats its phrase, so each is held to the lexicon by itself.
        text = self._model.vlm.decode(list(beam.tokens[beam.caption_start :]))
        if not self._lexicon.allows(text, is_whole=beam.is_finished):
            return None
        return beam if beam.caption_start else replace(beam, coverage=len(self._lexicon.used(text)))

    def _extended(self, beam: _Beam, token: int) -> _Beam:
        if token in (self._model.end, self._model.vlm.end_of_turn):
            return replace(beam, is_finished=True)
        tokens = (*beam.tokens, token)
        bar = tuple(self._model.bar)
        if beam.caption_start is None and tokens[-len(bar) :] == bar:
            return replace(beam, tokens=tokens, caption_start=len(tokens))
        return replace(beam, tokens=tokens)

    def _as_written(self, beam: _Beam) -> Written:
        start = len(beam.tokens) if beam.caption_start is None else beam.caption_start
        phrase = beam.tokens[: start - len(self._model.bar)] if self._has_phrase else ()
        return Written(
            text=self._model.vlm.decode(list(beam.tokens[start:])).strip(),
            phrase=self._model.vlm.decode(list(phrase)).strip(),
            concept_log_probability=beam.concept_log_probability,
            caption_log_probability=beam.caption_log_probability,
            silence=self._silence,
        )


@torch.inference_mode()
def write(
    model: VlmSlots, prefixes: Sequence[Tensor], slots: Sequence[Sequence[Slot]], instruction: str = ""
) -> list[list[list[Written]]]:
    """For each video and each of its `slots`, what the beams wrote, best first."""
    trees = [TokenTree(prefix) for prefix in prefixes]
    searches = [
        [_Search(model, tree, slot, instruction) for slot in own]
        for tree, own in zip(trees, slots, strict=True)
    ]
    while going := [search for own in searches for search in own if search.open_beams()]:
        model.run(trees)
        states = [search.tree.states[beam.node] for search in going for beam in search.open_beams()]
        logits = model.vlm.llama.lm_head(torch.stack(states)).cpu()
        # Slot by slot, since all beams' log-probabilities in float32 would take 100 MB.
        for search, own in zip(going, logits.split([len(s.open_beams()) for s in going]), strict=True):
            search.advance(own.float().log_softmax(1))
    return [[search.written() for search in own] for own in searches]
