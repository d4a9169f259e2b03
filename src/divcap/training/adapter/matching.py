"""Which of a user's captions teaches which slot. Theirs have no roles, so the two are matched by concepts."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from scipy.optimize import linear_sum_assignment

from divcap.data.caption_sets import DETAIL_ROLES
from divcap.inference.types import Candidate
from divcap.methods.vlm_slots.grammar import ACTION, Line, Slot, styled_slot
from divcap.text.clauses import content_lemmas, lemma, words_of

# A word in the captions of more than this share of the videos belongs to the style, and is no topic.
_COMMON = 0.2


def match(
    action: Candidate, candidates: Sequence[Candidate], references: Sequence[str]
) -> list[tuple[Candidate, str]]:
    """Pairs of a plain candidate and a reference that states its fact. The first is that of the `action`.

    As in the paper's eq. 3, the Hungarian algorithm finds the pairs, and the cost compares concepts: here it
    is the share of a slot's that the reference does not name. People write fewer captions than there are
    slots, so a slot that is left over takes its cheapest reference. One that none names learns nothing, or
    it would learn to ignore its phrase.
    """
    slots = [action, *(candidate for candidate in candidates if candidate.role in DETAIL_ROLES)]
    said = set(content_lemmas(action.text))
    facts = [said, *(set(content_lemmas(slot.phrase or slot.text)) - said for slot in slots[1:])]
    named = [set(content_lemmas(reference)) for reference in references]
    costs = np.array([[1 - len(fact & own) / max(len(fact), 1) for own in named] for fact in facts])
    chosen = costs.argmin(1)
    for row, column in zip(*linear_sum_assignment(costs), strict=True):
        if costs[row, column] < 1:
            chosen[row] = column
    pairs = {(ACTION, chosen[0]): (action, references[chosen[0]])}
    for row in sorted(range(1, len(slots)), key=lambda row: costs[row, chosen[row]]):
        if costs[row, chosen[row]] < 1:
            pairs.setdefault((slots[row].role, chosen[row]), (slots[row], references[chosen[row]]))
    return list(pairs.values())


def slot_to_teach(seen: tuple[Line, ...], plain: Candidate, reference: str) -> Slot:
    """It is given only as much of its phrase as `reference` names: "shirt", if the colours differ."""
    named = set(content_lemmas(reference))
    phrase = plain.phrase
    if not named.issuperset(content_lemmas(phrase)):
        phrase = " ".join(word for word in words_of(phrase) if lemma(word) in named)
    return styled_slot(plain.role, seen, phrase)


class Topics:
    """The words of a caption that someone might ask about. `videos` holds each one's captions."""

    def __init__(self, videos: Sequence[Sequence[str]]) -> None:
        counts = Counter(word for captions in videos for word in content_lemmas(" ".join(captions)))
        self._common = {word for word, count in counts.items() if count > max(1, _COMMON * len(videos))}

    def of(self, caption: str) -> list[str]:
        own = set(content_lemmas(caption))
        wanted = own - self._common or own
        return [word for word in words_of(caption) if lemma(word) in wanted]
