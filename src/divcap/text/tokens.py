"""Penn Treebank tokens in lower case and without punctuation, the form in which captions are scored."""

import re
from functools import lru_cache

from divcap.text.treebank import FUSED_WORDS, split_chunk

_PLAIN = re.compile(r"[A-Za-z ]*")
_SIMPLE = re.compile(r"([a-z]+)('s)|([a-z0-9]+(?:-[a-z0-9]+)*)")
# The reference scorer means to drop brackets too, but looks for them in capitals after lowering the
# text. `-lrb-` and its kin therefore count as words in every published score, and here.
_PUNCTUATION = frozenset(["'", "''", "`", "``", ".", "...", "?", "!", ",", ":", ";", "-", "--"])
_LONGEST_CHUNK = 200
_NUMBERING = frozenset(["no.", "nos.", "fig.", "figs.", "art.", "pp."])
_SENTENCE_OPENERS = frozenset(
    re.findall(r"\w+", "A An The He She It They We You This That These There Then In At As But If When While")
)


def tokenize(caption: str) -> list[str]:
    """Split a caption as pycocoevalcap does: "A man's dog." gives ['a', 'man', "'s", 'dog'].

    No token is empty or holds white space.
    """
    if _PLAIN.fullmatch(caption):
        words = caption.lower().split()
        if FUSED_WORDS.isdisjoint(words):
            return words
    chunks = caption.split()
    tokens: list[str] = []
    for chunk, following in zip(chunks, [*chunks[1:], ""], strict=False):
        if chunk[-1] == "." and following:
            if following[0].isdigit() and chunk.lower() in _NUMBERING:
                tokens.append(chunk.lower())
                continue
            if len(chunk) == 2 and following in _SENTENCE_OPENERS:
                chunk = chunk[0]
        if len(chunk) <= _LONGEST_CHUNK:
            tokens += _tokenize_chunk(chunk)
        else:
            # Longest-match scanning is quadratic at worst, and nothing this long is a word.
            for start in range(0, len(chunk), _LONGEST_CHUNK):
                tokens += _tokenize_chunk(chunk[start : start + _LONGEST_CHUNK])
    return tokens


@lru_cache(maxsize=1 << 16)
def _tokenize_chunk(chunk: str) -> tuple[str, ...]:
    # The full rules take longer to compile than a clip's captions take to write.
    if (simple := _SIMPLE.fullmatch(chunk)) and chunk not in FUSED_WORDS:
        return tuple(filter(None, simple.groups()))
    return tuple(token.lower() for token in split_chunk(chunk) if token not in _PUNCTUATION)
