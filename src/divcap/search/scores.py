"""One score for a clip from its captions, its picture and its speech.

    seen  = w · captions + (1 - w) · s · (cos(query, picture) - h · hubness)
    score = log(exp(k · seen) + exp(k · said)) / k

A part that a clip lacks is left out. `s` puts SigLIP's cosines on the scale of the sentence model's, so that
one bar serves every clip. `benchmarks/robustness/search.py --choose` compares the constants on the val split.
"""

import re
import unicodedata
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

SHARPNESS = 10.0
CAPTION_WEIGHT = 0.4
PICTURE_SCALE = 6.7
HUBNESS_WEIGHT = 0.5
MATCH_BAR = 0.42
# On val, nine in ten frames that find their own video first are nearer to it than this.
IMAGE_MATCH_BAR = 0.8
# An utterance with the query's very words is a match, but does not outrank a clip that clearly shows it.
VERBATIM = 0.5

_SPEECH_SHARPNESS = 20.0
# Thai, Lao, Japanese and Chinese put no spaces between words, so each character counts as one.
_WORD = re.compile(r"[\u0e00-\u0eff\u3040-\u9fff]|[^\W\u0e00-\u0eff\u3040-\u9fff]+")


def cosines(rows: NDArray[np.float16], vector: np.ndarray) -> NDArray[np.float32]:
    """By torch, which multiplies float16 as it is. NumPy would take ten times as long."""
    import torch

    return torch.mv(torch.from_numpy(rows), torch.tensor(vector, dtype=torch.float16)).float().numpy()


def set_scores(cosines: np.ndarray, bounds: NDArray[np.int64], sharpness: float = SHARPNESS) -> np.ndarray:
    """(..., captions) cosines c to (..., sets) scores: log(mean(exp(k c))) / k over each set's captions.

    Between the mean (k near 0) and the maximum (k large): one close caption counts, and several count more.
    An empty set gets NaN.
    """
    sizes = np.diff(bounds)
    scores, filled = np.full((*cosines.shape[:-1], len(sizes)), np.nan), sizes > 0
    sums = np.add.reduceat(np.exp(sharpness * cosines.astype(np.float64)), bounds[:-1][filled], axis=-1)
    scores[..., filled] = np.log(sums / sizes[filled]) / sharpness
    return scores


def seen_scores(captions: np.ndarray, pictures: np.ndarray, weight: float = CAPTION_WEIGHT) -> np.ndarray:
    """From set scores and corrected picture cosines, each NaN where a clip has none."""
    pictures = PICTURE_SCALE * pictures
    both = weight * captions + (1 - weight) * pictures
    return np.where(np.isnan(both), np.fmax(captions, pictures), both)


def with_speech(seen: np.ndarray, said: np.ndarray) -> np.ndarray:
    """Either is enough, and both count for a little more. A part that is absent is minus infinity."""
    return np.logaddexp(_SPEECH_SHARPNESS * seen, _SPEECH_SHARPNESS * said) / _SPEECH_SHARPNESS


@dataclass(frozen=True, eq=False)
class Phrases:
    """Finds the texts that hold a phrase, whatever their case and punctuation."""

    joined: str
    ends: NDArray[np.int64]

    @classmethod
    def of(cls, texts: list[str]) -> "Phrases":
        lines = [_spaced(text) + "\n" for text in texts]
        return cls("".join(lines), np.cumsum([len(line) for line in lines], dtype=np.int64))

    def holding(self, phrase: str) -> NDArray[np.intp]:
        places = [found.start() for found in re.finditer(re.escape(_spaced(phrase)), self.joined)]
        return np.searchsorted(self.ends, places, side="right")


def _spaced(text: str) -> str:
    return f" {' '.join(_WORD.findall(unicodedata.normalize('NFKC', text).casefold()))} "
