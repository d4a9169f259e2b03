import pytest

from divcap.text.clauses import clause_spans, finished_sentences, split_sentences


@pytest.mark.parametrize(
    ("sentence", "clauses"),
    [
        ("A dog is running in a park with a unicorn.", "A dog/is running/in a park/with a unicorn."),
        ("A black and white cat eats a piece of fish", "A black and white cat eats a piece of fish"),
        ("Wide shot: man plays table tennis; indoors.", "Wide shot:/man plays table tennis;/indoors."),
        ("狗", "狗"),
    ],
)
def test_clauses(sentence, clauses):
    assert "/".join(sentence[start:end] for start, end in clause_spans(sentence)) == clauses


def test_sentences():
    assert split_sentences(" It is 3.5 m tall. A dog runs!\nand stops ") == [
        "It is 3.5 m tall.",
        "A dog runs!",
        "and stops",
    ]
    assert finished_sentences('"A **dog** runs. It then') == ["A dog runs."]
