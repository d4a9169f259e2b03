import random

import pytest

from divcap import Caption

merging = pytest.importorskip("divcap.server.review.merging")


def state(letters, accepted=False):
    """A caption for each letter. Those in capitals were typed."""
    captions = (
        Caption(letter, 1.0, extra={"corrected": True}) if letter.isupper() else Caption(letter, 0.9)
        for letter in letters
    )
    return merging.ClipState(tuple(captions), accepted=accepted)


@pytest.mark.parametrize(
    ("seen", "theirs", "mine", "expected"),
    [
        ("abc", "Xbc", "abY", "XbY"),
        ("abc", "Xbc", "aYc", "XYc"),
        ("abc", "aXc", "aYc", "aYXc"),
        ("abc", "abX", "abcY", "abXY"),
        ("abc", "Xbc", "cab", "cXb"),
        ("abc", "ab", "cab", "ab"),
        ("abc", "cab", "aYc", "caY"),
        ("abc", "aXc", "", "X"),
        ("abc", "", "aYc", "Y"),
        ("abc", "abcX", "def", "defX"),
        ("abc", "def", "ac", "def"),
    ],
)
def test_two_peoples_changes_to_one_clip(seen, theirs, mine, expected):
    assert merging.merge(state(theirs), state(seen), state(mine)) == state(expected)


def test_a_caption_that_somebody_made_their_own_outlives_steering():
    own = merging.ClipState((Caption("a", 1.0, extra={"corrected": True}),))
    assert merging.merge(own, state("a"), state("b")).by_text().keys() == {"a", "b"}


def test_only_captions_that_somebody_saw_become_accepted():
    assert merging.merge(state("aX"), state("ab"), state("ab", accepted=True)).accepted
    assert not merging.merge(state("ac"), state("ab"), state("ab", accepted=True)).accepted
    assert merging.merge(state("a", accepted=True), state("a"), state("aX")).accepted
    assert not merging.merge(state("a", accepted=True), state("a"), state("ab")).accepted


def test_any_change_applies_exactly_and_never_costs_another_persons_words():
    draw = random.Random(0)

    def any_state():
        return state(draw.sample("abcdeVWXYZ", draw.randint(0, 7)), draw.random() < 0.5)

    for _ in range(2000):
        current, before, after = any_state(), any_state(), any_state()
        assert merging.merge(before, before, after) == after
        assert merging.merge(current, before, before).captions == current.captions
        now, seen, wanted = (set(each.by_text()) for each in (current, before, after))
        texts = [caption.text for caption in merging.merge(current, before, after).captions]
        assert sorted(texts) == sorted(now - (seen - wanted) | (wanted - seen))
