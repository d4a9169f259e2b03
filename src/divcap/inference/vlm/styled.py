"""A model that was tuned to a user's style.

The adapter that tuning started from still finds the facts, writes plain captions and checks them, so tuning
cannot damage any of that. The style's adapter then rewords the chosen ones, with no words but theirs and the
style's own, and the results are checked too.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from torch import Tensor

from divcap.data.caption_sets import DETAIL_ROLES
from divcap.inference.calibration import Calibration
from divcap.inference.types import Candidate, Request
from divcap.inference.vlm.model import CheckedModel, Draft
from divcap.inference.vlm.selection import best
from divcap.inference.vlm.tuned import TunedWriter
from divcap.inference.vlm.writer import INSTRUCTION
from divcap.methods.vlm_slots import decoding
from divcap.methods.vlm_slots.config import Config, StyleConfig
from divcap.methods.vlm_slots.folder import StoredAdapter
from divcap.methods.vlm_slots.grammar import Slot, styled_slot, truth_question
from divcap.methods.vlm_slots.model import VlmSlots
from divcap.pretrained.vlm.smolvlm import SmolVlm
from divcap.text.clauses import content_lemmas, split_sentences, words_of
from divcap.text.lexicon import Lexicon, pieces_of

# A shorter "sentence", such as "EXT." or "Take 2.", is a label and claims nothing by itself.
_WORDS_OF_A_CLAIM = 5
_BEAMS = 4

Beams = list[decoding.Written]


def adapter_model(stored: StoredAdapter, vlm: SmolVlm, config: Config) -> CheckedModel[Tensor]:
    """With its style, if it has one."""
    writer = TunedWriter(stored.on(vlm, config))
    calibration = Calibration.of(stored.calibration)
    if stored.style is None:
        return CheckedModel(writer, calibration, stored.identity)
    return StyledModel(
        writer, calibration, stored.style_on(vlm, config), stored.style.config, stored.identity
    )


def least_verdicts(writer: TunedWriter, prefix: Tensor, texts: Sequence[str]) -> list[float]:
    """For each text, the lowest log-odds that it or one of its sentences is true."""
    claims = [
        [text, *(part for part in split_sentences(text) if len(words_of(part)) >= _WORDS_OF_A_CLAIM)]
        for text in texts
    ]
    distinct = list(dict.fromkeys(claim for own in claims for claim in own))
    (verdicts,) = writer.verdicts([prefix], [list(map(truth_question, distinct))])
    verdict_of = dict(zip(distinct, verdicts, strict=True))
    return [min(verdict_of[claim] for claim in own) for own in claims]


def styled_score(plain: Candidate, verdict: float, calibration: Calibration) -> float:
    """Of a caption in the style, from its own `verdict` and the other signals of its `plain` counterpart.

    It states that one's fact and perhaps more, so it is never the likelier of the two.
    """
    return min(plain.score, round(calibration.own.probability(plain.with_signals({"verdict": verdict})), 4))


class StyledModel(CheckedModel[Tensor]):
    """`style` writes the captions that are shown. Paragraphs stay plain."""

    _writer: TunedWriter

    def __init__(
        self,
        writer: TunedWriter,
        calibration: Calibration,
        style: VlmSlots,
        config: StyleConfig,
        name: str = "",
    ) -> None:
        super().__init__(writer, calibration, name)
        self._style = style
        self._config = config

    def drafts_of_seen(self, videos: Sequence[Tensor], request: Request) -> list[Draft[Tensor]]:
        plain = super().drafts_of_seen(videos, request)
        return plain if request.style.long else self.restyled(plain, request)

    def restyled(self, plain: Sequence[Draft[Tensor]], request: Request) -> list[Draft[Tensor]]:
        """Drafts with the same actions and topics. One of which nothing could be restyled stays plain."""
        chosen = [
            self.select(draft, request) or list(filter(None, [best(draft.candidates)])) for draft in plain
        ]
        sources = [[c for c in own if c.role != INSTRUCTION] for own in chosen]
        slots = [
            [self._slot(self._joined(source, own), self._config.words) for source in own] for own in sources
        ]
        written = decoding.write(self._style, [draft.seen for draft in plain], slots)
        return [
            self._in_style(draft, own, self._agreeing(draft.seen, own, found))
            for draft, own, found in zip(plain, sources, written, strict=True)
        ]

    def _agreeing(self, video: Tensor, sources: Sequence[Candidate], written: list[Beams]) -> list[Beams]:
        """What was `written`, or if its labels differ, the same again with one of them.

        A label such as "CLOSE" is about the whole video, so a caption of all its facts settles which it is.
        """
        labels = {self._own_words(beams[0].text) for beams in written if beams}
        if len(labels) < 2:
            return written
        ((of_all,),) = decoding.write(self._style, [video], [[self._slot(sources, self._config.words)]])
        if not of_all or (label := self._own_words(of_all[0].text)) not in labels:
            return written
        slots = [self._slot(self._joined(source, sources), label) for source in sources]
        return decoding.write(self._style, [video], [slots])[0]

    def _own_words(self, text: str) -> frozenset[str]:
        return frozenset(pieces_of(text)).intersection(self._config.words)

    def _joined(self, source: Candidate, chosen: Sequence[Candidate]) -> list[Candidate]:
        """A style that states several facts at once takes the others from the likeliest `chosen` captions."""
        others = [c for c in chosen if c.role in DETAIL_ROLES and c.role != source.role]
        others.sort(key=lambda candidate: -candidate.score)
        return [source, *others][: self._config.captions_joined]

    def _slot(self, plain: Sequence[Candidate], words: Iterable[str]) -> Slot:
        captions = [candidate.text for candidate in plain]
        lexicon = Lexicon(" ".join(captions), words, self._config.most_words)
        return replace(styled_slot(captions), beams=_BEAMS, lexicon=lexicon)

    def _in_style(
        self, plain: Draft[Tensor], sources: Sequence[Candidate], written: Sequence[Beams]
    ) -> Draft[Tensor]:
        """With what was `written` for each of its `sources`, checked."""
        draft = replace(plain, candidates=[c for c in plain.candidates if c.role == INSTRUCTION])
        new: dict[str, Candidate] = {}
        for source, beams in zip(sources, written, strict=True):
            if text := next((beam.text for beam in beams if draft.can_take(beam.text)), None):
                new.setdefault(text, source)
        verdicts = least_verdicts(self._writer, draft.seen, list(new))
        for (text, source), verdict in zip(new.items(), verdicts, strict=True):
            score = styled_score(source, verdict + self._config.verdict_shift, self.calibration)
            draft.candidates.append(replace(source, text=text, phrase=_kept(source, text), score=score))
        return draft if new else plain


def _kept(source: Candidate, text: str) -> str:
    """The phrase of `source`, unless `text` has dropped that fact and must add another to join a set."""
    is_named = not set(content_lemmas(source.phrase)).isdisjoint(content_lemmas(text))
    return source.phrase if is_named else ""
