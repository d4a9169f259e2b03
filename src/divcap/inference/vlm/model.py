"""The order in which a VLM's slots write. Each step serves several videos, which never affect one another.

1. The action slot writes a few captions, and the likeliest true one is settled on.
2. The other slots, which see it, each add a fact. For a paragraph, further slots put those into prose.
3. The likeliest true captions that each add a fact are chosen. Only then is a subject given its name.
"""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Generic

from divcap.data.caption_sets import DETAIL_ROLES
from divcap.inference.calibration import Calibration
from divcap.inference.topics import not_found
from divcap.inference.types import Candidate, Description, EncodedVideo, Request, Style, too_few
from divcap.inference.vlm.checker import Checker
from divcap.inference.vlm.concepts import Concepts
from divcap.inference.vlm.paragraphs import (
    camera_sentence,
    continued,
    facts_to_tell,
    joined,
    later_slots,
    with_source,
)
from divcap.inference.vlm.selection import best, select
from divcap.inference.vlm.subject import LOOK_ROLES, Subject, main_noun
from divcap.inference.vlm.writer import INSTRUCTION, Seen, Writer
from divcap.methods.vlm_slots.grammar import ABOUT, ACTION, CHANGE, THEN, Line, Slot
from divcap.text.clauses import content_lemmas, words_of
from divcap.video import FrameSpec
from divcap.video.quality.camera import CAMERA_FRAMES, camera_motion

# A wrong action spoils the whole set, so the checker is given many to choose from.
_ACTION_BEAMS = 8
# Where a set comes out short, the slots try again with at least this many phrases each.
_SECOND_TRY_BEAMS = 3
# Where fewer captions than this have passed, the slots' less likely phrases hardly ever do.
_WORTH_A_SECOND_TRY = 3
_MOST_BEAMS = 25


@dataclass
class Draft(Generic[Seen]):
    """One video's checked candidates so far. `topics` are those asked for that it shows.

    `subject` is the one to be named, if it shows that.
    """

    seen: Seen
    topics: list[str] = field(default_factory=list)
    candidates: list[Candidate] = field(default_factory=list)
    action: Candidate | None = None
    subject: Subject | None = None

    def can_take(self, text: str) -> bool:
        """Whether `text` is new to it, has words, and names its topics."""
        is_new = all(text != candidate.text for candidate in self.candidates)
        wanted = set(content_lemmas(" ".join(self.topics)))
        return is_new and bool(words_of(text)) and wanted <= set(content_lemmas(text))


