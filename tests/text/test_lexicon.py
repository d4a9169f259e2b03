from random import Random

import pytest

from divcap.text.lexicon import Lexicon

LEXICON = Lexicon("A girl in a T-shirt is doing tricks and running with a dog.", ["wide", "close", "zoë"])


@pytest.mark.parametrize(
    "text",
    [
        "WIDE - Girl in T-shirt runs with dog.",
        "Zoë does tricks, dog behind!",
        "girl, dog, running",
        "Girl Ran With Her Dog |",
    ],
)
def test_a_rewording_may_change_order_case_and_tense(text):
    assert LEXICON.allows(text, is_whole=True)
    assert all(LEXICON.allows(text[:end], is_whole=False) for end in range(len(text)))


@pytest.mark.parametrize(
    "text",
    [
        "Woman runs.",
        "Girl runs with dogs.",
        "Girl runs with two dog.",
        "Girl is not running.",
        "Girl runs, dog runs.",
        "WIDE - Girl runs, CLOSE.",
        "Girl runs with.",
        "Gir",
        "Zo\ufffd",
    ],
)
def test_a_rewording_may_not_add_repeat_or_break_off(text):
    assert not LEXICON.allows(text, is_whole=True)


def test_a_letter_may_come_in_two_tokens():
    assert LEXICON.allows("Zo\ufffd", is_whole=False)
    assert not LEXICON.allows("Zo\ufffd runs", is_whole=False)


def test_the_words_used_are_counted_in_any_form():
    assert LEXICON.used("WIDE - Girl runs with it") == {"girl", "running"}


def test_any_order_of_the_sources_words_is_allowed_and_no_further_word_is():
    dice = Random(0)
    words = ["cat", "cats", "sits", "sitting", "red", "table", "leaves", "leaf", "café", "12"]
    for _ in range(200):
        source = dice.choices(words, k=5)
        lexicon = Lexicon(" ".join(source))
        text = ", ".join(dice.sample(source, 5))
        assert lexicon.allows(text, is_whole=True)
        assert not lexicon.allows(f"{text} {dice.choice(words)}", is_whole=True)
