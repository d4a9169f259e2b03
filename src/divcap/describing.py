"""From one video's frame features to its ranked captions."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from divcap.models.generation import Generation, WordRules
from divcap.models.scg_sp import ScgSp
from divcap.ranking import Pool, Ranker, choose, score_of
from divcap.results import Caption, Concept

_MOST_BEAMS = 25
_LEAST_EVIDENCE = 0.06


@dataclass(frozen=True, eq=False)
class Sighting:
    """A video's scaled `frames` (frames, width), and the detector's `logits` and `probabilities` (concepts,)."""

    frames: Tensor
    logits: Tensor
    probabilities: list[float]


class Describer:
    """A network and its ranker. It keeps no state between videos."""

    def __init__(self, network: ScgSp, ranker: Ranker) -> None:
        self.network, self.ranker = network, ranker
        self._rules = WordRules(network)

    @torch.inference_mode()
    def look(self, features: Tensor) -> Sighting:
        network = self.network
        frames = network.scaler(features.to(network.concept_vectors.device))
        logits = network.detect(frames[None], frames.new_ones(1, len(frames), dtype=torch.bool))[0]
        return Sighting(frames, logits, logits.sigmoid().tolist())

    def likeliest_concepts(self, video: Sighting) -> tuple[Concept, ...]:
        """Those behind the slots."""
        count = min(self.network.config.slots, len(video.logits))
        return self._concepts(video, video.logits.topk(count).indices.tolist())

    def shows(self, video: Sighting, concept: int) -> bool:
        """Whether people might name the concept. A rare one needs less probability than a common one."""
        usual = float(self.network.concept_prior[concept].sigmoid())
        return video.probabilities[concept] >= _LEAST_EVIDENCE * math.sqrt(usual)

    def captions(self, video: Sighting, n: int, about: Sequence[int] = ()) -> tuple[Caption, ...]:
        """Up to `n` distinct captions, best first, each naming all the concepts in `about`."""
        pool, named = self.candidates(video, n, about)
        if pool is None:
            return ()
        expected = self.ranker.expected_cider(pool)
        return tuple(
            Caption(pool.texts[i], round(score_of(float(expected[i])), 4), self._concepts(video, named[i]))
            for i in choose(expected, pool.similarity, n, self.network.config.variety)
        )

    @torch.inference_mode()
    def candidates(
        self, video: Sighting, n: int = 1, about: Sequence[int] = ()
    ) -> tuple[Pool | None, list[list[int]]]:
        """The pool to choose `n` captions from, and the concepts that each of its texts names."""
        network, config = self.network, self.network.config
        generation = Generation(network, self._rules, video.frames, video.logits, about)
        beams = max(config.beams, min(math.ceil(n / generation.slots), _MOST_BEAMS))
        while True:
            # Of the slots that wrote one sentence, the likeliest comes last and stays.
            found = sorted(generation.candidates(beams), key=lambda candidate: candidate.log_probability)
            distinct = {network.vocabulary.decode(candidate.words): candidate for candidate in found}
            if len(distinct) >= n or beams >= _MOST_BEAMS:
                break
            beams = min(2 * beams, _MOST_BEAMS)
        if not distinct:
            return None, []
        words = network.vocabulary.words
        named = [network.concepts.find(words[index] for index in c.words) for c in distinct.values()]
        samples = generation.samples(config.samples) if config.samples else [c.words for c in found]
        pool = self.ranker.pool(
            list(distinct),
            [candidate.log_probability for candidate in distinct.values()],
            [[video.probabilities[concept] for concept in concepts] for concepts in named],
            [network.vocabulary.decode(sample) for sample in samples],
        )
        return pool, named

    def _concepts(self, video: Sighting, indices: Sequence[int]) -> tuple[Concept, ...]:
        names = self.network.concepts.names
        return tuple(Concept(names[index], round(video.probabilities[index], 4)) for index in indices)
