"""The adapter, and the frozen VLM with the adapter on it."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from divcap.data.caption_sets import DETAIL_ROLES
from divcap.errors import UsageError
from divcap.methods.vlm_slots.config import Config
from divcap.methods.vlm_slots.frames import distinct_frames, on_grid, vlm_frame_spec
from divcap.methods.vlm_slots.grammar import ACTION, BAR, END, REQUEST, Slot
from divcap.pretrained.vlm.llama import Lora, Shape
from divcap.pretrained.vlm.protocol import Pixels
from divcap.pretrained.vlm.smolvlm import SmolVlm
from divcap.pretrained.vlm.token_tree import TokenTree, run
from divcap.video import FrameSpec


class Adapter(nn.Module):
    """All that is trained: low-rank changes to the attention, and a change to the weights of yes and no."""

    def __init__(self, shape: Shape, rank: int) -> None:
        super().__init__()
        self.lora = Lora(shape, rank)
        self.verdict = nn.Parameter(torch.zeros(shape.width))


class VlmSlots:
    """The adapter acts on the tokens after the frames, so the frames' keys and values never change."""

    def __init__(self, vlm: SmolVlm, adapter: Adapter, config: Config) -> None:
        if config.frame_width % vlm.pixels_per_token or config.frame_height % vlm.pixels_per_token:
            raise UsageError(f"frame_width and frame_height must be multiples of {vlm.pixels_per_token}")
        self.vlm = vlm
        self.adapter = adapter.to(vlm.backend.device)
        self.config = config
        self.bar = vlm.encode(BAR)
        self.end = vlm.encode(END)[0]

    @property
    def frame_spec(self) -> FrameSpec:
        return vlm_frame_spec(self.config.frames, self.config.frame_width)

    def prefix(self, pixels: Pixels) -> Tensor:
        """The keys and values of frames that were sampled by `frame_spec`."""
        frames = on_grid(distinct_frames(pixels), self.config.frame_width, self.config.frame_height)
        return self.vlm.prefix(frames)

    def has_phrase(self, slot: Slot) -> bool:
        """Whether the slot writes one."""
        return self.config.concept_head and slot.role in DETAIL_ROLES

    def words(self, text: str) -> list[int]:
        """The tokens of a phrase or caption, as it follows a query or the bar."""
        return self.vlm.encode(" " + " ".join(text.split()))

    def opening(self, slot: Slot, instruction: str = "") -> list[int]:
        """The tokens from the end of the frames to the end of the slot's query."""
        tokens = self.vlm.turn(f"{REQUEST} {instruction}".rstrip())
        space = " "
        for line in slot.seen:
            if line.role == ACTION and not self.config.see_action:
                continue
            tokens += [*self.vlm.encode(f"{space}{line.role}:"), *self.words(line.text), self.end]
            space = ""
        return tokens + self.vlm.encode(space + slot.query)

    def run(self, trees: Sequence[TokenTree]) -> None:
        run(self.vlm.llama, trees, self.adapter.lora)

    def next_token(self, states: Tensor) -> Tensor:
        """Log-probabilities (states, vocabulary)."""
        return self.vlm.llama.lm_head(states).float().log_softmax(1)

    def verdict(self, states: Tensor) -> Tensor:
        """(states,): the log-odds of yes, from the states at the ends of questions."""
        return (states * (self.vlm.yes_minus_no + self.adapter.verdict)).sum(1)
