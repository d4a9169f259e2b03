"""The probability that a caption is true, and the clause that is most likely at fault if it is not."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Generic

import numpy as np

from divcap.inference.calibration import Calibration
from divcap.inference.types import Candidate
from divcap.inference.vlm.writer import Seen, Writer
from divcap.methods.vlm_slots.grammar import presence_question, truth_question
from divcap.text.clauses import clause_spans, split_sentences


@dataclass(frozen=True)
class Audit:
    """A text's `score` is that of its least likely sentence, and `doubtful` is a clause of that sentence."""

    score: float
    doubtful: str | None


class Checker(Generic[Seen]):
    def __init__(self, writer: Writer[Seen], calibration: Calibration) -> None:
        self._writer = writer
        self._calibration = calibration

    def scored(
        self, videos: Sequence[Seen], candidates: Sequence[Sequence[Candidate]]
    ) -> list[list[Candidate]]:
        """Each video's candidates, with the VLM's verdict among their signals, and a score."""
        questions = [[truth_question(candidate.text) for candidate in own] for own in candidates]
        verdicts = self._writer.verdicts(videos, questions)
        return [
            [self._with_score(candidate, verdict) for candidate, verdict in zip(own, odds, strict=True)]
            for own, odds in zip(candidates, verdicts, strict=True)
        ]

    def shown(self, videos: Sequence[Seen], topics: Sequence[str]) -> list[list[str]]:
        """For each video, those of the `topics` that it shows."""
        verdicts = self._writer.verdicts(
            videos, [[presence_question(topic) for topic in topics]] * len(videos)
        )
        bar = self._calibration.min_presence
        return [[topic for topic, odds in zip(topics, own, strict=True) if odds >= bar] for own in verdicts]

    def audit(self, video: Seen, texts: Sequence[str], role: str = "") -> list[Audit]:
        """Each sentence is checked up to the end of each of its clauses. A user's texts have no `role`."""
        sentences = [split_sentences(text) for text in texts]
        claims = [
            sentence[:end] for own in sentences for sentence in own for _, end in clause_spans(sentence)
        ]
        (checked,) = self.scored([video], [[Candidate(claim, role=role) for claim in dict.fromkeys(claims)]])
        scores = {candidate.text: candidate.score for candidate in checked}
        return [_audit(own, scores) for own in sentences]

    def _with_score(self, candidate: Candidate, verdict: float) -> Candidate:
        candidate = candidate.with_signals({"verdict": verdict})
        logistic = self._calibration.own if candidate.role else self._calibration.given
        return replace(candidate, score=round(logistic.probability(candidate), 4))


def _audit(sentences: Sequence[str], scores: dict[str, float]) -> Audit:
    if not sentences:
        return Audit(0.0, None)
    weakest = min(sentences, key=scores.__getitem__)
    spans = clause_spans(weakest)
    # The doubtful clause takes most from the probability of the words before it.
    gains = np.diff([1.0, *(scores[weakest[:end]] for _, end in spans)])
    start, end = spans[int(gains.argmin())]
    return Audit(scores[weakest], weakest[start:end].rstrip(".,;:!? "))
