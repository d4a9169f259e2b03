"""Captions in the forms that other tools read."""

from divcap.data.trigger_words import prefixed_signature, with_prefix
from divcap.export.conversion import convert
from divcap.export.destination import Destination, Plan
from divcap.export.formats import FORMATS, Format, choose_format, render
from divcap.export.selection import Selection
from divcap.export.training_set import write_reviewed_set

__all__ = [
    "FORMATS",
    "Destination",
    "Format",
    "Plan",
    "Selection",
    "choose_format",
    "convert",
    "prefixed_signature",
    "render",
    "with_prefix",
    "write_reviewed_set",
]