class CheckedModel(Generic[Seen]):
    def __init__(self, writer: Writer[Seen], calibration: Calibration, name: str = "") -> None:
        self.identity = f"{name}|vlm:{writer.identity}"
        self.videos_at_once = writer.videos_at_once
        self.calibration = calibration
        self._writer = writer
        self._checker = Checker(writer, calibration)

    def frame_specs(self, style: Style) -> tuple[FrameSpec, ...]:
        return (self._writer.frame_spec, CAMERA_FRAMES) if style.long else (self._writer.frame_spec,)

    def min_score(self, style: Style) -> float:
        return self.calibration.min_score if style.min_score is None else style.min_score

    def describe(self, videos: Sequence[EncodedVideo], request: Request) -> list[Description]:
        drafts = self.drafts(videos, request)
        if request.style.long:
            chosen = self.paragraphs(drafts, videos, request)
        else:
            chosen = [self.select(draft, request) for draft in drafts]
        return [self.description(draft, own, request) for draft, own in zip(drafts, chosen, strict=True)]

    def audit(self, video: EncodedVideo, texts: Sequence[str], style: Style, role: str = "") -> Description:
        """Captions with their texts and order unchanged. With a `role` they are scored as a model's own."""
        audits = self._checker.audit(self._see(video), texts, role)
        checked = [Candidate(text, score=audit.score) for text, audit in zip(texts, audits, strict=True)]
        concepts = Concepts(checked)
        captions = tuple(
            concepts.caption(c, audit.doubtful) for c, audit in zip(checked, audits, strict=True)
        )
        min_score = self.min_score(style)
        likely = concepts.of_video(min_score)
        return Description(captions, likely, (), min_score, self.calibration.is_uncalibrated)

    def drafts(self, videos: Sequence[EncodedVideo], request: Request) -> list[Draft[Seen]]:
        """Steps 1 and 2 for sentences."""
        return self.drafts_of_seen([self._see(video) for video in videos], request)

    def drafts_of_seen(self, videos: Sequence[Seen], request: Request) -> list[Draft[Seen]]:
        drafts = [Draft(seen) for seen in videos]
        if request.about:
            shown = self._checker.shown([draft.seen for draft in drafts], _topics(request))
            for draft, topics in zip(drafts, shown, strict=True):
                draft.topics = topics
        self._settle_actions(drafts, request)
        if request.style.subject:
            self._settle_subjects(drafts, request)
        if request.style.long:
            self._add_details(drafts, request, beams=1)
        elif request.n > 1:
            # A caption that adds a fact to a doubtful action is doubtful too.
            self._add_details([draft for draft in drafts if self.select(draft, request)], request, beams=1)
        least = max(min(_WORTH_A_SECOND_TRY, request.n - 1), 1)
        short = [draft for draft in drafts if least <= len(self.select(draft, request)) < request.n]
        beams = min(max(math.ceil(request.n / 3), _SECOND_TRY_BEAMS), _MOST_BEAMS)
        self._add_details(short, request, beams)
        return drafts

    def paragraphs(
        self, drafts: Sequence[Draft[Seen]], videos: Sequence[EncodedVideo], request: Request
    ) -> list[list[Candidate]]:
        """For each video up to `n`, which differ in the caption that opens them."""
        asked = request.style.min_score
        min_score = self.calibration.min_sentence_score if asked is None else asked
        later = self._later_sentences(drafts, request)
        finished = []
        for draft, video, sentences in zip(drafts, videos, later, strict=True):
            endings = [candidate for candidate in draft.candidates if candidate.role == INSTRUCTION]
            if motion := camera_motion(video.frames[1]):
                endings.append(camera_sentence(motion))
            paragraphs = [
                joined(continued(opening, [*sentences, *endings], min_score))
                for opening in self._openings(draft, request, min_score)
            ]
            finished.append(list({paragraph.text: paragraph for paragraph in paragraphs}.values()))
        return finished

    def _openings(self, draft: Draft[Seen], request: Request, min_score: float) -> list[Candidate]:
        """A caption with the place reads better than the bare action and then a sentence for the place."""
        if draft.action is None:
            return []
        captions = [c for c in draft.candidates if c.role not in (INSTRUCTION, CHANGE, THEN)]
        chosen = select(captions, request.n, self.min_score(request.style)) or [draft.action]
        placed = best(c for c in captions if c.role == "place" and c.score >= min_score)
        if placed and placed not in chosen:
            chosen[0] = placed
        return chosen

    def _later_sentences(self, drafts: Sequence[Draft[Seen]], request: Request) -> list[list[Candidate]]:
        """For each draft, checked and in their order: what moves, and a sentence for each of its facts."""
        seen = [draft.seen for draft in drafts]
        facts = [facts_to_tell(draft.candidates) for draft in drafts]
        slots = [later_slots(draft.action, own) for draft, own in zip(drafts, facts, strict=True)]
        written = self._writer.write(seen, slots, request.style.prompt)
        sourced = [
            [with_source(sentence, own) for sentence in sentences]
            for own, sentences in zip(facts, written, strict=True)
        ]
        later = []
        for draft, checked in zip(drafts, self._checker.scored(seen, sourced), strict=True):
            draft.candidates += checked
            kept = [c for c in checked if not (draft.subject and draft.subject.is_all_looks(c.text))]
            change = best(c for c in kept if c.role == CHANGE)
            later.append([*filter(None, [change]), *(c for c in kept if c.role == THEN)])
        return later

    def _see(self, video: EncodedVideo) -> Seen:
        return self._writer.see(video.frames[0].pixels)

    def _settle_actions(self, drafts: Sequence[Draft[Seen]], request: Request) -> None:
        """A caption about the topics takes the action's place. If none names them, they are dropped."""
        steered = [draft for draft in drafts if draft.topics]
        beams = min(max(request.n, _ACTION_BEAMS), _MOST_BEAMS)
        self._write(
            steered, [[Slot(ABOUT, topic=" and ".join(d.topics), beams=beams)] for d in steered], request
        )
        plain = [draft for draft in drafts if not draft.candidates]
        for draft in plain:
            draft.topics = []
        slots = [Slot(ACTION, beams=_ACTION_BEAMS)]
        if request.style.prompt:
            slots.append(Slot(INSTRUCTION))
        self._write(plain, [slots] * len(plain), request)
        for draft in drafts:
            draft.action = best(c for c in draft.candidates if c.role != INSTRUCTION)

    def _settle_subjects(self, drafts: Sequence[Draft[Seen]], request: Request) -> None:
        """Find the subject to be named, and keep only the captions that it is in."""
        name = request.style.subject.strip()
        kind = _topic(request.style.subject_kind)
        if kind:
            shown = self._checker.shown([draft.seen for draft in drafts], [kind])
            subject = Subject(name, kind.split()[-1])
            for draft, kinds in zip(drafts, shown, strict=True):
                # The checker may deny a cat where it has just confirmed a kitten.
                is_named = draft.action is not None and subject.is_in(draft.action.text)
                draft.subject = subject if kinds or is_named else None
            # It may be there without being what the action is about.
            unnamed = [
                d for d in drafts if d.subject and not any(d.subject.is_in(c.text) for c in d.candidates)
            ]
            self._write(unnamed, [[Slot(ABOUT, topic=kind, beams=_ACTION_BEAMS)]] * len(unnamed), request)
        else:
            for draft in drafts:
                noun = main_noun(draft.action.text) if draft.action else ""
                draft.subject = Subject(name, noun) if noun else None
        for draft in drafts:
            naming = [c for c in draft.candidates if draft.subject and draft.subject.is_in(c.text)]
            if action := best(c for c in naming if c.role != INSTRUCTION):
                draft.action = action
                draft.candidates = naming
            else:
                draft.subject = None

    def _add_details(self, drafts: Sequence[Draft[Seen]], request: Request, beams: int) -> None:
        slots = []
        for draft in drafts:
            seen = (Line(ACTION, draft.action.text),) if draft.action else ()
            roles = [role for role in DETAIL_ROLES if not (draft.subject and role in LOOK_ROLES)]
            slots.append([Slot(role, seen, beams=beams) for role in roles])
        self._write(drafts, slots, request)

    def _write(
        self, drafts: Sequence[Draft[Seen]], slots: Sequence[Sequence[Slot]], request: Request
    ) -> None:
        """Add to each draft, checked, what its slots write that is new and names its topics."""
        if not drafts:
            return
        seen = [draft.seen for draft in drafts]
        written = self._writer.write(seen, slots, request.style.prompt)
        new = [_usable(draft, own) for draft, own in zip(drafts, written, strict=True)]
        for draft, checked in zip(drafts, self._checker.scored(seen, new), strict=True):
            draft.candidates += checked

    def select(self, draft: Draft[Seen], request: Request) -> list[Candidate]:
        return select(draft.candidates, request.n, self.min_score(request.style))

    def description(self, draft: Draft[Seen], chosen: list[Candidate], request: Request) -> Description:
        min_score = self.min_score(request.style)
        passed = [candidate for candidate in chosen if candidate.score >= min_score]
        notes = [not_found(topic) for topic in _topics(request) if topic not in draft.topics]
        notes += too_few(len(passed), request.n, min_score)
        # If nothing passes, the best is still shown, and marked.
        shown = passed or list(filter(None, [best(chosen) or best(draft.candidates)]))
        doubted = [c.text for c in shown if c.score < max(min_score, self.calibration.min_score)]
        audits = dict(zip(doubted, self._checker.audit(draft.seen, doubted), strict=True))
        concepts = Concepts([*draft.candidates, *shown])
        captions = tuple(
            concepts.caption(c, audits[c.text].doubtful if c.text in audits else None) for c in shown
        )
        has_subject = draft.subject is not None if request.style.subject else None
        if draft.subject:
            captions = draft.subject.captions(captions)
        elif request.style.subject:
            kind = _topic(request.style.subject_kind) or "one subject"
            notes.append(f"no {kind} was seen, so no caption has the name")
        likely = concepts.of_video(self.calibration.min_score)
        return Description(
            captions, likely, tuple(notes), min_score, self.calibration.is_uncalibrated, has_subject
        )


def _topics(request: Request) -> list[str]:
    return list(dict.fromkeys(map(_topic, request.about)))


def _topic(phrase: str) -> str:
    """The user's phrase, without a leading article."""
    return " ".join(words_of(re.sub(r"(?i)^\s*(an?|the) ", "", phrase)))


def _usable(draft: Draft[Seen], written: Sequence[Candidate]) -> list[Candidate]:
    """Those that are new, and name the draft's topics and subject. They inherit the action's verdict."""
    inherited = {"action_verdict": draft.action.signals["verdict"]} if draft.action else {}
    usable: dict[str, Candidate] = {}
    for candidate in written:
        if draft.can_take(candidate.text) and (draft.subject is None or draft.subject.is_in(candidate.text)):
            usable.setdefault(candidate.text, candidate.with_signals(inherited))
    return list(usable.values())
