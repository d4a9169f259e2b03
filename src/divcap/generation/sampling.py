"""Drawing sentences at random from a captioner."""

import torch

from divcap.modules.inputs import State, Step
from divcap.text.vocabulary import END


def sample(step: Step, state: State, max_words: int, temperature: float) -> list[tuple[int, ...]]:
    """One sentence for each row of `state`, less those that do not end. `step` is as for `beam_search`.

    The random numbers are the same at every call, so the sentences depend on the arguments alone.
    """
    device = state[0].device
    count = len(state[0])
    noise = torch.rand(max_words + 1, count, 1, generator=torch.Generator().manual_seed(0)).to(device)
    rows = torch.arange(count, device=device)
    history = torch.full((count, 1), END, device=device)
    sentences: list[tuple[int, ...]] = []
    for draws in noise:
        log_probabilities, state = step(history[:, -1], state)
        shares = (log_probabilities / temperature).softmax(1).cumsum(1)
        words = torch.searchsorted(shares, draws[rows] * shares[:, -1:], right=True)
        sentences += map(tuple, history[words[:, 0] == END, 1:].tolist())
        # A row with no word left to say draws an index past the last.
        going = (words[:, 0] != END) & (words[:, 0] < shares.shape[1])
        if not going.any():
            break
        rows = rows[going]
        history = torch.cat([history, words], 1)[going]
        state = tuple(part[going] for part in state)
    return sentences
