"""The words that a rewording may use, so that it can change a caption's form and not its facts."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from divcap.text.dictionary import verb_forms
from divcap.text.function_words import CANNOT_END, FUNCTION_WORDS, word_set

# A run of letters and digits. Hyphens part them, as a style may join or split "T-shirt".
PIECE = re.compile(r"[^\W_]+")
# These join facts and state none. Other function words, such as "two" and "not", do.
_JOINERS = word_set(
    "a an the is are and with of in on at to by from for as while behind it its his her their him them s"
)
_LIGHT_VERBS = word_set("do does doing has have having")
# What a tokenizer gives for a letter of which it has only the first bytes.
_HALF_A_LETTER = "\ufffd"


def pieces_of(text: str) -> list[str]:
    """In lower case."""
    return PIECE.findall(text.lower())


class Lexicon:
    """The words of `source`, each as often as it has them, and up to `most_spare` different `spare` ones.

    A verb may take any of its forms. A word never gains a final "s", as "dog" must not become "dogs".
    """

    def __init__(self, source: str, spare: Iterable[str] = (), most_spare: int = 1) -> None:
        own = pieces_of(source)
        grammar = _JOINERS | FUNCTION_WORDS.intersection(own)
        self._free = grammar.union(*map(_forms, grammar & _LIGHT_VERBS))
        self._stock = Counter(word for word in own if word not in self._free)
        self._origins = {form: word for word in self._stock for form in _forms(word)}
        self._origins |= {word: word for word in self._stock}
        self._spare = set(spare) - self._free
        self._most_spare = most_spare

    def allows(self, text: str, *, is_whole: bool) -> bool:
        """Unless the text `is_whole`, its last word may be unfinished."""
        text = text if is_whole else text.rstrip(_HALF_A_LETTER)
        if _HALF_A_LETTER in text:
            return False
        words = pieces_of(text)
        if is_whole and CANNOT_END.intersection(words[-1:]):
            return False
        if is_whole or not text[-1:].isalnum():
            return self._has(words)
        *finished, begun = words
        endings = [word for word in (*self._free, *self._origins, *self._spare) if word.startswith(begun)]
        return any(self._has([*finished, word]) for word in endings)

    def used(self, text: str) -> set[str]:
        """The source's content words that `text` has, in any form."""
        return {self._origins[word] for word in pieces_of(text) if word in self._origins}

    def _has(self, words: Sequence[str]) -> bool:
        stock = self._stock.copy()
        spent: set[str] = set()
        for word in words:
            if stock[self._origins.get(word, "")]:
                stock[self._origins[word]] -= 1
            elif word in self._spare and word not in spent and len(spent) < self._most_spare:
                spent.add(word)
            elif word not in self._free:
                return False
        return True


def _forms(word: str) -> list[str]:
    may_take_s = word.endswith(("ing", "ed", "s"))
    return [form for form in verb_forms(word) if may_take_s or not form.endswith("s")]
