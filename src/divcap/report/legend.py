"""What the numbers and marks around captions mean. The report and the review page both show it."""

from collections.abc import Sequence
from dataclasses import dataclass

from divcap.results import CaptionSet


@dataclass(frozen=True)
class Mark:
    """`sample` is shown in an HTML element of this `tag` and CSS class (`style`)."""

    tag: str
    style: str
    sample: str
    meaning: str


_TYPED = Mark("span", "score", "mine", "A person wrote this caption.")
_CONCEPT = Mark("mark", "", "blue", "A concept: a thing, action or colour that the caption names.")
_CLAUSE = Mark("u", "doubtful", "wavy", "The part of the caption that is likeliest to be wrong.")
_SLOT = Mark("span", "faint", "Slot", "The concepts that the model chose before it wrote that caption.")
_BAR = Mark("meter", "", "0.6", "How sure the model is that a concept belongs to the video.")
_PROBABILITY = Mark("span", "score", "0.95", "The probability that the caption is true.")
_RANK = Mark(
    "span", "score unchecked", "0.70", "In italics: an unchecked score. It only ranks, and higher is better."
)


def legend(results: Sequence[CaptionSet]) -> list[Mark]:
    """Only the marks that these results show."""
    captions = [caption for result in results for caption in result.captions]
    unaccepted = (caption for result in results if not result.is_accepted for caption in result.captions)
    is_shown = {
        _TYPED: any(caption.is_typed for caption in captions),
        _CONCEPT: any(caption.concepts for caption in captions),
        _CLAUSE: any(caption.doubtful for caption in unaccepted),
        _SLOT: any(caption.slot_concepts for caption in captions),
        _BAR: any(result.concepts for result in results),
    }
    return [*_score_marks(results), *(mark for mark in is_shown if is_shown[mark])]


def _score_marks(results: Sequence[CaptionSet]) -> list[Mark]:
    bars = {result.min_score for result in results for caption in result.captions if not caption.is_typed}
    fitted = sorted(bar for bar in bars if bar is not None)
    marks = []
    if fitted:
        marks.append(_PROBABILITY)
    if any(result.is_doubtful(caption) for result in results for caption in result.captions):
        bar = f"{fitted[0]:g}" if len(fitted) == 1 else "the bar of its run"
        meaning = f"Doubtful: it scores under {bar}, and nobody has accepted it."
        marks.append(Mark("span", "score low", f"{fitted[-1] / 2:.2f}", meaning))
    if None in bars:
        marks.append(_RANK)
    return marks
