"""Long captions, written and checked a sentence at a time."""

from dataclasses import dataclass, field, replace

from divcap.inference.types import Candidate
from divcap.inference.vlm.selection import adds_a_fact, best
from divcap.methods.vlm_slots.grammar import ACTION, PARAGRAPH, THEN, Line, Slot

_MOST_WORDS = 80
_MOST_ROUNDS = 6
_BEAMS = 3
_CAMERA = {
    "static": "The camera is static.",
    "handheld": "The camera is handheld.",
    "pan left": "The camera pans to the left.",
    "pan right": "The camera pans to the right.",
    "tilt up": "The camera tilts up.",
    "tilt down": "The camera tilts down.",
    "zoom in": "The camera zooms in.",
    "zoom out": "The camera zooms out.",
}


def camera_sentence(motion: str) -> Candidate:
    """It is measured, and so not put to the VLM."""
    return Candidate(_CAMERA[motion], role="camera", score=1.0)


@dataclass
class Paragraph:
    """One that is being written about the settled `action`. It keeps sentences of `min_score` or more."""

    action: Candidate
    min_score: float
    sentences: list[Candidate] = field(default_factory=list)
    # All that the slot has written. It goes on after a doubtful sentence, or it would only write that again.
    _written: list[Line] = field(default_factory=list)
    _has_ended: bool = False

    def open_with(self, opening: Candidate) -> None:
        self.sentences.append(opening)
        self._written.append(Line(PARAGRAPH, opening.text))

    def next_slots(self) -> list[Slot]:
        """None once it has ended."""
        if self._has_ended:
            return []
        return [Slot(self._next_role, (Line(ACTION, self.action.text), *self._written), beams=_BEAMS)]

    def take(self, candidates: list[Candidate]) -> None:
        """Go on with the likeliest of the checked sentences that `next_slots` gave."""
        sentence = best(c for c in candidates if adds_a_fact(c, self.sentences)) or best(candidates)
        if sentence is None:
            self._has_ended = True
            return
        if not self.sentences and sentence.score < self.min_score:
            # Later sentences lean on the first, so there must be one.
            sentence = max(sentence, self.action, key=lambda candidate: candidate.score)
            self.sentences.append(sentence)
        else:
            self.add(sentence)
        self._written.append(Line(self._next_role, sentence.text))
        self._has_ended = len(self._written) >= _MOST_ROUNDS

    def add(self, sentence: Candidate) -> None:
        """Unless it is doubtful, says nothing new or is too long."""
        words = sum(len(s.text.split()) for s in [*self.sentences, sentence])
        if (
            sentence.score >= self.min_score
            and adds_a_fact(sentence, self.sentences)
            and words <= _MOST_WORDS
        ):
            self.sentences.append(sentence)

    def as_candidate(self) -> Candidate:
        """Its score is that of its least likely sentence."""
        sentences = self.sentences or [self.action]
        weakest = min(sentences, key=lambda sentence: sentence.score)
        return replace(weakest, text=" ".join(s.text for s in sentences), role=PARAGRAPH, phrase="")

    @property
    def _next_role(self) -> str:
        return THEN if self._written else PARAGRAPH
