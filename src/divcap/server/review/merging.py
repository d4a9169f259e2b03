"""Applying what a person did to a clip, which another tab or a batch may have changed since they saw it.

An operation is the difference between two states of a clip: `before`, as the person saw it, and `after`, as
they left it. Only that difference is applied to the `current` state. Captions are known by their texts.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher

from divcap.results import Caption


@dataclass(frozen=True)
class ClipState:
    """All of a clip that a person can change. `dropped` are texts that steering does not bring back."""

    captions: tuple[Caption, ...]
    dropped: tuple[str, ...] = ()
    accepted: bool = False

    def by_text(self) -> dict[str, Caption]:
        return {caption.text: caption for caption in self.captions}


def merge(current: ClipState, before: ClipState, after: ClipState) -> ClipState:
    """Where `current` is `before`, the result is `after`."""
    present = current.by_text()
    seen = before.by_text()
    wanted = after.by_text()
    changed = {text: caption for text, caption in wanted.items() if not _is_same(caption, seen.get(text))}
    # A caption that somebody has since made their own is not the one that this person removed.
    removed = {
        text
        for text, caption in present.items()
        if text in seen and text not in wanted and (seen[text].is_typed or not caption.is_typed)
    }
    # Nor does the model's wording take the place of the same words typed.
    changed = {
        text: caption
        for text, caption in changed.items()
        if text in seen or text not in present or not present[text].is_typed
    }
    captions = present | changed
    order = [text for text in _merged_order(list(present), list(seen), list(wanted)) if text not in removed]
    order += [text for text, caption in changed.items() if caption.is_typed and text not in order]
    brought_back = set(before.dropped) - set(after.dropped)
    newly_dropped = (text for text in after.dropped if text not in before.dropped)
    dropped = dict.fromkeys([*(text for text in current.dropped if text not in brought_back), *newly_dropped])
    merged = tuple(captions[text] for text in order if text in captions)
    return ClipState(merged, tuple(dropped), _is_accepted(merged, current, before, after))


def is_rival_edit(current: ClipState, before: ClipState, after: ClipState) -> bool:
    """Whether the person rewrote a caption that had meanwhile been rewritten or removed."""
    present = current.by_text().keys()
    seen = before.by_text().keys()
    has_typed = any(caption.is_corrected and caption.text not in seen for caption in after.captions)
    return has_typed and bool(seen - after.by_text().keys() - present)


def _is_same(caption: Caption, other: Caption | None) -> bool:
    return other is not None and (caption.score, caption.is_corrected) == (other.score, other.is_corrected)


def _is_accepted(
    captions: Sequence[Caption], current: ClipState, before: ClipState, after: ClipState
) -> bool:
    """No model-written caption becomes accepted unless somebody who accepted the clip has seen it."""
    if before.accepted and not after.accepted:
        return False
    if not (current.accepted or (after.accepted and not before.accepted)):
        return False
    approved = {text for state in (current, after) if state.accepted for text in state.by_text()}
    return all(caption.is_typed or caption.text in approved for caption in captions)


def _merged_order(current: list[str], before: list[str], after: list[str]) -> list[str]:
    """`current`, with each text that the person added or moved in its place. Nothing is taken out."""
    order = current
    blocks = SequenceMatcher(None, before, after, autojunk=False).get_opcodes()
    for kind, old_start, old_stop, start, stop in blocks:
        if kind in ("equal", "delete"):
            continue
        arriving = after[start:stop]
        order = [text for text in order if text not in arriving]
        replaced = [text for text in before[old_start:old_stop] if text in order and text not in after]
        place = order.index(replaced[0]) if replaced else _place_among(order, after, start, stop)
        order[place:place] = arriving
    return order


def _place_among(order: list[str], after: list[str], start: int, stop: int) -> int:
    """Where in `order` the texts `after[start:stop]` go: beside a neighbour, if one is still there."""
    if start == 0:
        return 0
    if after[start - 1] in order:
        return order.index(after[start - 1]) + 1
    if stop == len(after):
        return len(order)
    return order.index(after[stop]) if after[stop] in order else start
