"""STR's two stages, after its authors' code: first one sentence for each topic, then all the paraphrases.

That code reads its clusters from files. Ours are by Ward's method on the captions' concepts.
"""

import torch
from scipy.cluster.hierarchy import fcluster, ward
from torch import Tensor
from torch.nn import functional

from divcap.methods.str.config import LossConfig
from divcap.modules.criterion import CaptionCriterion, Prediction
from divcap.modules.inputs import TrainingBatch
from divcap.modules.latents import Gaussian, LatentNetwork, Reconstruction

# Keeps some weight on a caption that is alone in its topic.
_FLOOR = 1.001


class Criterion(CaptionCriterion):
    config: LossConfig

    def predict(self, model: LatentNetwork, batch: TrainingBatch, done: float = 0.0) -> Prediction:
        """In the second stage a caption's KL has the weight log(1 + D) / scale. D is `topic_spread`."""
        videos, references = (batch.lengths > 0).nonzero().unbind(1)
        topics, centres = find_topics(
            _meanings(model, batch.words[videos, references]), videos, self.config.topics
        )
        kept = centres if (is_first := done < self.config.topic_share) else slice(None)
        targets = self.targets(model, batch, videos[kept], references[kept])
        found = model.reconstruct(batch.video, targets.inputs)
        weights: Tensor | float = self.config.kl_weight
        if not is_first:
            spread = topic_spread(found, targets.inputs.lengths, topics)
            weights = ((_FLOOR + spread).log() / self.config.paraphrase_scale)[found.output.captions]
        # Both stages count as all the references, so that the log's losses can be compared.
        scale = len(videos) / len(targets.inputs.lengths)
        divergence = scale * (weights * found.posterior.divergence(found.prior)).sum()
        return Prediction(targets, found.output, {"kl": divergence}, scale)


def _meanings(model: LatentNetwork, words: Tensor) -> Tensor:
    """(captions, vector width): the sum of each one's concepts' word vectors, at unit length."""
    vectors = functional.pad(model.concept_vectors, (0, 0, 0, 1))
    return functional.normalize(functional.embedding_bag(model.concept_of_word[words], vectors, mode="sum"))


def find_topics(meanings: Tensor, videos: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Each caption's topic, numbered through all `videos` (sorted), and the most central caption of each."""
    labels = [
        torch.tensor(fcluster(ward(own.numpy()), count, "maxclust"))
        if len(own) > count
        else torch.arange(len(own))
        for own in meanings.float().cpu().split(videos.bincount().tolist())
    ]
    topics = (torch.cat(labels).to(videos) + videos * (count + 1)).unique(return_inverse=True)[1]
    members = functional.one_hot(topics).T.to(meanings)
    closeness = (members @ meanings) @ meanings.T
    return topics, closeness.masked_fill(members == 0, -torch.inf).argmax(1)


def topic_spread(found: Reconstruction, lengths: Tensor, topics: Tensor) -> Tensor:
    """D (captions,): the mean KL(q_other ‖ q_own) for each word, over the captions of a caption's topic.

    Past another caption's end its posterior is N(0, I).
    """
    captions = found.output.captions
    steps = found.output.steps
    table = torch.full((len(lengths), int(lengths.max())), len(captions), device=captions.device)
    table[captions, steps] = torch.arange(len(captions), device=captions.device)
    siblings = topics[:, None] == topics
    own, others = siblings[captions].nonzero().unbind(1)
    padded = [functional.pad(part, (0, 0, 0, 1)) for part in found.posterior]
    theirs, ours = (
        Gaussian(*(functional.embedding(rows, p) for p in padded))
        for rows in (table[others, steps[own]], own)
    )
    sums = padded[0].new_zeros(len(lengths)).index_add(0, captions[own], theirs.divergence(ours))
    return sums / (lengths * siblings.sum(1))
