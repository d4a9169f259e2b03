import numpy as np
import pytest

from divcap.errors import ModelError
from divcap.inference.set_model.ranking import Ranker
from divcap.inference.set_model.selection import mmr
from divcap.inference.set_model.signals import caption_similarity, consensus, detector_evidence
from divcap.inference.types import Candidate

RANKER = Ranker.from_captions([["a dog runs"], ["a cat runs"], ["a man sings"], ["a dog sings"]])


def candidates(**signals):
    return [
        Candidate("", dict(zip(signals, row, strict=True))) for row in zip(*signals.values(), strict=True)
    ]


def test_the_caption_most_like_the_samples_comes_first():
    texts, samples = ["a cat sleeps", "a dog runs fast", "a man sings"], ["a dog runs", "the dog runs fast"]
    signals = consensus(texts, [*samples, "a man sings"], RANKER.word_weights)
    expected = RANKER.expected_cider(candidates(**signals, mean_evidence=[0] * 3, coverage=[0] * 3))
    assert mmr(expected, np.eye(3), 3, 0) == [1, 2, 0]


def test_a_model_of_few_videos_distrusts_agreement_on_what_is_not_there():
    evidence = detector_evidence([[0], [1]], np.array([0.002, 0.95]), np.array([1.4, 1.4]))
    signals = consensus(
        ["a dog runs", "a cat runs"], ["a dog runs"] * 3 + ["a cat runs"], RANKER.word_weights
    )
    assert np.argmax(signals["consensus"]) == 0
    assert RANKER.expected_cider(candidates(**signals, **evidence)).argmax() == 1


def test_coverage_prefers_the_rare_concept_that_is_there():
    probabilities, idf = np.array([0.6, 0.6, 0.01]), np.array([3.0, 4.0, 9.0])
    common, rare, both, absent = detector_evidence([[0], [1], [0, 1], [2]], probabilities, idf)["coverage"]
    assert absent < common < rare < both and both == pytest.approx(np.log(1.01), abs=1e-3)


def test_captions_with_the_same_concepts_are_alike_whatever_their_words():
    texts, named = ["dogs", "dog", "cat", "it"], [[0], [0], [1], []]
    similarity = caption_similarity(texts, named, RANKER.word_weights, np.array([3.0, 3.0]))
    assert similarity[0, 1:].tolist() == pytest.approx([1 / 3, 0, 0])


def test_diversity_passes_over_a_near_copy():
    merit, similarity = np.log([50.0, 48, 40]), np.array([[1, 0.9, 0.1], [0.9, 1, 0.1], [0.1, 0.1, 1]])
    assert mmr(merit, similarity, 2, diversity_weight=0) == [0, 1]
    assert mmr(merit, similarity, 2, diversity_weight=1) == [0, 2]
    assert mmr(merit, similarity, 9, diversity_weight=1) == [0, 1, 2]


def test_fitting_recovers_the_weights_behind_the_scores():
    random, names = np.random.default_rng(0), ["consensus", "mean_evidence", "coverage", "new"]
    truth = Ranker(RANKER.word_weights, {name: random.normal(0, 0.2, 2) for name in names}, 3.5)
    videos = [
        candidates(**{name: random.normal(size=10) + random.normal() for name in names}) for _ in range(1000)
    ]
    fitted = RANKER.fitted(videos, [random.poisson(truth.expected_cider(v)).astype(float) for v in videos])
    stored = Ranker.from_arrays(fitted.to_arrays())
    assert stored.weights == {name: pytest.approx(pair, abs=0.03) for name, pair in truth.weights.items()}
    assert stored.bias == pytest.approx(3.5, abs=0.03)


def test_a_new_signal_changes_no_stored_model_and_a_missing_one_is_named():
    signals = {"consensus": [1.0, 2], "mean_evidence": [0, -1.0], "coverage": [0, 0]}
    before = RANKER.expected_cider(candidates(**signals))
    assert RANKER.expected_cider(candidates(new=[9, -9], **signals)).tolist() == before.tolist()
    with pytest.raises(ModelError, match="'coverage' needs a newer"):
        RANKER.expected_cider(candidates(consensus=[1], mean_evidence=[0]))
