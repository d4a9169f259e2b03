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
from divcap.text.clauses import clause_spans, content_lemmas, lemma, words_of
from divcap.text.lexicon import PIECE, Lexicon, pieces_of

_ACTION_BEAMS = 6
_DETAIL_BEAMS = 2
# A style's own word is in the captions of this many clips, or of a quarter of them if that is fewer.
_LEAST_CLIPS = 3
_WORDS_OF_AN_ACTION = 2


def own_words(clips: Sequence[tuple[str, str]]) -> list[str]:
    """The labels, names and terms of a style: words that the user has over twice as often as the model.

    Each of the `clips` is all that the user wrote of it, and all that the model did.
    """
    theirs = Counter(word for text, _ in clips for word in set(words_of(text)))
    models = Counter(word for _, text in clips for word in set(map(lemma, words_of(text))))
    least = min(_LEAST_CLIPS, len(clips) / 4)
    own = [word for word, count in theirs.items() if count >= least and count > 2 * models[lemma(word)]]
    return sorted(set(pieces_of(" ".join(own))))


def without_details(reference: str, style_words: Collection[str]) -> str:
    """`reference` with only its first clauses and any closing label, or nothing if that is all it has.

    People seldom write a bare action. A style that has never seen one pads it out with nonsense.
    """
    facts = [word for word in PIECE.finditer(reference) if word[0].lower() not in style_words]
    for _, end in clause_spans(reference) if facts else ():
        kept = " ".join(word[0] for word in facts if word.end() <= end)
        if len(content_lemmas(kept)) >= _WORDS_OF_AN_ACTION and end < facts[-1].start():
            return reference[:end].rstrip(".,;:") + reference[facts[-1].end() :]
    return ""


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
