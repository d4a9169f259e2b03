"""Tuning to a user's own captions. It trains a second adapter, which `inference/vlm/styled.py` describes."""

import math
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from random import Random

import numpy as np
from torch import Tensor

from divcap.data import Record
from divcap.errors import ModelError
from divcap.inference.calibration import Calibration
from divcap.inference.types import Candidate, Request
from divcap.inference.vlm.model import CheckedModel
from divcap.inference.vlm.styled import adapter_model, least_verdicts, styled_score
from divcap.inference.vlm.tuned import TunedWriter
from divcap.methods.vlm_slots.config import MOST_TOKENS, StyleConfig
from divcap.methods.vlm_slots.criterion import Criterion
from divcap.methods.vlm_slots.folder import StoredAdapter, StoredStyle
from divcap.methods.vlm_slots.grammar import styled_slot
from divcap.pretrained.vlm.smolvlm import SmolVlm
from divcap.progress import Progress
from divcap.text.lexicon import pieces_of
from divcap.training.adapter.drafts import plain_captions
from divcap.training.adapter.paraphrases import own_words, paraphrase, without_details
from divcap.training.adapter.prefixes import Prefixes, Span
from divcap.training.adapter.recipe import AdapterRecipe
from divcap.training.splits import split_validation
from divcap.training.validation import compare_captions

_REQUEST = Request()
# This bounds what a clip with many captions costs.
_CAPTIONS_OF_A_CLIP = 4
# New captions may be this much longer than the longest that the user wrote.
_HEADROOM = 1.25
# The user's own captions are true, so at least this share of them must pass the checker.
_PASSING_SHARE = 0.8
_SHIFTS = np.arange(0, 20, 0.25).tolist()
_CLIPS_FOR_SHIFT = 100
_EXAMPLES_SHOWN = 3

Sets = dict[str, list[str]]
Pair = tuple[tuple[str, ...], str]


@dataclass(frozen=True)
class Lesson:
    """Each of the `pairs` is some plain captions, and the user's caption that has their facts.

    The `bare_pairs` are the same for those captions without their details. `action` is the model's own.
    """

    span: Span
    action: Candidate
    pairs: list[Pair]
    bare_pairs: list[Pair]


