"""The writer for a VLM without an adapter, which is asked for the same roles in words."""

import hashlib
from collections.abc import Sequence
from itertools import islice

from divcap.inference.types import Candidate
from divcap.inference.vlm.writer import INSTRUCTION
from divcap.methods.vlm_slots.frames import distinct_frames, vlm_frame_spec
from divcap.methods.vlm_slots.grammar import ABOUT, ACTION, PARAGRAPH, THEN, Slot
from divcap.pretrained.vlm.protocol import Pixels, Prompt, Vlm
from divcap.text.clauses import finished_sentences

_FRAME_SIZE = 512
_USUAL_FRAMES = 3
_SENTENCE = "Write one short sentence that says what the main subject of this video is and what it does"
_REQUESTS = {
    ACTION: f"{_SENTENCE}.",
    "place": f"{_SENTENCE}, and where it happens.",
    "look": f"{_SENTENCE}, and its clothing or its colour.",
    "feature": f"{_SENTENCE}, and one obvious feature that it has.",
    "object": f"{_SENTENCE}, and one thing that it holds, uses or is right beside.",
    "background": f"{_SENTENCE}, and one thing that is behind it.",
    "manner": f"{_SENTENCE}, and its posture.",
    "view": f"{_SENTENCE}, and how it is filmed.",
    ABOUT: "Write one short sentence about this video that has the words '{topic}' in it.",
    PARAGRAPH: "Write one sentence that says what the main subject of this video is, what it does and where.",
    THEN: "Write one short sentence that states one more obvious fact about this video, such as what moves.",
    INSTRUCTION: "Answer in one sentence.",
}
_KNOWN = "You have already said: {seen}"
_VERDICT = "Answer yes or no."


class PromptedWriter:
    """A slot gives one caption, however many beams it has."""

    def __init__(self, vlm: Vlm, frames: int | None = None) -> None:
        self._vlm = vlm
        self.frame_spec = vlm_frame_spec(frames or _USUAL_FRAMES, _FRAME_SIZE)
        self.videos_at_once = vlm.videos_at_once
        prompts = [_REQUESTS, _KNOWN, _VERDICT, self.frame_spec.count]
        self.identity = f"{vlm.identity}-{hashlib.sha256(repr(prompts).encode()).hexdigest()[:6]}"

    def see(self, pixels: Pixels) -> Pixels:
        return distinct_frames(pixels)

    def write(
        self, videos: Sequence[Pixels], slots: Sequence[Sequence[Slot]], instruction: str
    ) -> list[list[Candidate]]:
        prompts = [
            Prompt(pixels, _request(slot, instruction))
            for pixels, own in zip(videos, slots, strict=True)
            for slot in own
        ]
        replies = iter(self._vlm.replies(prompts))
        return [
            [
                Candidate(text, role=slot.role, phrase=slot.topic)
                for slot in own
                for text in finished_sentences(next(replies))[:1]
            ]
            for own in slots
        ]

    def verdicts(self, videos: Sequence[Pixels], questions: Sequence[Sequence[str]]) -> list[list[float]]:
        prompts = [
            Prompt(pixels, f"{question} {_VERDICT}")
            for pixels, own in zip(videos, questions, strict=True)
            for question in own
        ]
        odds = iter(self._vlm.log_odds(prompts))
        return [list(islice(odds, len(own))) for own in questions]


def _request(slot: Slot, instruction: str) -> str:
    parts = [instruction, _REQUESTS[slot.role].format(topic=slot.topic)]
    # A small VLM copies what it is shown, so only a slot that must avoid repeating it is shown anything.
    if slot.role == THEN:
        parts.insert(0, _KNOWN.format(seen=" ".join(line.text for line in slot.seen)))
    return " ".join(filter(None, parts))
