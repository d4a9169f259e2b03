"""Concepts: the commonest nouns and verbs of a corpus, each with its inflected forms.

A dictionary says which parts of speech a word can be, and the word's neighbours in the corpus decide between
them. This needs no tagger data, and gives each word one reading.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

from divcap.text.dictionary import base_forms
from divcap.text.function_words import DETERMINERS, FUNCTION_WORDS
from divcap.text.vocabulary import Vocabulary


class Concepts:
    """`forms` maps each concept's name, commonest first, to the words that express it."""

    def __init__(self, forms: Mapping[str, Sequence[str]]) -> None:
        self.forms = {name: tuple(words) for name, words in forms.items()}
        self.names = tuple(self.forms)
        self.of_word = {word: index for index, words in enumerate(self.forms.values()) for word in words}

    @classmethod
    def build(cls, captions: Sequence[Sequence[str]], vocabulary: Vocabulary, size: int) -> "Concepts":
        """From tokenised captions. Only words of the vocabulary count, so every concept can be said."""
        uses: Counter[str] = Counter()
        after_determiner: Counter[str] = Counter()
        before_content: Counter[str] = Counter()
        for caption in captions:
            uses.update(caption)
            for word, following in zip(caption, caption[1:], strict=False):  # noqa: RUF007
                after_determiner[following] += word in DETERMINERS
                before_content[word] += following not in FUNCTION_WORDS
        forms = defaultdict(list)
        for word in vocabulary.words:
            if (
                uses[word]
                and word not in FUNCTION_WORDS
                and word.replace("-", "").isalpha()
                and len(word) > 1
            ):
                name = _lemma(word, after_determiner[word] / uses[word], before_content[word] / uses[word])
                if name and name not in FUNCTION_WORDS:
                    forms[name].append(word)
        ranked = sorted(forms, key=lambda name: (-sum(uses[word] for word in forms[name]), name))
        return cls({name: forms[name] for name in ranked[:size]})

    def __len__(self) -> int:
        return len(self.names)

    def find(self, words: Iterable[str]) -> list[int]:
        """The concepts among `words`, in order, each once."""
        return list(dict.fromkeys(self.of_word[word] for word in words if word in self.of_word))


def prompt_for(word: str) -> str:
    """The text whose embedding stands for a concept."""
    return f"a video of {word}"


def is_verb(word: str) -> bool:
    """By the dictionary alone: a participle, or a verb that cannot be a noun."""
    readings = base_forms(word)
    is_participle = word.endswith(("ing", "ed")) and readings.get("VERB", (word,))[0] != word
    return is_participle or ("VERB" in readings and "NOUN" not in readings)


def _lemma(word: str, after_determiner: float, before_content: float) -> str | None:
    """The base form of a noun or verb, else None. The two numbers are shares of the word's uses."""
    readings = base_forms(word)
    if not readings:
        # Names and new words ("minecraft", "selfie") are nouns, unless they behave as modifiers.
        return None if word.endswith("ly") or (before_content > 0.8 and word.endswith("ed")) else word
    is_inflected_verb = readings.get("VERB", (word,))[0] != word
    if "ADJ" in readings and before_content > 0.7 and not is_inflected_verb:
        return None
    for part in ("NOUN", "VERB") if after_determiner > 0.2 else ("VERB", "NOUN"):
        if part in readings:
            return str(readings[part][0])
    return None
