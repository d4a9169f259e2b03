"""What every method's network has: vocabularies, a concept detector, and a decoder."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from divcap.modules.config import NetworkConfig
from divcap.modules.detector import ConceptDetector, FrameScaler
from divcap.modules.inputs import (
    DecoderInput,
    DecoderOutput,
    StepDecoder,
    VideoBatch,
    VideoFeatures,
    pad_frames,
    pad_objects,
)
from divcap.modules.lexicon import Lexicon
from divcap.text.concepts import Concepts
from divcap.text.vocabulary import Vocabulary


@dataclass(frozen=True)
class Widths:
    """Of a frame's features, a concept's word vector, and an object's features."""

    frame: int
    vector: int
    object: int = 0


@dataclass(frozen=True)
class DataSpec:
    """What the training data decides about a network."""

    vocabulary: Vocabulary
    concepts: Concepts
    widths: Widths


class Network(nn.Module):
    """A captioner. Not every method writes from the detected concepts, but every caption is shown with them.

    Training fills three buffers from the data: `concept_vectors` (concepts, vector width), word vectors less
    `concept_centre`, at unit length; and `concept_prior` (concepts,), each concept's logit over all videos.
    """

    concept_vectors: Tensor
    concept_centre: Tensor
    concept_prior: Tensor
    concept_of_word: Tensor
    # The weights with a row for each word (by how their names end) or concept (by how they start).
    # Fine-tuning adds rows to them.
    by_word: ClassVar[tuple[str, ...]] = ("word_vectors", "word_bias")
    by_concept: ClassVar[tuple[str, ...]] = (
        "concept_vectors",
        "concept_prior",
        "detector.output.",
        "detector.gain",
    )

    def __init__(self, config: NetworkConfig, spec: DataSpec) -> None:
        super().__init__()
        vocabulary = spec.vocabulary
        concepts = spec.concepts
        widths = spec.widths
        self.config = config
        self.spec = spec
        self.vocabulary = vocabulary
        self.concepts = concepts
        self.widths = widths
        self.lexicon = Lexicon(vocabulary)
        self.register_buffer("concept_vectors", torch.zeros(len(concepts), widths.vector))
        self.register_buffer("concept_centre", torch.zeros(widths.vector))
        self.register_buffer("concept_prior", torch.zeros(len(concepts)))
        # Words that express no concept point one past the last.
        owners = [concepts.of_word.get(word, len(concepts)) for word in vocabulary.words]
        self.register_buffer("concept_of_word", torch.tensor(owners), persistent=False)
        self.scaler = FrameScaler(widths.frame)
        self.detector = ConceptDetector(config, widths.frame, widths.vector, len(concepts))

    @property
    def device(self) -> torch.device:
        return self.concept_vectors.device

    def initialise_biases(self, word_frequencies: Tensor) -> None:
        """A new network's output biases start at the log-frequencies of what they score."""
        for name, parameter in self.named_parameters():
            if name.endswith(self.by_word) and parameter.ndim == 1:
                parameter.data.copy_(word_frequencies.log())

    def check_frozen(self, weights: Mapping[str, Tensor]) -> None:
        """Raises `ValueError` if `weights` were trained beside another frozen model than this network's."""

    def detect(self, frames: Tensor, mask: Tensor) -> Tensor:
        """Concept logits (videos, concepts) of scaled frames."""
        return self.detector(frames, mask, self.concept_vectors)

    def as_batch(self, video: VideoFeatures) -> VideoBatch:
        """A batch of this one video."""
        frames, mask = (part.to(self.device) for part in pad_frames([video]))
        frames = self.scaler(frames)
        objects = pad_objects([video], self.config.objects, self.widths.object).to(self.device)
        length = frames.new_tensor(self.config.lengths[:1])
        return VideoBatch(frames, mask, objects, self.detect(frames, mask), length)

    def pmi(self, concept_logits: Tensor) -> Tensor:
        """(videos, vocabulary): log p(concept | video) - log p(concept) for each word's concept, or 0."""
        pmi = functional.logsigmoid(concept_logits) - functional.logsigmoid(self.concept_prior)
        return functional.pad(pmi, (0, 1))[:, self.concept_of_word]

    def teacher_force(self, batch: VideoBatch, inputs: DecoderInput) -> DecoderOutput:
        """The logits of each token of known captions, given the tokens before it."""
        raise NotImplementedError

    def step_decoder(self, batch: VideoBatch, needed: Tensor) -> StepDecoder:
        """For one video, which `batch` holds once for each of the config's `lengths`.

        Tokens where `needed` (tokens,) is True must be among those scored.
        """
        raise NotImplementedError
