"""SCG-SP: one encoding per detected concept, each decoded into a caption and a set of concepts."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from divcap.models.config import ModelConfig
from divcap.models.detector import ConceptDetector, FrameScaler
from divcap.models.lstm_head import LstmHead, Words
from divcap.text.concepts import Concepts
from divcap.text.vocabulary import Vocabulary


class ScgSp(nn.Module):
    """The network with its vocabularies.

    Buffers, which training fills from the data: `concept_vectors` (concepts, vector width), word vectors less
    `concept_centre`, at unit length; and `concept_prior` (concepts,), the logit of each concept over all training videos.
    """

    concept_vectors: Tensor
    concept_centre: Tensor
    concept_prior: Tensor
    concept_of_word: Tensor

    def __init__(
        self,
        config: ModelConfig,
        vocabulary: Vocabulary,
        concepts: Concepts,
        frame_width: int,
        vector_width: int,
    ) -> None:
        super().__init__()
        self.config, self.vocabulary, self.concepts = config, vocabulary, concepts
        width = config.width
        self.register_buffer("concept_vectors", torch.zeros(len(concepts), vector_width))
        self.register_buffer("concept_centre", torch.zeros(vector_width))
        self.register_buffer("concept_prior", torch.zeros(len(concepts)))
        # Words that express no concept point one past the last.
        owners = [concepts.of_word.get(word, len(concepts)) for word in vocabulary.words]
        self.register_buffer("concept_of_word", torch.tensor(owners), persistent=False)

        self.scaler = FrameScaler(frame_width)
        self.detector = ConceptDetector(config, frame_width, len(concepts))
        self.frame_input = nn.Sequential(nn.Linear(frame_width, width), nn.LayerNorm(width))
        self.query_input = nn.Linear(vector_width, width)
        nn.init.normal_(self.query_input.weight)
        shape = {"d_model": width, "nhead": config.heads, "dim_feedforward": 2 * width}
        style = {"dropout": config.dropout, "batch_first": True, "norm_first": True}
        self.temporal_layers = _stack(nn.TransformerEncoderLayer, config.temporal_layers, shape | style)
        self.concept_layers = _stack(nn.TransformerDecoderLayer, config.concept_layers, shape | style)
        self.encoding_norm = nn.LayerNorm(width)
        self.classifier = nn.Sequential(nn.Linear(width, config.word_width), nn.GELU())
        self.concept_output = nn.Linear(config.word_width, len(concepts))
        self.word_vectors = nn.Parameter(torch.randn(len(vocabulary), config.word_width) * 0.05)
        self.word_bias = nn.Parameter(torch.zeros(len(vocabulary)))
        self.head = LstmHead(config)
        if config.grounded:
            self.confidence_input = nn.Linear(2, width)
            self.summary_input = nn.Linear(vector_width, width)
            self.word_meaning = nn.Linear(vector_width, config.word_width, bias=False)
        if config.caption_length:
            self.length_input = nn.Linear(1, width)

    def detect(self, frames: Tensor, real: Tensor) -> Tensor:
        """Concept logits (videos, concepts) of scaled frames."""
        return self.detector(frames, real, self.concept_vectors)

    def encode(
        self, frames: Tensor, real: Tensor, detections: Tensor, wordiness: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The encodings (videos, slots, width), and the concept behind each (videos, slots).

        `frames` (videos, frames, width) are scaled, and `real` is False at padding. `detections` are concept
        logits, and `wordiness` (videos,) is the mean caption length in words. Frames get no position, so a
        model works with more frames than it was trained on.
        """
        memory = self.frame_input(frames.masked_fill(~real[..., None], 0))
        for layer in self.temporal_layers:
            memory = layer(memory, src_key_padding_mask=~real)
        logits, anchors = detections.topk(min(self.config.slots, len(self.concepts)))
        queries = self.query_input(self.concept_vectors[anchors])
        encodings = queries
        if self.config.grounded:
            confidence = torch.stack([logits / 2 + 1, (logits - self.concept_prior[anchors]) / 2], -1)
            summary = functional.normalize(detections.sigmoid() @ self.concept_vectors, dim=-1)
            summary = self.summary_input(summary * math.sqrt(summary.shape[-1]))
            encodings = encodings + self.confidence_input(confidence) + summary[:, None]
        if self.config.caption_length:
            encodings = encodings + self.length_input(3 * (wordiness / 9).log()[:, None, None])
        for layer in self.concept_layers:
            encodings = layer(encodings, memory, memory_key_padding_mask=~real)
        encodings = self.encoding_norm(encodings)
        return (encodings + queries if self.config.anchored else encodings), anchors

    def classify(self, encodings: Tensor, detections: Tensor) -> Tensor:
        """Logits (videos, slots, concepts) of the concepts that each slot's caption will name."""
        logits = self.concept_output(self.classifier(encodings)).float()
        # Focal loss flattens logits, so those of the detector are a start at half their size.
        return logits + detections[:, None] / 2 if self.config.grounded else logits

    def words(self, ids: Tensor, detections: Tensor) -> Words:
        """What the head needs to read and score the words `ids`, for videos with these detections.

        In a grounded model a word's vector includes that of its concept, which puts a rare word near the
        common ones that look like it.
        """
        vectors = functional.embedding(ids, self.word_vectors)
        if self.config.grounded:
            owners = self.concept_of_word[ids]
            meanings = self.concept_vectors[owners.clamp(max=len(self.concepts) - 1)]
            vectors = vectors + self.word_meaning(meanings) * (owners < len(self.concepts))[:, None]
        return Words(vectors, self.word_bias[ids], self.lift(detections)[:, ids])

    def lift(self, detections: Tensor) -> Tensor:
        """(videos, vocabulary) log p(concept | video) - log p(concept) for each word; 0 unless grounded."""
        lift = functional.logsigmoid(detections) - functional.logsigmoid(self.concept_prior)
        return functional.pad(lift * self.config.grounded, (0, 1))[:, self.concept_of_word]


def _stack(layer: type[nn.Module], count: int, settings: dict) -> nn.ModuleList:
    return nn.ModuleList(layer(**settings) for _ in range(count))
