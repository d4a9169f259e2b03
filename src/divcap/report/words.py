"""Words and their lemmas: results name the concept `run` where a caption, or a search, says "running"."""

import re
from collections.abc import Iterable
from functools import lru_cache

from divcap.results import Caption, Concept
from divcap.text.clauses import content_lemmas

_WORD = re.compile(r"([^\W_]+(?:-[^\W_]+)*)")
_ENGLISH_WORD = re.compile("[a-z]+")
_CACHED_WORDS = 1 << 16


def split_at_concepts(caption: Caption) -> list[tuple[str, Concept | None]]:
    """The caption's text in pieces, each with the concept that it expresses, if any."""
    named = {word: concept for concept in caption.concepts for word in concept.name.lower().split()}
    named |= {concept.name.lower(): concept for concept in caption.concepts}
    if not named:
        return [(caption.text, None)]
    return [(piece, _concept_of(piece.lower(), named)) for piece in _WORD.split(caption.text) if piece]


def _concept_of(word: str, named: dict[str, Concept]) -> Concept | None:
    return named.get(word) or next((named[lemma] for lemma in _possible_lemmas(word) if lemma in named), None)


@lru_cache(_CACHED_WORDS)
def _possible_lemmas(word: str) -> tuple[str, ...]:
    if not word[0].isalpha():
        return ()
    from lemminflect import getAllLemmas  # Slow to import, and `import divcap` comes this way.

    readings = getAllLemmas(word)
    return (*readings.get("NOUN", ()), *readings.get("VERB", ()))


def lemma_table(texts: Iterable[str]) -> list[tuple[str, str]]:
    """Every inflected form of the words in `texts`, with its lemma: all that `search.js` knows of English."""
    words = set(_ENGLISH_WORD.findall("\n".join(texts).lower()))
    return sorted({pair for word in words for pair in _inflections(word)})


@lru_cache(_CACHED_WORDS)
def _inflections(word: str) -> tuple[tuple[str, str], ...]:
    from lemminflect import getAllInflections

    forms = {word}
    for stem in (word, *_likely_lemmas(word)):
        forms.update(*getAllInflections(stem).values())
    pairs = ((form, lemma) for form in forms if form.isalpha() for lemma in _likely_lemmas(form))
    return tuple((form, lemma) for form, lemma in pairs if form != lemma)


def _likely_lemmas(word: str) -> list[str]:
    """A plural may have two, as "leaves" has. Taking every reading would let "ground" find "grinding"."""
    lemmas = content_lemmas(word)
    return [*lemmas, *_possible_lemmas(word)] if lemmas and word.endswith("s") else lemmas
