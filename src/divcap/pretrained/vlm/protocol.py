"""What divcap asks of a VLM that has no adapter, wherever it runs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

# One video's RGB frames, as (frames, height, width, 3).
Pixels = NDArray[np.uint8]


@dataclass(frozen=True)
class Prompt:
    """A request about one video's frames. The reply is cut off after `max_tokens`."""

    pixels: Pixels
    text: str
    max_tokens: int = 40


class Vlm(Protocol):
    """`fingerprint` names the weights, and `identity` also all else that changes a reply.

    One call may hold prompts about several videos, and those about one video share their `pixels` array.
    """

    fingerprint: str
    identity: str
    videos_at_once: int

    def replies(self, prompts: Sequence[Prompt]) -> list[str]:
        """The likeliest reply to each prompt. Only one that was cut off ends without punctuation."""

    def log_odds(self, questions: Sequence[Prompt]) -> list[float]:
        """log p(yes) - log p(no) for each question. Raises `NoAnswer` if the VLM says neither."""


def with_full_stop(reply: str) -> str:
    """A reply that the VLM ended by itself, marked as whole even if it left out the full stop."""
    return f"{reply}." if reply.rstrip("*")[-1:].isalnum() else reply
