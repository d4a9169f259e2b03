"""One score for a clip from its captions, its picture, and the words that people gave it.

    picture = s · (cos(query, picture) - h · hubness)
    seen    = picture + w · t · (captions - picture)
    score   = log(exp(k · seen) + exp(k · told)) / k

`s` puts SigLIP's cosines on the scale of the sentence model's, so that one bar serves every clip. `t` is 1,
unless captions with low scores claim more than the picture shows. `told` is the best of what is said, what a
person typed and the file's name. A part that a clip lacks is left out.
`benchmarks/robustness/search.py --choose` compares the constants on the val split.
"""

import numpy as np
from numpy.typing import NDArray

SHARPNESS = 10.0
CAPTION_WEIGHT = 0.4
PICTURE_SCALE = 6.7
HUBNESS_WEIGHT = 0.75
# A caption with this score or more is believed in full.
BELIEVED_SCORE = 0.5
MATCH_BAR = 0.48
# On val, nine in ten frames that find their own video first are nearer to it than this.
IMAGE_MATCH_BAR = 0.8
# The query's very words make a match, but do not outrank a clip that clearly shows the thing.
VERBATIM = 0.55
# For a query in a script that the bar was not chosen on, pictures order the clips but stay under it.
OTHER_SCRIPT_WEIGHT = 0.5

_EITHER_SHARPNESS = 20.0
_LEAST_WEIGHT = 0.01


def cosines(rows: NDArray[np.float16], vector: np.ndarray) -> NDArray[np.float32]:
    """By torch, which multiplies float16 as it is. NumPy would take ten times as long."""
    import torch

    return torch.mv(torch.from_numpy(rows), torch.tensor(vector, dtype=torch.float16)).float().numpy()


def set_scores(
    cosines: np.ndarray, weights: np.ndarray, sizes: NDArray[np.int64]
) -> tuple[np.ndarray, np.ndarray]:
    """From the (..., captions) cosines c of consecutive sets, each set's score and trust, (..., sets).

    With the captions' own scores w, the score is log(Σ w exp(k c) / Σ w) / k. It lies between the mean and
    the maximum: one close caption counts, and several count more. The trust, from 0 to 1, follows the w of
    the captions that made that score. An empty set gets NaN.
    """
    scores, trust = np.full((2, *cosines.shape[:-1], len(sizes)), np.nan)
    filled = sizes > 0
    starts = (np.cumsum(sizes) - sizes)[filled]
    weights = np.clip(weights, _LEAST_WEIGHT, 1)
    terms = weights * np.exp(SHARPNESS * cosines.astype(np.float64))
    sums = np.add.reduceat(terms, starts, axis=-1)
    scores[..., filled] = np.log(sums / np.add.reduceat(weights, starts)) / SHARPNESS
    trust[..., filled] = np.add.reduceat(weights * terms, starts, axis=-1) / sums / BELIEVED_SCORE
    return scores, np.minimum(trust, 1)


def picture_scores(cosines: np.ndarray, hubness: np.ndarray, weight: float = HUBNESS_WEIGHT) -> np.ndarray:
    return PICTURE_SCALE * (cosines - weight * hubness)


def seen_scores(
    captions: np.ndarray, trust: np.ndarray, pictures: np.ndarray, weight: float = CAPTION_WEIGHT
) -> np.ndarray:
    """`captions` and `pictures` are NaN where a clip has none."""
    both = pictures + weight * np.where(captions > pictures, trust, 1) * (captions - pictures)
    return np.where(np.isnan(both), np.fmax(captions, pictures), both)


def either(seen: np.ndarray, told: np.ndarray) -> np.ndarray:
    """One is enough, and both count for a little more. A part that is absent is minus infinity."""
    return np.logaddexp(_EITHER_SHARPNESS * seen, _EITHER_SHARPNESS * told) / _EITHER_SHARPNESS
