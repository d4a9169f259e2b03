import pytest

from divcap.pretrained.speech.words import spoken_words


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (" [MUSIC PLAYING]", ""),
        (" (crickets chirping)", ""),
        (" (upbeat music", ""),
        (" *sad piano*", ""),
        (" ♪ la la la ♪", ""),
        (" ♪ and the song goes on", ""),
        (" (applause) >> Thank you.", "Thank you."),
        (" - I said (laughs) no. (door slams)", "I said no."),
        (" go on and" * 30, ""),
        (" ...", ""),
    ],
)
def test_sounds_songs_and_loops_are_not_words(text, words):
    assert spoken_words(text) == words


@pytest.mark.parametrize(
    "text",
    [
        "Section 5(b) applies.",
        "There are two cases. (a) is rare.",
        "Call print(x) on items[0].",
        "The price (with tax) is ten pounds.",
        "We went there (and then we took the train home.",
        "He said [and I quote him in full here, never again.",
        "What the f*** is this s***?",
        "So 2 * 3 * 4 is 24.",
    ],
)
def test_brackets_and_stars_that_belong_to_the_words_stay(text):
    assert spoken_words(f" {text}") == text
