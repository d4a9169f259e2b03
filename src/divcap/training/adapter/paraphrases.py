"""The plain captions that say what a user's caption says. The style learns to turn those back into it.

The model's own captions of the clip would not do. They state other facts than the user did, and a style that
learns from them learns to change facts. So the slots write again, held to the words of the user's caption.
"""

from collections import Counter
from collections.abc import Collection, Sequence

from torch import Tensor

from divcap.data.caption_sets import DETAIL_ROLES
from divcap.inference.vlm.subject import main_noun
from divcap.methods.vlm_slots import decoding
from divcap.methods.vlm_slots.grammar import ACTION, Line, Slot
from divcap.methods.vlm_slots.model import VlmSlots
from divcap.text.clauses import lemma, words_of
from divcap.text.lexicon import Lexicon, pieces_of

_ACTION_BEAMS = 6
_DETAIL_BEAMS = 2
# A style's own word is in the captions of this many clips, or of a quarter of them if that is fewer.
_LEAST_CLIPS = 3


def own_words(clips: Sequence[tuple[str, str]]) -> list[str]:
    """The labels, names and terms of a style: words that the user often has where the model mostly has not.

    Each of the `clips` is all that the user wrote of it, and all that the model did.
    """
    used: Counter[str] = Counter()
    missed: Counter[str] = Counter()
    for theirs, plain in clips:
        words = set(words_of(theirs))
        known = set(map(lemma, words_of(plain)))
        used.update(words)
        missed.update(word for word in words if lemma(word) not in known)
    least = min(_LEAST_CLIPS, len(clips) / 4)
    own = [word for word, count in missed.items() if count >= least and count > used[word] / 2]
    return sorted(set(pieces_of(" ".join(own))))


def paraphrase(
    model: VlmSlots, prefix: Tensor, action: str, reference: str, style_words: Collection[str]
) -> tuple[str, ...]:
    """The fewest plain captions that have the facts of `reference`. `action` is the model's own caption."""
    facts = " ".join(word for word in pieces_of(reference) if word not in style_words)
    # A name stands for a kind of thing, which only the model's own caption has.
    lexicon = Lexicon(facts, pieces_of(main_noun(action)))
    (actions,) = _write(model, prefix, [Slot(ACTION, beams=_ACTION_BEAMS, lexicon=lexicon)])
    opening = actions[0].text if actions else action
    said = lexicon.used(opening)
    slots = [
        Slot(role, (Line(ACTION, opening),), beams=_DETAIL_BEAMS, lexicon=lexicon) for role in DETAIL_ROLES
    ]
    written = _write(model, prefix, slots) if said < lexicon.used(facts) else []
    details = []
    for beam in sorted((beam for beams in written for beam in beams), key=_improbability):
        if new := lexicon.used(beam.text) - said:
            details.append(beam.text)
            said |= new
    return tuple(details) or (opening,)


def _write(model: VlmSlots, prefix: Tensor, slots: Sequence[Slot]) -> list[list[decoding.Written]]:
    return decoding.write(model, [prefix], [slots])[0]


def _improbability(beam: decoding.Written) -> float:
    return -beam.concept_log_probability - beam.caption_log_probability
