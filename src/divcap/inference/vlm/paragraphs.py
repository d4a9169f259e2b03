"""Long captions: an opening caption, what moves, and a sentence for each further fact that has passed."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from divcap.inference.types import Candidate
from divcap.inference.vlm.selection import adds_a_fact, best
from divcap.methods.vlm_slots.grammar import ACTION, CHANGE, PARAGRAPH, THEN, Line, Slot, follow_on_slot

# The order in which a paragraph takes up the facts: from the subject outwards. A manner is left to the
# sentence on what moves.
_ROLES = ("look", "feature", "object", "place", "background", "view")
_CHANGE_BEAMS = 3
_MOST_WORDS = 80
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


def facts_to_tell(candidates: Sequence[Candidate]) -> dict[str, Candidate]:
    """The caption of each role's likeliest new fact, by that fact."""
    captions: list[Candidate] = []
    for role in _ROLES:
        if caption := best(c for c in candidates if c.role == role and adds_a_fact(c, captions)):
            captions.append(caption)
    return {caption.phrase or caption.text: caption for caption in captions}


def later_slots(action: Candidate | None, facts: Mapping[str, Candidate]) -> list[Slot]:
    """One for what moves, and one for each of the `facts`."""
    if action is None:
        return []
    change = Slot(CHANGE, (Line(ACTION, action.text),), beams=_CHANGE_BEAMS)
    return [change, *(follow_on_slot(action.text, caption.role, fact) for fact, caption in facts.items())]


def with_source(sentence: Candidate, facts: Mapping[str, Candidate]) -> Candidate:
    """A sentence that puts a fact into prose has the signals of the checked caption that stated it.

    It rests on that caption as a caption does on its action, and so takes its verdict in the action's place.
    """
    if sentence.role != THEN:
        return sentence
    signals = facts[sentence.phrase].signals
    return replace(sentence, signals={**signals, "action_verdict": signals["verdict"]})


def continued(opening: Candidate, sentences: Sequence[Candidate], min_score: float) -> list[Candidate]:
    """The `opening`, and those `sentences` that are not doubtful, say something new and fit."""
    kept = [opening]
    for sentence in sentences:
        words = sum(len(own.text.split()) for own in [*kept, sentence])
        # Its slot may have been given a fact that is already there, or have strayed onto one.
        is_new = adds_a_fact(sentence, kept) and adds_a_fact(replace(sentence, phrase=""), kept)
        if sentence.score >= min_score and is_new and words <= _MOST_WORDS:
            kept.append(sentence)
    return kept


def joined(sentences: Sequence[Candidate]) -> Candidate:
    """A paragraph, whose score is that of its least likely sentence."""
    weakest = min(sentences, key=lambda sentence: sentence.score)
    return replace(weakest, text=" ".join(s.text for s in sentences), role=PARAGRAPH, phrase="")
