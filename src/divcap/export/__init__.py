"""Captions in the forms that other tools read."""

from divcap.data.trigger_words import prefixed_signature, with_prefix
from divcap.export.destination import Destination, Plan
from divcap.export.formats import FORMATS, Format, choose_format, render

__all__ = [
    "FORMATS",
    "Destination",
    "Format",
    "Plan",
    "choose_format",
    "prefixed_signature",
    "render",
    "with_prefix",
]
