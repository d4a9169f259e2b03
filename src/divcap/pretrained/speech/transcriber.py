"""A whole sound track as utterances, window by window.

transformers has a long-form decoder too. It wants all of the track in memory, reads one channel, and keeps
one language throughout, so the walk is done here.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from divcap.pretrained.speech.languages import SURE_OF_LANGUAGE, change_of_language
from divcap.pretrained.speech.waveform import Samples, Waveform, mix_and_channels
from divcap.pretrained.speech.whisper import WINDOW_SECONDS, Decoding, Opening, Whisper
from divcap.pretrained.speech.words import spoken_words
from divcap.results import Utterance

# The paper's limits. A window is taken for silence only if it fails both.
_MOST_NO_SPEECH = 0.6
_LEAST_LOG_PROBABILITY = -1.0
# In noise Whisper writes stock phrases fluently, but cannot tell in which language it heard them.
_LEAST_LANGUAGE_PROBABILITY = 0.7
_LEAST_STEP_SECONDS = 1.0


@dataclass(frozen=True)
class _Window:
    """The utterances at the start of some sound, timed from there, and the seconds that are done with."""

    utterances: list[Utterance]
    seconds: float


class Transcriber:
    """Writes each part in the language that it hears, or all of it in `language`."""

    def __init__(self, whisper: Whisper, language: str | None = None) -> None:
        self._whisper = whisper
        self._rate = whisper.rate
        self.language = whisper.language_code(language) if language else None

    def transcribe(self, pieces: Iterable[Samples], start: float = 0.0) -> Iterator[Utterance]:
        """What is said in consecutive pieces of (channels, samples), of which the first is at `start`."""
        pieces = iter(pieces)
        size = WINDOW_SECONDS * self._rate
        sound = next(pieces, np.zeros((1, 0), np.float32))
        last_language = None
        while sound.size:
            while sound.shape[1] <= size and (piece := next(pieces, None)) is not None:
                sound = np.concatenate([sound, piece], axis=1)
            window = self._on_any_channel(sound[:, :size], last_language)
            for said in window.utterances:
                last_language = said.language
                yield Utterance(
                    round(start + said.start, 3), round(start + said.end, 3), said.text, said.language
                )
            sound = sound[:, round(window.seconds * self._rate) :]
            start += window.seconds

    def _on_any_channel(self, sound: Samples, last_language: str | None) -> _Window:
        """The mix comes first. A voice may cancel there, or drown in another channel's noise."""
        seconds = sound.shape[1] / self._rate
        for mono in mix_and_channels(sound, self._rate):
            window = self._listen(mono, last_language)
            if window.utterances:
                return window
            seconds = min(seconds, window.seconds)
        return _Window([], seconds)

    def _listen(self, sound: Waveform, last_language: str | None) -> _Window:
        whisper = self._whisper
        states = whisper.encode(sound.samples)
        opening = whisper.opening(states)
        change = None if self.language else change_of_language(whisper, sound, states, opening)
        if change:
            sound = sound.between(0, change)
            states = whisper.encode(sound.samples)
            opening = whisper.opening(states)
        is_unsure = opening.certainty < SURE_OF_LANGUAGE
        language = self.language or (last_language if is_unsure else None) or opening.language
        decoding = whisper.decode(states, language)
        seconds = sound.seconds
        if _is_made_up(opening, decoding):
            return _Window([], seconds)

        utterances: list[Utterance] = []
        for segment in decoding.segments:
            if segment.end is None and _LEAST_STEP_SECONDS <= segment.start < seconds:
                # The next window starts with the sentence that this one left unfinished.
                return _Window(utterances, segment.start)
            end = min(segment.end or seconds, seconds)
            words = spoken_words(segment.text)
            if words and sound.between(segment.start, end).may_hold_speech:
                utterances.append(Utterance(segment.start, end, words, language))
        if change and utterances and _LEAST_STEP_SECONDS <= utterances[-1].end < change - _LEAST_STEP_SECONDS:
            # What is left over may be the first words of the next language.
            return _Window(utterances, utterances[-1].end)
        return _Window(utterances, seconds)


def _is_made_up(opening: Opening, decoding: Decoding) -> bool:
    is_guess = (
        decoding.log_probability < _LEAST_LOG_PROBABILITY or opening.certainty < _LEAST_LANGUAGE_PROBABILITY
    )
    return opening.no_speech > _MOST_NO_SPEECH and is_guess
