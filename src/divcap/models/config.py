"""The settings that shape a network and its search. A model folder stores them."""

import math
from dataclasses import dataclass, field, fields

from divcap.errors import UsageError

_KINDS = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}


def count(default: int) -> int:
    """A setting that is at least 1."""
    return field(default=default, metadata={"least": 1})


def share(default: float) -> float:
    """A setting from 0 up to, but not including, 1."""
    return field(default=default, metadata={"below": 1})


@dataclass(frozen=True)
class ModelConfig:
    """The defaults are SCG-SP as the paper has it. docs/training.md explains each key."""

    slots: int = count(20)
    width: int = count(512)
    word_width: int = count(256)
    heads: int = count(8)
    temporal_layers: int = 1
    concept_layers: int = count(2)
    detector_width: int = count(512)
    dropout: float = share(0.1)
    # Each slot's query is added to its encoding, and draws references that name its concept.
    anchored: bool = False
    # The detector also reads the similarity between the frames and each concept's word vector.
    zero_shot: bool = False
    # The detector's whole output reaches the slots and the word scores, not only its best concepts.
    grounded: bool = False
    # Words per caption to aim for. With 0 the captioner is not told how wordy a video's references are.
    caption_length: float = 0.0
    beams: int = count(3)
    max_words: int = count(20)
    # Random captions per slot that the candidates are compared with. With 0, they are compared with each other.
    samples: int = 0
    # How much a caption loses, when a set is chosen, for resembling those already in it.
    variety: float = 1.0

    def __post_init__(self) -> None:
        for setting in fields(self):
            key, value, kind = (
                f"recipe key '{setting.name}'",
                getattr(self, setting.name),
                type(setting.default),
            )
            if type(value) is not kind and (type(value), kind) != (int, float):
                raise UsageError(f"{key} takes {_KINDS[kind]}, not {value!r}")
            least, below = setting.metadata.get("least", 0), setting.metadata.get("below", math.inf)
            if kind is not str and not value >= least:
                raise UsageError(f"{key} must be at least {least}, not {value}")
            if kind is not str and value >= below:
                raise UsageError(f"{key} must be below {below}, not {value}")
        if self.width % self.heads:
            raise UsageError(
                f"recipe key 'width' ({self.width}) must be a multiple of 'heads' ({self.heads})"
            )
