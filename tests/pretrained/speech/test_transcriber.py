import numpy as np
import pytest

from divcap.errors import ModelError
from divcap.pretrained.speech.transcriber import Transcriber
from divcap.pretrained.speech.whisper import Decoding, Opening, Segment, Whisper
from divcap.results import Utterance

RATE = 1000


class Scripted:
    """Writes the next list of (start, end, text) for each window that it is given."""

    rate = RATE

    def __init__(self, *windows, no_speech=0.0, log_probability=-0.2, english=1.0):
        self.windows, self.log_probability = iter(windows), log_probability
        self.expected = Opening(no_speech, {"en": english, "nn": 0.0})

    def encode(self, sound):
        return sound

    def opening(self, states, *span):
        return self.expected

    def decode(self, states, language):
        return Decoding([Segment(*fields) for fields in next(self.windows)], self.log_probability)


def syllables(seconds):
    clock = np.arange(seconds * RATE, dtype=np.float32)
    return (np.sin(clock) * np.sin(clock / 150))[None]


def texts(whisper, sound):
    return [said.text for said in Transcriber(whisper).transcribe([sound])]


def test_a_sentence_at_a_window_s_edge_is_heard_once_and_silence_is_never_asked_about():
    whisper = Scripted([(1, 5, "one"), (27, None, "tw")], [(0, 6, "two"), (20, 25, "invented")])
    sound = syllables(90) * (np.arange(90 * RATE) < 35 * RATE)
    heard = list(Transcriber(whisper).transcribe(np.split(sound, 9, axis=1), start=-1))
    assert heard == [Utterance(0, 4, "one", "en"), Utterance(26, 32, "two", "en")]


@pytest.mark.parametrize(
    "windows",
    [
        [[(0, 5, "one"), (5, None, "")], [(0, 4, "two")]],
        [[(0, 5, "one"), (5, None, "tw")], [(0, None, "two")]],
    ],
)
def test_a_sentence_unfinished_in_the_last_window_is_kept(windows):
    assert texts(Scripted(*windows), syllables(10)) == ["one", "two"]


@pytest.mark.parametrize(
    ("doubts", "is_kept"),
    [
        ({"no_speech": 0.9}, True),
        ({"log_probability": -1.5}, True),
        ({"no_speech": 0.9, "log_probability": -1.5}, False),
        ({"no_speech": 0.9, "english": 0.5}, False),
    ],
)
def test_one_doubt_does_not_drop_a_window(doubts, is_kept):
    assert bool(texts(Scripted([(0, 3, "words")], **doubts), syllables(4))) == is_kept


def test_channels_are_tried_when_their_mix_gives_no_words():
    voice, noise = syllables(4), np.random.default_rng(0).normal(size=(1, 4 * RATE)) * syllables(4)
    assert texts(Scripted([(0, 3, "words")]), np.concatenate([voice, -voice])) == ["words"]
    whisper = Scripted([(0, 3, "[noise]")], [(0, 3, "[noise]")], [(0, 3, "words")])
    assert texts(whisper, np.concatenate([noise, voice])) == ["words"]


def test_steady_hum_is_never_asked_about():
    assert texts(Scripted([(0, 3, "Thank you.")]), np.sin(np.arange(9 * RATE, dtype=np.float32))[None]) == []


def test_another_kind_of_model_is_refused(tiny_encoder):
    with pytest.raises(ModelError, match="not a Whisper model"):
        Whisper(tiny_encoder)
