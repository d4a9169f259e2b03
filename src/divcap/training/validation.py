"""Measuring a network on held-out videos, and fitting its ranker on others."""

from collections.abc import Sequence

from divcap.describing import Describer
from divcap.metrics import evaluate
from divcap.metrics.cider import CiderScorer
from divcap.progress import Progress
from divcap.ranking import Ranker
from divcap.training.dataset import Video


def validate(describer: Describer, videos: Sequence[Video], progress: Progress) -> dict[str, float]:
    """CIDEr and diversity with one caption for each slot."""
    n = describer.network.config.slots
    predictions = {
        str(index): [caption.text for caption in describer.captions(describer.look(video.frames), n)] or [""]
        for index, video in enumerate(progress.track(videos, "validating"))
    }
    scores = evaluate(predictions, _references(videos), meteor=False).scores
    ciders = {
        f"{group}_cider": scores.get(group, scores["top1"])["cider"] for group in ("top1", "oracle", "mean")
    }
    ciders["self_cider"] = scores.get("diversity", {}).get("self_cider")
    return {name: round(value or 0.0, 2) for name, value in ciders.items()}


def merit(scores: dict[str, float]) -> float:
    """What the best model has most of. Top-1 alone is too noisy on a few hundred videos."""
    return scores["top1_cider"] + scores["oracle_cider"] + scores["mean_cider"]


def calibrate(describer: Describer, videos: Sequence[Video], progress: Progress) -> Ranker:
    """The ranker fitted to `videos`, which the network must not have seen."""
    scorer = CiderScorer(_references(videos))
    pools, ciders = [], []
    for index, video in enumerate(progress.track(videos, "calibrating scores")):
        pool, _ = describer.candidates(describer.look(video.frames))
        if pool is not None:
            pools.append(pool)
            ciders.append(scorer.score(str(index), pool.texts))
    return describer.ranker.fitted(pools, ciders) if any(map(any, ciders)) else describer.ranker


def _references(videos: Sequence[Video]) -> dict[str, tuple[str, ...]]:
    return {str(index): video.captions for index, video in enumerate(videos)}
