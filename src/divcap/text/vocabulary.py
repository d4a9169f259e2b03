"""The words a captioner can read and write."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

# END also stands before the first word.
END = 0
UNKNOWN = 1
_RESERVED = ("<end>", "<unknown>")
_CLITIC = re.compile(r" (?=n't\b|'(?:s|re|m|ve|ll|d)\b)")
_JOINED_CLITIC = re.compile(_CLITIC.pattern.lstrip())
_BRACKET = re.compile(r"-[lr][rsc]b-")


class Vocabulary:
    """Words and their ids, commonest first."""

    def __init__(self, words: Sequence[str]) -> None:
        self.words = tuple(words)
        self.ids = {word: index for index, word in enumerate(self.words)}

    @classmethod
    def build(cls, captions: Iterable[Sequence[str]], min_count: int, size: int) -> "Vocabulary":
        """From tokenised captions. Stray symbols stay unknown, so that they are never written."""
        counts = Counter(word for caption in captions for word in caption)
        kept = [
            word
            for word, count in counts.items()
            if count >= min_count and word not in _RESERVED and _is_word(word)
        ]
        return cls([*_RESERVED, *sorted(kept, key=lambda word: (-counts[word], word))[:size]])

    def __len__(self) -> int:
        return len(self.words)

    def encode(self, caption: Sequence[str]) -> list[int]:
        return [self.ids.get(word, UNKNOWN) for word in caption]

    def decode(self, ids: Iterable[int]) -> str:
        return _CLITIC.sub("", " ".join(self.words[index] for index in ids))


def split_clitics(text: str) -> list[str]:
    """The words of a text that `Vocabulary.decode` wrote."""
    return _JOINED_CLITIC.sub(" ", text).split()


def _is_word(token: str) -> bool:
    return any(map(str.isalnum, token)) and not _BRACKET.fullmatch(token)
