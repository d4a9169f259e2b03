"""Captioning with a VLM: who proposes, what checks, and how the sentences become a result."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from divcap.inference.facts import Sentence, choose
from divcap.inference.paragraphs import camera_sentence, paragraphs
from divcap.inference.pipeline import Candidate, Check, Clip, Pipeline, Proposer, Style
from divcap.inference.set_model import SetModel
from divcap.inference.steering import not_found
from divcap.inference.truth import TruthModel, VlmCheck
from divcap.inference.vlm_slots import VlmSlots
from divcap.inference.zero_shot import ZeroShot
from divcap.pretrained.vlm import Conversation, Vlm
from divcap.results import Caption, Concept
from divcap.text.clauses import content_lemmas, is_sentence, prefixes, words_of
from divcap.text.sentences import as_sentence
from divcap.video import FrameSpec
from divcap.video.quality.blankness import shows_something, thumbnails
from divcap.video.quality.camera import CAMERA_FRAMES, camera_motion

_FRAMES = 2
_FROM_SET_MODEL, _SET_MODEL_POOL = 1, 8
# The root mean square difference, as a share of their contrast, below which a second frame adds nothing.
_SAME_PICTURE = 0.35
# Below this, a caption that divcap wrote names its most doubtful clause.
_DOUBTFUL = 0.8
# What a topic needs. The VLM says yes readily, so absent things still get up to two thirds.
_SHOWN = 0.7
# The slots' own words, which are no concepts of the video.
_WORDING = re.compile(r"\b(The (setting|main colors|lighting)|in the background|a close-up of)\b")


class SetModelVoice:
    """A set model among the proposers."""

    def __init__(self, model: SetModel) -> None:
        self._model = model

    def propose(self, clip: Clip) -> list[Candidate]:
        if clip.about:
            return []
        count = max(_FROM_SET_MODEL, clip.n - 5)
        best = self._model.pipeline.run(replace(clip, n=max(count, _SET_MODEL_POOL)))
        # What there is, the VLM says better. The set model knows what is being done.
        texts = [c.text for c in best if is_sentence(c.text) and not c.text.startswith("there ")]
        return [Candidate(as_sentence(text), aspect="set model", source=text) for text in texts[:count]]

    def concepts_in(self, clip: Clip, text: str) -> tuple[Concept, ...]:
        concepts, logits = self._model.network.concepts, clip.once(self._model.encode).concept_logits[0]
        found = concepts.find(words_of(text))
        return tuple(
            Concept(concepts.names[i], round(p, 4))
            for i, p in zip(found, logits[found].sigmoid().tolist(), strict=True)
        )


class CheckedModel:
    """The detector and selector of a pipeline in which `vlm` writes and checks."""

    def __init__(self, vlm: Vlm, zero_shot: ZeroShot, set_model: SetModel | None, style: Style) -> None:
        truth = TruthModel.built_in("default" if set_model else "open")
        # Captions made elsewhere come with no slot and no word probabilities, and have weights of their own.
        self._audit_truth = TruthModel.built_in("check")
        self._vlm, self._truth, self._style, self._zero_shot = vlm, truth, style, zero_shot
        self._check = VlmCheck(self._converse)
        self._slots = VlmSlots(self._converse, zero_shot, style.prompt, with_framing=style.long)
        voices = [SetModelVoice(set_model)] if set_model else []
        proposers: list[Proposer] = [*voices * (not style.prompt), self._slots]
        checks: list[Check] = [self._check, self._slots, zero_shot]
        self.concepts = (set_model or zero_shot).concepts
        self._concepts_in = (voices[0] if voices else zero_shot).concepts_in
        self.identity = f"{vlm.identity}-{truth.identity}"
        self.frame_specs = (FrameSpec(_FRAMES, vlm.size, vlm.size), *[CAMERA_FRAMES] * style.long)
        self.pipeline = Pipeline(self, proposers, checks, self)

    def topics(self, clip: Clip, requests: Sequence[str]) -> tuple[tuple[str, ...], list[str]]:
        phrases = [" ".join(words_of(re.sub(r"(?i)^\s*(an?|the) ", "", request))) for request in requests]
        shown = [phrase for phrase in dict.fromkeys(phrases) if self._shows(clip, phrase)]
        return tuple(shown), [not_found(phrase) for phrase in dict.fromkeys(phrases) if phrase not in shown]

    def select(self, clip: Clip, candidates: Sequence[Candidate]) -> tuple[Caption, ...]:
        sentences = [Sentence(c, self._truth.probability(c)) for c in candidates]
        wanted = set(content_lemmas(" ".join(clip.about)))
        sentences = [
            s
            for s in sentences
            if s.probability >= self._style.min_score and wanted <= set(content_lemmas(s.text))
        ]
        if not self._style.long:
            groups = [[sentence] for sentence in choose(sentences, clip.n)]
        else:
            motion = camera_motion(clip.frames[1])
            groups = paragraphs([*sentences, camera_sentence(motion)] if motion else sentences, clip.n)
        scores = {c.text.rstrip("."): self._truth.probability(c) for c in candidates}
        return tuple(
            self._caption(clip, " ".join(s.text for s in group), group, scores, _DOUBTFUL) for group in groups
        )

    def audit(self, clip: Clip, texts: Sequence[str]) -> tuple[Caption, ...]:
        """Captions made elsewhere, with their texts and order unchanged."""
        parts = [
            [s for s in re.split(r"(?<=[.!?])\s+(?=[A-Z])", text.strip()) if words_of(s)] for text in texts
        ]
        claims = {claim: Candidate(claim) for row in parts for s in row for claim in _claims(s)}
        checked = self.pipeline.check(clip, list(claims.values()))
        scores = {c.text: self._audit_truth.probability(c) for c in checked}
        groups = [[Sentence(Candidate(s), scores[_claims(s)[-1]]) for s in row] for row in parts]
        return tuple(
            self._caption(clip, text, group, scores, 2) for text, group in zip(texts, groups, strict=True)
        )

    def _caption(
        self, clip: Clip, text: str, sentences: Sequence[Sentence], scores: Mapping[str, float], bar: float
    ) -> Caption:
        """Its score is that all its sentences are true. Under `bar`, it names a doubtful clause."""
        if not sentences:
            return Caption(text, 0.0)
        weakest = min(sentences, key=lambda sentence: sentence.probability)
        doubtful = _doubtful_clause(weakest.text, scores) if weakest.probability < bar else None
        score = math.prod(sentence.probability for sentence in sentences)
        aspects = [sentence.candidate.aspect.partition(": ")[2] for sentence in sentences]
        queries = self._zero_shot.concepts_in(clip, ", ".join(aspects))
        concepts = self._concepts_in(clip, _WORDING.sub("", text))
        return Caption(text, round(score, 4), concepts, doubtful, queries)

    def _shows(self, clip: Clip, phrase: str) -> bool:
        (candidate,) = self.pipeline.check(clip, [Candidate(f"the video shows {phrase}")])
        return self._audit_truth.probability(candidate) >= _SHOWN

    def _converse(self, clip: Clip) -> Conversation:
        return self._vlm.show(distinct_frames(clip.frames[0].pixels))


def distinct_frames(pixels: np.ndarray) -> np.ndarray:
    """Without blank frames and near copies, each of which would cost the VLM as much as any other."""
    cells = thumbnails(pixels)
    kept: list[int] = []
    for index in np.flatnonzero(shows_something(cells)).tolist():
        if all(
            np.sqrt(np.square(cells[index] - cells[k]).mean()) > _SAME_PICTURE * cells[k].std() for k in kept
        ):
            kept.append(index)
    return pixels[(kept or [0])[:: max(len(kept) // _FRAMES, 1)]]


def _claims(sentence: str) -> list[str]:
    """The sentence up to the end of each clause."""
    whole = " ".join(sentence.split()).rstrip(".")
    return [*prefixes(whole), whole]


def _doubtful_clause(sentence: str, scores: Mapping[str, float]) -> str:
    """The clause that takes most from the probability of the words before it, as `sentence` spells it."""
    claims = [claim for claim in _claims(sentence) if claim in scores] or _claims(sentence)[-1:]
    worst = int(np.diff([1.0, *(scores.get(claim, 0.0) for claim in claims)]).argmin())
    ends = [0, *(len(claim.split()) for claim in claims)]
    words = list(re.finditer(r"\S+", sentence))[ends[worst] : ends[worst + 1]]
    return sentence[words[0].start() : words[-1].end()].rstrip(".,; ")
