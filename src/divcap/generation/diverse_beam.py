"""Diverse beam search (Vijayakumar et al., 2018)."""

import torch

from divcap.generation.beam import Hypothesis
from divcap.modules.inputs import State, Step
from divcap.text.vocabulary import END


def diverse_beam_search(
    step: Step,
    state: State,
    beams: int,
    max_words: int,
    length_penalty: float = 0.0,
    *,
    groups: int,
    penalty: float,
) -> list[list[Hypothesis]]:
    """For each group, up to `beams` finished sentences, best first. `state` has one row.

    Groups choose in turn, and a word loses `penalty` for each beam of an earlier group that chose it at this
    position. The penalty guides the choice but stays out of the sentence's log-probability. A sentence that
    ends gives up its beam. `step` and `length_penalty` are as for `beam_search`.
    """
    device = state[0].device
    finished: list[list[Hypothesis]] = [[] for _ in range(groups)]
    rows_of = {group: torch.zeros(1, dtype=torch.int64, device=device) for group in range(groups)}
    scores = torch.zeros(1, device=device)
    history = torch.full((1, 1), END, device=device)
    for _ in range(max_words + 1):
        log_probabilities, state = step(history[:, -1], state)
        totals = scores[:, None] + log_probabilities
        chosen = torch.zeros_like(totals[0])
        going: list[tuple[int, int]] = []
        for group, rows in list(rows_of.items()):
            guided = (totals[rows] - penalty * chosen).flatten()
            values, choices = guided.topk(min(beams - len(finished[group]), len(guided)))
            first = len(going)
            for choice in choices[values.isfinite()].tolist():
                row = int(rows[choice // len(chosen)])
                word = choice % len(chosen)
                chosen[word] += 1
                if word == END:
                    finished[group].append(
                        Hypothesis(tuple(history[row, 1:].tolist()), totals[row, END].item())
                    )
                else:
                    going.append((row, word))
            rows_of[group] = torch.arange(first, len(going), device=device)
        if not going:
            break
        rows_of = {group: rows for group, rows in rows_of.items() if len(rows)}
        parents, words = torch.tensor(going, device=device).unbind(1)
        scores = totals[parents, words]
        history = torch.cat([history[parents], words[:, None]], 1)
        state = tuple(part[parents] for part in state)
    return [sorted(group, key=lambda h: -h.merit(length_penalty)) for group in finished]
