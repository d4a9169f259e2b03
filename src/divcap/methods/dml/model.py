"""Discrete mode learning (Chen, Deng and Wu, 2022): one caption for each entry of a codebook of modes."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from divcap.methods.dml.config import Config
from divcap.modules.detector import masked_mean
from divcap.modules.inputs import VideoBatch
from divcap.modules.network import DataSpec
from divcap.modules.slots import SlotNetwork, transformer_layers

_MOST_STEPS = 64


class Dml(SlotNetwork):
    """The slots are the entries that training matched most often, which `usage` tracks.

    The caption head gets the video plus the projected entry at every step. For an LSTM that is the same as
    adding the entry to every word's embedding.
    """

    config: Config
    usage: Tensor
    by_word = (*SlotNetwork.by_word, "text_vectors", "text_bias")

    def __init__(self, config: Config, spec: DataSpec) -> None:
        super().__init__(config, spec)
        width = config.width
        vocabulary = spec.vocabulary
        self.codebook = nn.Parameter(torch.randn(config.codebook, width) * 0.5)
        self.register_buffer("usage", torch.zeros(config.codebook))
        self.mode_input = nn.Linear(width, width)
        self.text_vectors = nn.Parameter(torch.randn(len(vocabulary), width) * width**-0.5)
        self.text_bias = nn.Parameter(torch.zeros(len(vocabulary)))
        self.positions = nn.Parameter(torch.randn(_MOST_STEPS, width) * 0.5)
        self.text_layers = transformer_layers(nn.TransformerEncoderLayer, 1, config)
        self.mask_layers = transformer_layers(nn.TransformerDecoderLayer, 1, config)

    def encode(self, batch: VideoBatch) -> Tensor:
        entries = self.usage.topk(min(self.config.slots, len(self.usage))).indices
        return self.with_modes(super().encode(batch), self.codebook[entries])

    def with_modes(self, videos: Tensor, modes: Tensor) -> Tensor:
        """The encodings for pooled videos and modes. Only `rebuild` teaches the codebook."""
        return videos + self.mode_input(modes.detach())

    def embed_captions(self, words: Tensor, mask: Tensor) -> Tensor:
        """Word ids (captions, steps), padded where `mask` is False, to (captions, width)."""
        states = functional.embedding(words, self.text_vectors) * self.config.width**0.5
        states = states + self.positions[: words.shape[1]]
        for layer in self.text_layers:
            states = layer(states, src_key_padding_mask=~mask)
        return functional.layer_norm(masked_mean(states, mask), states.shape[-1:]) / 2

    def rebuild(self, modes: Tensor, videos: Tensor, mask: Tensor, support: Tensor) -> Tensor:
        """Logits (tokens, support) of all words at once, from masks, the mode and the video."""
        states = self.positions[: mask.shape[1]] + modes[:, None]
        for layer in self.mask_layers:
            states = layer(states, videos.detach()[:, None], tgt_key_padding_mask=~mask)
        states = functional.layer_norm(states[mask], states.shape[-1:])
        return functional.linear(states, self.text_vectors[support], self.text_bias[support])


build = Dml