class StyleCourse:
    """`path` is the file that the `records` came from."""

    def __init__(
        self,
        records: Mapping[Span, Record],
        path: Path,
        parent: StoredAdapter,
        recipe: AdapterRecipe,
        vlm: SmolVlm,
        progress: Progress,
    ) -> None:
        self._parent = replace(parent, config=recipe.model)
        self._records = records
        self._progress = progress
        self._calibration = Calibration.of(parent.calibration)
        self._plain_slots = parent.on(vlm, recipe.model)
        self._writer = TunedWriter(self._plain_slots)
        self._prefixes = Prefixes(self._plain_slots)

        # Too few clips are refused before any is decoded.
        _split(records, recipe, path)
        readable = self._prefixes.compute(records, progress)
        self.unreadable = len(records) - len(readable)
        train, self._held_out = _split({s: records[s] for s in records if s in readable}, recipe, path)

        plain = CheckedModel(self._writer, self._calibration, parent.identity)
        self._plain = plain_captions(plain, self._prefixes, train + self._held_out, _REQUEST, progress)
        written = [
            (" ".join(records[span].captions), " ".join(c.text for c in self._plain[span].candidates))
            for span in train
        ]
        self._words = sorted({*own_words(written), *(parent.style.config.words if parent.style else ())})
        self.train = self._lessons(train)
        self.validation = self._lessons(self._held_out)
        if not self.train:
            raise ModelError("the model to start from writes no caption for any of these videos")

        self.teacher = parent.style_on(vlm, recipe.model)
        longest = max(len(self.teacher.words(text)) for lesson in self.train for _, text in lesson.pairs)
        max_tokens = min(max(self.teacher.config.max_tokens, math.ceil(_HEADROOM * longest)), MOST_TOKENS)
        self.model = parent.style_on(vlm, recipe.model)
        self.model.config = self.model.config.changed(max_tokens=max_tokens)

    def terms(self, criterion: Criterion, lesson: Lesson, dice: Random) -> dict[str, Tensor]:
        captions = [(styled_slot(plain), text) for plain, text in lesson.pairs + lesson.bare_pairs]
        return criterion.of_captions(self.model, self._prefixes[lesson.span], captions)

    def finish(self) -> tuple[StoredAdapter, dict[str, float]]:
        pairs = [pair for lesson in self.train for pair in lesson.pairs]
        own = set(self._words)
        config = StyleConfig(
            max_tokens=self.model.config.max_tokens,
            verdict_shift=self._verdict_shift(),
            words=self._words,
            most_words=max(len(own.intersection(pieces_of(text))) for _, text in pairs),
            captions_joined=statistics.median_low(len(plain) for plain, _ in pairs),
        )
        # The scores are to be those of the weights as they are stored.
        weights = {name: value.half() for name, value in self.model.adapter.state_dict().items()}
        tuned = replace(self._parent, style=StoredStyle(config, weights))
        before = self._captions(self._parent)
        after = self._captions(tuned)
        for name, span in zip(list(after)[:_EXAMPLES_SHOWN], self._held_out, strict=False):
            record = self._records[span]
            lines = [
                f"yours:  {record.captions[0]}",
                f"before: {before[name][0]}",
                f"after:  {after[name][0]}",
            ]
            self._progress.note("\n  ".join([f"{record.id}, which it did not train on", *lines]))
        references = {str(index): self._records[span].captions for index, span in enumerate(self._held_out)}
        sizes = {"before_captions": _mean_size(before), "captions": _mean_size(after)}
        return tuned, compare_captions(before, after, references) | sizes

    def _lessons(self, spans: Sequence[Span]) -> list[Lesson]:
        lessons = []
        for span in self._progress.track(spans, "reading your captions"):
            if action := self._plain[span].action:
                texts = self._records[span].captions[:_CAPTIONS_OF_A_CLIP]
                bare = [short for text in texts if (short := without_details(text, self._words))]
                lessons.append(
                    Lesson(span, action, self._pairs(span, action, texts), self._pairs(span, action, bare))
                )
        return lessons

    def _pairs(self, span: Span, action: Candidate, texts: Sequence[str]) -> list[Pair]:
        prefix = self._prefixes[span]
        return [
            (paraphrase(self._plain_slots, prefix, action.text, text, self._words), text) for text in texts
        ]

    def _verdict_shift(self) -> float:
        judged = []
        for lesson in self._progress.track(self.train[:_CLIPS_FOR_SHIFT], "checking your captions"):
            texts = [text for _, text in lesson.pairs]
            verdicts = least_verdicts(self._writer, self._prefixes[lesson.span], texts)
            judged += [(lesson.action, verdict) for verdict in verdicts]
        return verdict_shift(judged, self._calibration)

    def _captions(self, stored: StoredAdapter) -> Sets:
        """The sets that a model shows for the held-out clips."""
        model = adapter_model(stored, self.model.vlm, stored.config)
        sets = {}
        for index, span in enumerate(self._progress.track(self._held_out, "validating")):
            shown = self._plain[span].shown_by(model, self._prefixes[span], _REQUEST)
            sets[str(index)] = [caption.text for caption in shown] or [""]
        return sets


def verdict_shift(judged: Sequence[tuple[Candidate, float]], calibration: Calibration) -> float:
    """The least that must be added to the verdicts on a user's captions for most of them to pass.

    The checker doubts names, labels and jargon that it cannot see, and that must not empty the sets. `judged`
    has plain candidates, each with the verdict on a user's caption of the same clip.
    """
    bar = calibration.min_score
    passing = [(plain, verdict) for plain, verdict in judged if plain.score >= bar]
    for shift in _SHIFTS:
        passed = sum(styled_score(plain, verdict + shift, calibration) >= bar for plain, verdict in passing)
        if passed >= _PASSING_SHARE * len(passing):
            break
    return float(shift)


def _split(
    records: Mapping[Span, Record], recipe: AdapterRecipe, path: Path
) -> tuple[list[Span], list[Span]]:
    spans = {id(record): span for span, record in records.items()}
    train, validation = split_validation(
        list(records.values()), recipe.validation_share, recipe.validation_videos, path
    )
    return [spans[id(record)] for record in train], [spans[id(record)] for record in validation]


def _mean_size(sets: Sets) -> float:
    return round(sum(map(len, sets.values())) / len(sets), 2)
