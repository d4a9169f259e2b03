from divcap.text.concepts import Concepts
from divcap.text.vocabulary import UNKNOWN, Vocabulary

CAPTIONS = [
    caption.split()
    for caption in [
        "two men are running quickly",
        "a man runs to the red car",
        "a man is playing minecraft",
        "the man 's dog does n't run",
    ]
]


def test_concepts_are_nouns_and_verbs_with_their_forms_commonest_first():
    concepts = Concepts.build(CAPTIONS, Vocabulary.build(CAPTIONS, 1, 100), 100)
    assert concepts.names == ("man", "run", "car", "dog", "minecraft", "play")
    assert set(concepts.forms["run"]) == {"run", "runs", "running"}
    assert concepts.find(["running", "men", "red", "man"]) == [1, 0]


def test_rare_words_are_unknown():
    assert Vocabulary.build(CAPTIONS, 2, 100).words[2:] == ("man", "a", "the")
    assert Vocabulary.build(CAPTIONS, 1, 1).encode(["man", "the"]) == [2, UNKNOWN]


def test_clitics_are_joined_again():
    vocabulary = Vocabulary.build(CAPTIONS, 1, 100)
    assert vocabulary.decode(vocabulary.encode(CAPTIONS[3])) == "the man's dog doesn't run"
