"""From one video's features to candidate captions, a few for each slot."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from divcap.models.beam import State, beam_search
from divcap.models.sampling import sample
from divcap.models.scg_sp import ScgSp
from divcap.text.function_words import CANNOT_END, FUNCTION_WORDS
from divcap.text.vocabulary import END, UNKNOWN

# Scoring the whole vocabulary would take most of the search's time, for words that never enter a beam.
SHORTLIST = 1200
# What a sentence loses, in nats, for each word it spends before naming a concept that was asked for.
_IMPATIENCE = 1.0
_ASKED_LOGIT = 1.0
TEMPERATURE = 0.8


@dataclass(frozen=True)
class Candidate:
    """`words` are vocabulary ids. `slot` counts from the likeliest concept, and `beam` within the slot."""

    words: tuple[int, ...]
    log_probability: float
    slot: int
    beam: int


class WordRules:
    """Facts about each word that keep a search from stuttering or stopping mid-sentence. All are (words,)."""

    def __init__(self, model: ScgSp) -> None:
        words, owners = model.vocabulary.words, model.concept_of_word
        self.cannot_end = torch.tensor([word in CANNOT_END for word in words], device=owners.device)
        self.cannot_end[END] = True
        # Words of one family exclude each other within a sentence: "baby" and "babies", "red" and "red".
        own_family = len(model.concepts) + torch.arange(len(words), device=owners.device)
        self.family = torch.where(owners < len(model.concepts), owners, own_family)
        self.may_repeat = torch.tensor([word in FUNCTION_WORDS for word in words], device=owners.device)


class Generation:
    """One video's slots, ready to write sentences. Use it under `torch.inference_mode`.

    `frames` (frames, width) are scaled, `detections` (concepts,) are logits, and `about` are concepts that
    every candidate must name.
    """

    def __init__(
        self, model: ScgSp, rules: WordRules, frames: Tensor, detections: Tensor, about: Sequence[int] = ()
    ) -> None:
        self._model = model
        self._asked = asked = torch.tensor(about, dtype=torch.int64, device=frames.device)
        detections = detections.index_put((asked,), detections[asked].clamp(min=_ASKED_LOGIT))[None]
        real = torch.ones(1, len(frames), dtype=torch.bool, device=frames.device)
        wordiness = torch.tensor([model.config.caption_length], device=frames.device)
        encodings = model.encode(frames[None], real, detections, wordiness)[0][0]
        self.slots = len(encodings)

        ids = _shortlist(model, detections, torch.isin(rules.family, asked))
        self._word_of = ids.tolist()
        self._words = model.words(ids, detections)
        self._family, self._may_repeat = rules.family[ids], rules.may_repeat[ids]
        self._cannot_end = rules.cannot_end[ids]
        self._expresses = self._family == asked[:, None]
        used = torch.zeros(self.slots, len(ids), dtype=torch.bool, device=frames.device)
        self._start = (*model.head.start(encodings), used)

    def candidates(self, beams: int) -> list[Candidate]:
        """Each slot's likeliest sentences."""
        step, start = self._step, self._start
        if len(self._asked):
            step, start = self._steered_step, (*start, start[-1].new_ones(self.slots, len(self._asked)))
        return [
            Candidate(self._ids(h.words), h.log_probability + _IMPATIENCE * self._waited(h.words), slot, beam)
            for slot, hypotheses in enumerate(beam_search(step, start, beams, self._model.config.max_words))
            for beam, h in enumerate(hypotheses)
        ]

    def samples(self, per_slot: int) -> list[tuple[int, ...]]:
        """Random sentences, which stand for what people would write."""
        start = tuple(part.repeat(per_slot, 1) for part in self._start)
        return [
            self._ids(words) for words in sample(self._step, start, self._model.config.max_words, TEMPERATURE)
        ]

    def _step(self, previous: Tensor, state: State) -> tuple[Tensor, State]:
        hidden, cell, constant, used = state
        head, words = self._model.head, self._words
        hidden, cell = head.advance(constant + head.from_word(words.vectors[previous]), hidden, cell)
        logits = functional.linear(head.output(hidden), words.vectors, words.bias)
        scores = logits.addcmul_(head.trust(hidden).sigmoid(), words.lift).log_softmax(1)
        ending = scores[:, END].masked_fill(self._cannot_end[previous], -torch.inf)
        again = self._family == self._family[previous, None]
        scores.masked_fill_(used | again, -torch.inf)
        scores[:, UNKNOWN] = -torch.inf
        scores[:, END] = ending
        return scores, (hidden, cell, constant, used | (again & ~self._may_repeat))

    def _steered_step(self, previous: Tensor, state: State) -> tuple[Tensor, State]:
        scores, following = self._step(previous, state[:-1])
        pending = state[-1] & (self._asked != self._family[previous, None])
        waiting = pending.any(1)
        scores -= _IMPATIENCE * (waiting[:, None] & ~(pending[:, :, None] & self._expresses).any(1))
        scores[waiting, END] = -torch.inf
        return scores, (*following, pending)

    def _waited(self, words: tuple[int, ...]) -> int:
        """How many other words come before the last concept that was asked for."""
        if not len(self._asked):
            return 0
        return int(self._expresses[:, list(words)].any(0).nonzero().max()) + 1 - len(self._asked)

    def _ids(self, places: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(self._word_of[place] for place in places)


def _shortlist(model: ScgSp, detections: Tensor, needed: Tensor) -> Tensor:
    """The sorted ids of the words to search over. END and UNKNOWN keep their places."""
    ids = torch.arange(len(model.vocabulary), device=detections.device)
    if not model.config.grounded or len(ids) <= SHORTLIST:
        return ids
    # Ids are ranks by frequency, which by Zipf's law stand in for the frequencies.
    promise = model.lift(detections)[0] - (ids + 1).log()
    promise[(ids <= UNKNOWN) | needed] = torch.inf
    return promise.topk(SHORTLIST).indices.sort().values
