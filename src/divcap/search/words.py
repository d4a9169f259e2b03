"""Finding a query's very words, which models miss in names and in other languages."""

import os
import re
import unicodedata
from collections.abc import Iterable, Sequence
from itertools import takewhile
from pathlib import PurePath

import numpy as np
from numpy.typing import NDArray

# Thai, Lao, Japanese and Chinese put no spaces between words, so each character counts as one.
_WORD = re.compile(r"[\u0e00-\u0eff\u3040-\u9fff]|[^\W_\u0e00-\u0eff\u3040-\u9fff]+")
_JOINT = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[^\W\d])(?=\d)|(?<=\d)(?=[^\W\d])")
_SMALL_WORDS = {"a", "an", "the", "of", "in", "on", "at", "and", "with"}


class WordFinder:
    """Finds the texts that hold some words, whatever their case and punctuation."""

    def __init__(self, texts: Iterable[str]) -> None:
        self._lines = [_spaced(text) + "\n" for text in texts]
        self._joined = "".join(self._lines)
        self._ends = np.cumsum([len(line) for line in self._lines], dtype=np.int64)

    def with_phrase(self, phrase: str) -> NDArray[np.intp]:
        """The numbers of the texts that have these words in a row."""
        places = [found.start() for found in re.finditer(re.escape(_spaced(phrase)), self._joined)]
        return np.unique(np.searchsorted(self._ends, places, side="right"))

    def with_words(self, query: str) -> list[int]:
        """The numbers of the texts that have all of these words, in any order, but for "a", "of" and such."""
        words = [word for word in map(_spaced, query.split()) if word.strip() not in {"", *_SMALL_WORDS}]
        if not words:
            return []
        candidates = self.with_phrase(max(words, key=len)).tolist()
        return [number for number in candidates if all(word in self._lines[number] for word in words)]


def names_as_text(paths: Sequence[str]) -> list[str]:
    """Each file's name and its folders, from the deepest one that holds them all.

    A name such as `LisbonTrip2019` is there both whole and in its parts.
    """
    folders = {os.path.dirname(path) for path in paths}  # noqa: PTH120 - a Path for each takes far longer.
    levels = zip(*(PurePath(folder).parts for folder in folders), strict=False)
    above = len(list(takewhile(lambda level: len(set(level)) == 1, levels))) - 1
    below = {folder: " ".join(PurePath(folder).parts[max(above, 0) :]) for folder in folders}
    names = (f"{below[folder]} {name}" for folder, name in map(os.path.split, paths))
    return [f"{name} {_JOINT.sub(' ', name)}" for name in names]


def is_in_latin_script(text: str) -> bool:
    """Whether at least half of its letters are."""
    is_latin = [unicodedata.name(char, "").startswith("LATIN") for char in _folded(text) if char.isalpha()]
    return 2 * sum(is_latin) >= len(is_latin)


def _spaced(text: str) -> str:
    return f" {' '.join(_WORD.findall(_folded(text)))} "


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()
