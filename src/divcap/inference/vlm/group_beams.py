"""The SCG-SP paper's pretrained baseline (its Table 8): a VLM decoded by group beam search, and unchecked."""

import torch
from torch import Tensor

from divcap.generation.diverse_beam import diverse_beam_search
from divcap.modules.inputs import State
from divcap.pretrained.vlm.llama import Lora
from divcap.pretrained.vlm.smolvlm import SmolVlm
from divcap.pretrained.vlm.token_tree import TokenTree, run
from divcap.text.vocabulary import END
from divcap.video import FrameSpec, sample_frames

QUESTION = "Describe this video in one short sentence."


def caption_by_groups(
    vlm: SmolVlm, path: str, frames: int, groups: int, penalty: float, max_tokens: int
) -> list[str]:
    """One sentence from each group of one beam, the greedy one first. One that runs on is cut."""
    prefix = vlm.prefix(sample_frames(path, FrameSpec(frames, vlm.image_size, vlm.image_size)).pixels)
    return continue_by_groups(vlm, prefix, vlm.turn(QUESTION), groups, penalty, max_tokens)


@torch.no_grad()
def continue_by_groups(
    vlm: SmolVlm,
    prefix: Tensor,
    opening: list[int],
    groups: int,
    penalty: float,
    max_tokens: int,
    lora: Lora | None = None,
) -> list[str]:
    """The same after any `opening` tokens, and with an adapter if one is given."""
    tree = TokenTree(prefix)
    asked = tree.add(opening)
    endings = [vlm.end_of_turn, *vlm.encode("."), *vlm.encode("\n")]

    # The search's END stands for any ending. The VLM's own token of that number is a control token.
    def step(previous: Tensor, state: State) -> tuple[Tensor, State]:
        written = torch.cat([state[0], previous[:, None]], 1)
        nodes = [tree.add(row[1:], asked) for row in written.tolist()]
        run(vlm.llama, [tree], lora)
        states = torch.stack([tree.states[node] for node in nodes])
        scores = vlm.llama.lm_head(states).float().log_softmax(1).cpu()
        ending = scores[:, endings].logsumexp(1)
        scores[:, endings if written.shape[1] <= max_tokens else slice(None)] = -torch.inf
        scores[:, END] = ending
        return scores, (written,)

    start = (torch.zeros(1, 0, dtype=torch.int64),)
    found = diverse_beam_search(step, start, 1, max_tokens, groups=groups, penalty=penalty)
    return [vlm.decode(list(group[0].words)).strip() for group in found]
