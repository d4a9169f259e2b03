"""Trigger words in front of every caption."""

import json
from dataclasses import replace

from divcap.results import CaptionSet


def prefixed_signature(signature: str, prefix: str) -> str:
    return f"{signature}|prefix:{json.dumps(prefix.strip())}" if prefix.strip() else signature


def with_prefix(result: CaptionSet, prefix: str) -> CaptionSet:
    """`result` with `prefix` and a space before each caption."""
    if not prefix.strip():
        return result
    captions = tuple(replace(c, text=f"{prefix.strip()} {c.text}") for c in result.captions)
    return replace(result, captions=captions, signature=prefixed_signature(result.signature, prefix))
