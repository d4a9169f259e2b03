"""Trigger words in front of every caption. They are added last, and a result says which it has."""

import json
import re
from dataclasses import replace

from divcap.results import Caption, CaptionSet

_IN_SIGNATURE = re.compile(r'\|prefix:"(?:[^"\\]|\\.)*"')


def prefixed_signature(signature: str, prefix: str) -> str:
    """`signature` with these trigger words in place of any others. An empty `prefix` changes nothing."""
    return _signature_with(signature, prefix.strip()) if prefix.strip() else signature


def with_prefix(result: CaptionSet, prefix: str) -> CaptionSet:
    """`result` with these trigger words in place of any others. An empty `prefix` changes nothing."""
    return with_trigger_words(result, prefix) if prefix.strip() else result


def with_trigger_words(result: CaptionSet, words: str) -> CaptionSet:
    """`result` with `words` and a space before each caption, once. Empty `words` remove those it had."""
    old = result.trigger_words
    new = words.strip()
    if not (old or new):
        return result
    return replace(
        result,
        captions=tuple(_reworded(caption, old, new) for caption in result.captions),
        signature=_signature_with(result.signature, new),
        trigger_words=new,
    )


def _reworded(caption: Caption, old: str, new: str) -> Caption:
    text = caption.text
    if old and old != new and (opening := _opening(old, text)):
        text = text[opening.end() :]
    # Only a person's own text may have the words in another form.
    has_them = _opening(new, text) if caption.is_corrected else text.startswith(f"{new} ")
    if new and not has_them:
        text = f"{new} {text}"
    return replace(caption, text=text)


def _opening(words: str, text: str) -> re.Match[str] | None:
    """People retype "ohwx a dog" as "Ohwx, a dog"."""
    return re.match(rf"{re.escape(words)}[,:.]?\s+", text, re.IGNORECASE)


def _signature_with(signature: str, words: str) -> str:
    part = f"|prefix:{json.dumps(words)}" if words else ""
    if _IN_SIGNATURE.findall(signature) == [part]:
        return signature
    return _IN_SIGNATURE.sub("", signature) + part
