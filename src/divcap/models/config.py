"""The settings that shape a network and its search. A model folder stores them."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ModelConfig:
    """The defaults are SCG-SP as the paper has it. docs/training.md explains each key."""

    slots: int = 20
    width: int = 512
    word_width: int = 256
    heads: int = 8
    temporal_layers: int = 1
    concept_layers: int = 2
    detector_width: int = 512
    dropout: float = 0.1
    # Each slot's query is added to its encoding, and draws references that name its concept.
    anchored: bool = False
    # The detector also reads the similarity between the frames and each concept's word vector.
    zero_shot: bool = False
    # The detector's whole output reaches the slots and the word scores, not only its best concepts.
    grounded: bool = False
    # Words per caption to aim for. With 0 the captioner is not told how wordy a video's references are.
    caption_length: float = 0.0
    beams: int = 3
    max_words: int = 20
    # Random captions per slot that the candidates are compared with. With 0, they are compared with each other.
    samples: int = 0
    # How much a caption loses, when a set is chosen, for resembling those already in it.
    variety: float = 1.0
