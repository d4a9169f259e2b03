"""What a user may ask captions to be about."""

from collections.abc import Sequence

from divcap.errors import UsageError
from divcap.text.function_words import FUNCTION_WORDS
from divcap.text.tokens import tokenize

MOST_WORDS = 5
_LONGEST_REQUEST = 200


def content_words(about: Sequence[str]) -> tuple[str, ...]:
    """The distinct words of the requests, without articles and the like. Raises UsageError."""
    words: list[str] = []
    for request in about:
        if not isinstance(request, str) or len(request) > _LONGEST_REQUEST:
            raise UsageError(f"ask about words, of at most {_LONGEST_REQUEST} characters each")
        if not (found := [word for word in tokenize(request) if word not in FUNCTION_WORDS]):
            raise UsageError(f"cannot steer by {request!r}: ask about a noun or a verb")
        words += found
    if len(distinct := tuple(dict.fromkeys(words))) > MOST_WORDS:
        raise UsageError(f"one caption can be about at most {MOST_WORDS} words, not {len(distinct)}")
    return distinct


def not_found(topic: str) -> str:
    return f"'{topic}' was not found in the video, so the captions are not about it"
