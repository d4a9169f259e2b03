"""Beam search over many slots at once."""

from dataclasses import dataclass

import torch
from torch import Tensor

from divcap.modules.inputs import State, Step
from divcap.text.vocabulary import END


@dataclass(frozen=True)
class Hypothesis:
    """A finished sentence: its words without END, and its log-probability with END."""

    words: tuple[int, ...]
    log_probability: float

    def merit(self, length_penalty: float) -> float:
        return self.log_probability / (len(self.words) + 1) ** length_penalty


def beam_search(
    step: Step, state: State, beams: int, max_words: int, length_penalty: float = 0.0
) -> list[list[Hypothesis]]:
    """For each slot, up to `beams` finished sentences, best first by log p / tokens ^ `length_penalty`.

    Every tensor in `state` has one row per slot. `step(previous words, state)` gives the log-probabilities
    (rows, vocabulary) of the next word, -inf where forbidden, and the next state. A sentence that has not
    ended after `max_words` is dropped, never cut off. A slot that is left with none gets the likeliest ending
    that it passed over.
    """
    device = state[0].device
    finished: list[list[Hypothesis]] = [[] for _ in state[0]]
    slots = list(range(len(finished)))
    passed_over: list[tuple[list[int], Tensor, Tensor]] = []
    scores = torch.zeros(len(slots), 1, device=device)
    history = torch.full((len(slots), 1), END, device=device)
    for length in range(1, max_words + 2):
        log_probabilities, state = step(history[:, -1], state)
        alive = scores.shape[1]
        vocabulary = log_probabilities.shape[1]
        totals = (scores.view(-1, 1) + log_probabilities).view(len(slots), alive * vocabulary)
        endings = totals[:, END::vocabulary].clone()
        totals[:, END::vocabulary] = -torch.inf
        passed_over.append((slots, endings, history))
        scores, choices = totals.topk(min(beams, totals.shape[1]))

        # An ending counts only where it would have earned a place in the beam.
        ends = (endings >= scores[:, -1:]) & endings.isfinite()
        for row, beam in ends.nonzero().tolist():
            words = tuple(history[row * alive + beam, 1:].tolist())
            best = [*finished[slots[row]], Hypothesis(words, endings[row, beam].item())]
            finished[slots[row]] = sorted(best, key=lambda h: -h.merit(length_penalty))[:beams]

        # A slot is done once its best open sentence, ending next at no cost, would be behind all its finished
        # ones. Without a length penalty nothing can overtake them later, since scores only fall.
        bars = [
            finished[s][-1].merit(length_penalty) if len(finished[s]) == beams else -torch.inf for s in slots
        ]
        rows = (scores[:, 0] / (length + 1) ** length_penalty > torch.tensor(bars, device=device)).nonzero()[
            :, 0
        ]
        if not len(rows):
            break
        slots = [slots[row] for row in rows.tolist()]
        scores = scores[rows]
        choices = choices[rows]
        parents = (rows[:, None] * alive + choices // vocabulary).flatten()
        history = torch.cat([history[parents], (choices % vocabulary).view(-1, 1)], 1)
        state = tuple(part[parents] for part in state)
    return [found or _best_ending(slot, passed_over) for slot, found in enumerate(finished)]


def _best_ending(slot: int, steps: list[tuple[list[int], Tensor, Tensor]]) -> list[Hypothesis]:
    """Each step has its open slots, their beams' scores on ending (slots, beams), and the beams' words."""
    options = [
        Hypothesis(tuple(history[row * endings.shape[1] + beam, 1:].tolist()), score)
        for slots, endings, history in steps
        for row, open_slot in enumerate(slots)
        if open_slot == slot
        for beam, score in enumerate(endings[row].tolist())
        if score > -torch.inf
    ]
    return sorted(options, key=lambda hypothesis: -hypothesis.log_probability)[:1]
