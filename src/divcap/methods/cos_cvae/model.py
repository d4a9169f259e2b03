"""COS-CVAE (Mahajan and Roth, 2020), as STR's authors rebuilt it for video, whose figures SCG-SP quotes.

So no contexts are borrowed from similar items: filling their gaps takes attention over labelled regions.
"""

from functools import cached_property

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence

from divcap.modules.config import LatentConfig
from divcap.modules.latents import Gaussian, LatentNetwork, Posterior
from divcap.modules.network import DataSpec
from divcap.text.concepts import is_verb


class CosCvae(LatentNetwork):
    """The context's posterior reads the caption with a placeholder for each object.

    The objects' posterior reads the words that were taken out, the video, the context as a whole, and the
    context's z_t. The paper's objects are COCO's classes, and ours are the concepts that are nouns.
    """

    def __init__(self, config: LatentConfig, spec: DataSpec) -> None:
        super().__init__(config, spec, parts=2)
        latent = config.latent_width // 2
        read = 2 * self.reader.hidden_size
        self.placeholder = nn.Parameter(torch.randn(config.word_width))
        self.context_posterior = Posterior(read, latent)
        self.summary = nn.Sequential(
            nn.Linear(config.word_width + read + config.width, config.width), nn.Tanh()
        )
        self.object_posterior = Posterior(config.width + latent, latent)

    def is_split_off(self, word: str) -> bool:
        """Of a word that expresses a concept."""
        return not is_verb(word)

    @cached_property
    def _split_off(self) -> Tensor:
        named = self.concepts.of_word
        return torch.tensor([word in named and self.is_split_off(word) for word in self.vocabulary.words])

    def infer(self, words: PackedSequence, captions: Tensor, videos: Tensor) -> list[tuple[Gaussian, Tensor]]:
        vectors = self.embed(words.data)
        sizes = words.batch_sizes.tolist()
        is_object = self._split_off.to(self.device)[words.data, None]
        states = self.read(torch.where(is_object, self.placeholder, vectors), words)
        context = self.context_posterior(states, sizes)

        def mean(values: Tensor, counted: Tensor) -> Tensor:
            table = torch.cat([values.float() * counted, counted], 1)
            sums = table.new_zeros(len(videos), table.shape[1]).index_add(0, captions, table)
            return sums[:, :-1] / sums[:, -1:].clamp(min=1)

        parts = mean(vectors, is_object), mean(states, torch.ones_like(is_object)), videos
        evidence = torch.cat([self.summary(torch.cat(parts, 1))[captions], context[1]], 1)
        return [context, self.object_posterior(evidence, sizes)]


build = CosCvae
