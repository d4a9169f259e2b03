"""Networks that sum a video up in one vector for each caption, and hand those to a caption head."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from divcap.modules.config import SlotConfig
from divcap.modules.detector import masked_mean
from divcap.modules.inputs import DecoderInput, DecoderOutput, StepDecoder, VideoBatch
from divcap.modules.lstm_head import Grounding, LstmHead
from divcap.modules.network import DataSpec, Network
from divcap.modules.object_graph import ObjectGraph
from divcap.modules.prefix_head import PrefixHead


def transformer_layers(layer: type[nn.Module], count: int, config: SlotConfig) -> nn.ModuleList:
    shape = {"d_model": config.width, "nhead": config.heads, "dim_feedforward": 2 * config.width}
    style = {"dropout": config.dropout, "batch_first": True, "norm_first": True}
    return nn.ModuleList(layer(**shape, **style) for _ in range(count))


def padding(mask: Tensor) -> Tensor | None:
    """None where there is none: to check a mask, torch imports sympy, which takes most of a second."""
    return None if mask.all() else ~mask


class SlotNetwork(Network):
    """As it stands, a one-caption model: its only slot is the mean of the encoded frames."""

    config: SlotConfig

    def __init__(self, config: SlotConfig, spec: DataSpec) -> None:
        super().__init__(config, spec)
        vocabulary = spec.vocabulary
        widths = spec.widths
        self.frame_input = nn.Sequential(nn.Linear(widths.frame, config.width), nn.LayerNorm(config.width))
        self.temporal_layers = transformer_layers(nn.TransformerEncoderLayer, config.temporal_layers, config)
        self.encoding_norm = nn.LayerNorm(config.width)
        self.object_graph = ObjectGraph(config, widths.object) if config.objects else None
        self.head: LstmHead | PrefixHead
        if config.head == "prefix":
            self.head = PrefixHead(config, vocabulary)
            self.lexicon = self.head.lexicon
        else:
            self.head = LstmHead(config, len(vocabulary), widths.vector)

    def check_frozen(self, weights: Mapping[str, Tensor]) -> None:
        theirs = weights.get("head.fingerprint")
        if (
            isinstance(self.head, PrefixHead)
            and theirs is not None
            and not self.head.fingerprint.equal(theirs)
        ):
            raise ValueError(f"was trained with other weights than '{self.config.language_model}' has")

    def memory(self, batch: VideoBatch) -> tuple[Tensor, Tensor]:
        """The encoded frames and then objects (videos, items, width), and a mask that is False at padding.

        Frames get no position, so a model works with more frames than it was trained on.
        """
        memory = self.frame_input(batch.frames.masked_fill(~batch.mask[..., None], 0))
        for layer in self.temporal_layers:
            memory = layer(memory, src_key_padding_mask=padding(batch.mask))
        if self.object_graph is None:
            return memory, batch.mask
        objects = self.object_graph(batch.objects, batch.object_mask).flatten(1, 2)
        return torch.cat([memory, objects], 1), torch.cat([batch.mask, batch.object_mask.flatten(1)], 1)

    def pool(self, batch: VideoBatch) -> Tensor:
        """(videos, width): the mean of the memory."""
        return self.encoding_norm(masked_mean(*self.memory(batch)))

    def encode(self, batch: VideoBatch) -> Tensor:
        """(videos, slots, width)."""
        return self.pool(batch)[:, None]

    def teacher_force(
        self, batch: VideoBatch, inputs: DecoderInput, encodings: Tensor | None = None
    ) -> DecoderOutput:
        """`encodings` (captions, width) are what each caption is written from; by default the first slot."""
        if encodings is None:
            encodings = self.encode(batch)[inputs.videos, 0]
        if isinstance(self.head, PrefixHead):
            return self.head.teacher_force(encodings, inputs)
        return self.head.teacher_force(encodings, inputs, self._grounding(batch))

    def step_decoder(self, batch: VideoBatch, needed: Tensor) -> StepDecoder:
        return self.decoder_from(self.encode(batch), batch, needed)

    def decoder_from(self, encodings: Tensor, batch: VideoBatch, needed: Tensor) -> StepDecoder:
        if isinstance(self.head, PrefixHead):
            return self.head.step_decoder(encodings.flatten(0, 1))
        return self.head.step_decoder(encodings.flatten(0, 1), self._grounding(batch), needed)

    def _grounding(self, batch: VideoBatch) -> Grounding | None:
        if not self.config.grounded:
            return None
        return Grounding(self.concept_vectors, self.concept_of_word, self.pmi(batch.concept_logits))
