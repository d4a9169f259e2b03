"""A SmolVLM checkpoint without an adapter, which answers prompts as any other VLM does."""

from collections.abc import Sequence

import torch
from torch import Tensor

from divcap.pretrained.vlm.protocol import Pixels, Prompt, with_full_stop
from divcap.pretrained.vlm.smolvlm import SmolVlm
from divcap.pretrained.vlm.token_tree import TokenTree, ends_of, run
from divcap.video.frames import resized


class PlainSmolVlm:
    """Its frames are squashed to the square that the checkpoint was trained on."""

    videos_at_once = 1

    def __init__(self, network: SmolVlm) -> None:
        self.network = network
        self.fingerprint = network.fingerprint
        self.identity = network.identity
        self._latest: tuple[Pixels, Tensor] | None = None

    def replies(self, prompts: Sequence[Prompt]) -> list[str]:
        return greedy_replies(self.network, [(self.prefix(p.pixels), p.text, p.max_tokens) for p in prompts])

    @torch.inference_mode()
    def log_odds(self, questions: Sequence[Prompt]) -> list[float]:
        prefixes = [self.prefix(question.pixels) for question in questions]
        turns = [[self.network.turn(question.text)] for question in questions]
        states = ends_of(self.network.llama, prefixes, turns)
        return [float(own[0] @ self.network.yes_minus_no) for own in states]

    def prefix(self, pixels: Pixels) -> Tensor:
        """The latest is kept, since a video is asked about several times in a row."""
        if self._latest is None or self._latest[0] is not pixels:
            squares = resized(pixels, self.network.image_size, self.network.image_size)
            self._latest = (pixels, self.network.prefix(squares))
        return self._latest[1]


@torch.inference_mode()
def greedy_replies(vlm: SmolVlm, requests: Sequence[tuple[Tensor, str, int]]) -> list[str]:
    """The reply to each request, which is the frames' prefix, a text, and the most tokens to write."""
    trees = [TokenTree(prefix) for prefix, _, _ in requests]
    nodes = {index: trees[index].add(vlm.turn(text)) for index, (_, text, _) in enumerate(requests)}
    replies: list[list[int]] = [[] for _ in requests]
    while nodes:
        run(vlm.llama, trees)
        states = torch.stack([trees[index].states[node] for index, node in nodes.items()])
        for index, token in zip(list(nodes), vlm.llama.lm_head(states).argmax(1).tolist(), strict=True):
            node = nodes.pop(index)
            if token == vlm.end_of_turn:
                continue
            replies[index].append(token)
            if len(replies[index]) < requests[index][2]:
                nodes[index] = trees[index].add([token], node)
    texts = [vlm.decode(tokens).strip() for tokens in replies]
    return [
        text if len(tokens) == max_tokens else with_full_stop(text)
        for text, tokens, (_, _, max_tokens) in zip(texts, replies, requests, strict=True)
    ]
