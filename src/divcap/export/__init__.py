"""Captions in the forms that other tools read."""

from divcap.export.destination import Destination, Plan
from divcap.export.formats import FORMATS, Format, choose_format, render
from divcap.export.prefix import prefixed_signature, with_prefix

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
