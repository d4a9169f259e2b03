import numpy as np
import pytest
from scipy.stats import permutation_test

from divcap import evaluate
from divcap.metrics.statistics import Statistic, p_values

DOG, CAT = "one dog runs home", "two cats sleep here"
KEY = ("top1", "cider")


def p_of(ours, theirs):
    return p_values({KEY: Statistic.average(ours)}, {KEY: Statistic.average(theirs)})[KEY]


@pytest.mark.parametrize("videos", [3, 10, 100])
def test_equal_systems_seldom_differ_significantly(videos):
    """Scores are skewed as CIDEr's are, and share each video's difficulty."""
    chance = np.random.default_rng(videos)
    trials = chance.exponential(size=(1000, 1, videos)) * chance.exponential(size=(1000, 2, videos))
    assert np.mean([p_of(*pair) < 0.05 for pair in trials]) <= 0.06


@pytest.mark.parametrize(("videos", "tolerance"), [(2, 1e-12), (9, 1e-12), (14, 0.03)])
def test_p_is_that_of_the_exact_permutation_test(videos, tolerance):
    ours, theirs = np.random.default_rng(1).normal([[0.5], [0]], size=(2, videos))
    exact = permutation_test([ours - theirs], np.mean, permutation_type="samples", n_resamples=np.inf)
    assert p_of(ours, theirs) == pytest.approx(exact.pvalue, abs=tolerance)


@pytest.mark.parametrize(("videos", "p"), [(2, 1 / 2), (3, 1 / 4), (6, 1 / 32), (30, 1 / 1001)])
def test_winning_every_video_is_as_likely_as_so_many_coin_tosses(videos, p):
    right, wrong = ({f"v{n}": text for n in range(videos)} for text in (DOG, CAT))
    result = evaluate(right, right, meteor=False, baseline=wrong)
    for metric in ("rouge_l", "bleu4"):
        difference = result.difference()["top1"][metric]
        assert difference["p"] == pytest.approx(p)
        assert (difference["interval"] is None) == (videos < 20)
    assert ("too few videos for an interval" in " ".join(result.warnings)) == (videos < 20)
