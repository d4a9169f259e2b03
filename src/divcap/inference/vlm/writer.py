"""What captioning asks of a VLM, with an adapter or without."""

from collections.abc import Sequence
from typing import Protocol, TypeVar

from divcap.inference.types import Candidate
from divcap.methods.vlm_slots.grammar import Slot
from divcap.pretrained.vlm.protocol import Pixels
from divcap.video import FrameSpec

# One video's frames, in whatever form a writer keeps them between calls.
Seen = TypeVar("Seen")

# The slot that answers the user's own instruction in the VLM's own words.
INSTRUCTION = "instruction"


class Writer(Protocol[Seen]):
    """`identity` names the weights and the prompts. Each method takes a list with an entry per video."""

    identity: str
    frame_spec: FrameSpec
    videos_at_once: int

    def see(self, pixels: Pixels) -> Seen: ...

    def write(
        self, videos: Sequence[Seen], slots: Sequence[Sequence[Slot]], instruction: str
    ) -> list[list[Candidate]]:
        """What all of each video's slots wrote. A silent slot gives nothing."""

    def verdicts(self, videos: Sequence[Seen], questions: Sequence[Sequence[str]]) -> list[list[float]]:
        """The log-odds of yes for each of each video's questions."""
