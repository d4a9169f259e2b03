"""Where one language gives way to another. Given both in a window, Whisper skips or translates one."""

from itertools import groupby

import numpy as np
import torch

from divcap.pretrained.speech.waveform import Waveform
from divcap.pretrained.speech.whisper import Opening, Whisper

# A language is believed from this probability.
SURE_OF_LANGUAGE = 0.5
# The rest of a window lends a phrase its language, so one that is less clear than this may have another.
_CLEARLY_THE_SAME = 0.8
_LEAST_SECONDS = 2.0
_LONG_PHRASE_SECONDS = 5.0
_SHORT_PHRASE_SECONDS = 2.5


def change_of_language(
    whisper: Whisper, sound: Waveform, states: torch.Tensor, opening: Opening
) -> float | None:
    """The time of the first change in a window, which has these encoder `states` and this `opening`.

    The states show cheaply which phrases may be in another language. Only those are encoded on their own.
    """

    def is_doubtful(phrase: Waveform) -> bool:
        return (
            whisper.opening(states, phrase.start, phrase.end).languages[opening.language] < _CLEARLY_THE_SAME
        )

    phrases = list(sound.phrases(_LONG_PHRASE_SECONDS))
    suspects = [list(run) for doubtful, run in groupby(phrases, is_doubtful) if doubtful]
    if suspects == [phrases]:
        # Either it is music, or the languages blur each other. If so, one of the ends has the other language.
        is_speech = len(phrases) > 1 and opening.no_speech < SURE_OF_LANGUAGE
        suspects = [phrases[:1], phrases[-1:]] if is_speech else []
    for run in suspects:
        part = sound.between(run[0].start, run[-1].end)
        if part.seconds < _LEAST_SECONDS:
            continue
        own = whisper.opening(whisper.encode(part.samples))
        if own.language != opening.language and own.certainty >= SURE_OF_LANGUAGE > own.no_speech:
            if run[0] is phrases[0]:
                return _boundary(whisper, sound, part.end, own.language, opening.language)
            return _boundary(whisper, sound, part.start, opening.language, own.language)
    return None


def _boundary(whisper: Whisper, sound: Waveform, rough: float, first: str, second: str) -> float:
    """The pause near `rough` that best parts phrases in the `first` language from those in the `second`."""
    near = sound.between(rough - _LONG_PHRASE_SECONDS, rough + _LONG_PHRASE_SECONDS)
    phrases = list(near.phrases(_SHORT_PHRASE_SECONDS))
    if len(phrases) < 2:
        return rough
    chances = (whisper.opening(whisper.encode(phrase.samples)).languages for phrase in phrases[:-1])
    leads = [chance[first] - chance[second] for chance in chances]
    return phrases[int(np.cumsum(leads).argmax()) + 1].start
