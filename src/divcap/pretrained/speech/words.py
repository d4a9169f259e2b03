"""Telling words from the rest of what Whisper writes. It marks other sounds as subtitles do."""

import re
import zlib

# The paper's limit. Text that compresses better than this is one phrase over and over.
_MOST_COMPRESSION = 2.4
# Marks around text that stands apart from its neighbours, unlike those in "5(b)", "a[0]" and "f**k".
_ASIDE = re.compile(r"(?<![\w*])(?:\[[^\[\]]*\]|\([^()]*\)|\*[^*]+\*)(?![\w*])")
_SOUND = re.compile(
    r"\b(?:musi[ckq]|m[úu]sica|applau|laugh|chuckl|cheer|sighs|cough"
    r"|inaudible|indistinct|silence|blank_audio)",
    re.IGNORECASE,
)
_UNCLOSED = re.compile(r"(?<!\w)[\[(][^\[\]()]{0,24}$")
_SONG = re.compile(r"[♪♫][^♪♫]*[♪♫]|^\W*[♪♫].*")
_MARKS = re.compile(r"[♪♫]|>>|^\s*- ")
_SENTENCE_ENDS = tuple(".!?…。\uff01\uff1f])*>-♪♫")


def spoken_words(text: str) -> str:
    """`text` without sounds, songs and speakers' marks; empty if that leaves no word, or a loop."""
    text = _ASIDE.sub(lambda aside: " " if _is_sound(aside) else aside[0], text)
    text = _UNCLOSED.sub(lambda rest: " " if _SOUND.search(rest[0]) else rest[0], text)
    text = " ".join(_MARKS.sub(" ", _SONG.sub(" ", text)).split())
    is_loop = len(text.encode()) > _MOST_COMPRESSION * len(zlib.compress(text.encode()))
    return text if any(map(str.isalnum, text)) and not is_loop else ""


def _is_sound(aside: re.Match[str]) -> bool:
    """Inside a sentence, as in "the price (with tax) is", round brackets mostly hold words."""
    if re.fullmatch(r"\((?:\w|\d+|[ivx]+)\)", aside[0]):
        return False
    before = aside.string[: aside.start()].rstrip()
    stands_alone = not before or before.endswith(_SENTENCE_ENDS)
    return stands_alone or aside[0].startswith("[") or _SOUND.search(aside[0]) is not None
