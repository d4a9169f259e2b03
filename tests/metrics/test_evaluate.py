import json
import math

import numpy as np
import pytest

from divcap import Caption, CaptionSet, evaluate
from divcap.data import Record
from divcap.errors import DivcapError, UsageError
from divcap.metrics import CiderScorer, nearest_captions

DOG, CAT, BUS = "one dog runs home", "two cats sleep here", "the bus turns left"
REFERENCES = {"video1": [DOG], "video2": [CAT], "video3": [BUS]}


def score(predictions, references=REFERENCES, **options):
    return evaluate(predictions, references, meteor=False, **options)


def test_aggregates_of_a_right_and_a_wrong_caption():
    result = score({"video1": [DOG, BUS], "video2": [BUS, CAT], "video3": [CAT, BUS]})
    assert [result[group]["cider"] for group in ("top1", "oracle", "mean")] == pytest.approx(
        [1000 / 3, 1000, 500]
    )
    assert result.per_video()["video2"]["top1"]["rouge_l"] == 0
    assert not result.warnings


def test_one_caption_a_video_has_top1_only_and_no_look_alike_for_meteor():
    result = json.loads(json.dumps(score(REFERENCES).to_dict(), allow_nan=False))
    assert list(result) == ["format", "top1", "coverage", "warnings", "signature"]
    assert result["top1"]["meteor"] is None
    assert result["top1"]["bleu4"] == pytest.approx(100)


@pytest.mark.parametrize(
    ("captions", "expected"),
    [
        ([DOG, CAT, BUS], [100, 100, 0, 100]),
        ([DOG] * 4, [25, 25, 100, 0]),
        # The eigenvalues are 2, 1 and 0.
        ([DOG, DOG, CAT], [200 / 3, 200 / 3, 200 / 3, 100 * math.log(1 + 0.5**0.5) / math.log(3)]),
        (["", ""], [None, None, 0, None]),
    ],
)
def test_diversity(captions, expected):
    result = score({"video1": captions, "video2": [CAT]})
    assert list(result["diversity"].values()) == pytest.approx(expected, abs=1e-4)


def test_every_video_that_is_not_scored_is_accounted_for():
    predictions = [
        CaptionSet("video1", "/x/video1.mp4", "s", (Caption(DOG, 1), Caption("...", 0))),
        CaptionSet("video2", "/x/video2.mp4", "s", error="no video stream"),
        CaptionSet("video4", "/x/video4.mp4", "s"),
        CaptionSet("other", "/x/other.mp4", "s", (Caption(DOG, 1),)),
    ]
    result = score(predictions, REFERENCES | {"video4": [CAT, " "]})
    assert result.coverage == {
        "videos": 2, "captions": 3, "fewest_captions": 1, "most_captions": 2, "empty_captions": 2,
        "empty_references": 1, "missing": ["video3"], "unknown": ["other"], "failed": ["video2"],
    }  # fmt: skip
    for phrase in ("1 (video3)", "1 (other)", "1 (video2)", "1 (video4)", "2 (video1, video4)", "1 to 2"):
        assert any(phrase in warning for warning in result.warnings)
    assert (result["top1"]["rouge_l"], result["mean"]["rouge_l"]) == pytest.approx((50, 100 / 3))


@pytest.mark.parametrize(
    ("predictions", "warning"),
    [
        (
            {"video1": f"<start> {DOG} <end>", "video2": CAT},
            "such as <eos>, which counts as a word: 1 (video1)",
        ),
        ({"video1": DOG.split(), "video2": CAT.split()}, "lists of single words"),
        ([CaptionSet("video1", "/video1.mp4", "s", (Caption(DOG, 1),), scene=n) for n in (0, 1)], "scenes"),
    ],
)
def test_captions_that_are_not_what_a_scorer_expects_are_pointed_out(predictions, warning):
    assert any(warning in message for message in score(predictions).warnings)


def test_one_file_may_hold_both_sides(tmp_path):
    path = tmp_path / "both.csv"
    path.write_text(f"id,prediction,reference\na,{DOG},{DOG}\nb,{BUS},{CAT}\n")
    assert score(path, path)["top1"]["rouge_l"] == pytest.approx(50)


def test_one_video_has_cider_only_with_stored_weights():
    alone = score({1: DOG}, {"video1": [DOG]})
    assert alone["top1"]["cider"] is None
    assert "--word-weights" in alone.warnings[0]
    assert score({1: DOG}, {"video1": [DOG]}, word_weights=REFERENCES)["top1"]["cider"] == pytest.approx(1000)
    assert CiderScorer({"v": [DOG]}, REFERENCES).score("v", [DOG, CAT]) == pytest.approx([1000, 0])
    assert CiderScorer(REFERENCES).score("video1", []).shape == (0,)


def test_the_signature_follows_what_changes_a_score():
    signature = score(REFERENCES).signature
    assert score(REFERENCES, dict(reversed(REFERENCES.items()))).signature == signature
    assert score(REFERENCES, REFERENCES | {"video1": [CAT]}).signature != signature
    assert score(REFERENCES, word_weights={"a": [DOG], "b": [CAT]}).signature != signature
    assert score(REFERENCES | {"video1": [DOG, CAT]}).signature != signature


@pytest.mark.parametrize(
    ("predictions", "options", "message"),
    [
        ({"clip": DOG}, {}, r"no video of the predictions \(clip\) is among the references \(video1"),
        ({}, {}, "no video of the predictions"),
        ({"video1": [3]}, {}, "video video1: a caption must be text"),
        ([DOG], {}, "give captions as a path"),
        (CaptionSet("video1", None, "s"), {}, "give captions as a path"),
        ({"video1": [DOG] * 2001}, {}, "the limit for one video is 2,000"),
        (REFERENCES, {"split": "test"}, "leave the split out"),
        (REFERENCES, {"baseline": {"video1": DOG}}, "at least two videos"),
        (REFERENCES, {"consensus": {"video1": [CAT]}}, r"no captions for 2 of the videos \(video2"),
        (REFERENCES, {"consensus": REFERENCES}, "the references themselves"),
        (
            REFERENCES,
            {"consensus": REFERENCES, "features": dict.fromkeys(REFERENCES, (1,))},
            "among the training",
        ),
        (REFERENCES, {"consensus": {"t": [DOG]}, "features": {"t": [1]}}, "no features for 3"),
    ],
)
def test_refusals(predictions, options, message):
    with pytest.raises(DivcapError, match=message):
        score(predictions, **options)


def half_right(right):
    """Of 400 videos, those whose number passes `right` have ROUGE-L 100 and the rest 0."""
    return {f"v{n}": DOG if right(n) else CAT for n in range(400)}


def test_intervals_have_the_width_that_theory_gives():
    result = score(half_right(lambda n: n % 2), half_right(lambda n: True))
    # 50 ± 1.96 · 50 / √400
    assert result.intervals()["top1"]["rouge_l"] == pytest.approx((45.1, 54.9), abs=0.7)
    with pytest.raises(UsageError, match="no baseline"):
        result.difference()


@pytest.mark.parametrize(
    ("baseline", "value", "significant"),
    [(lambda n: n < 188, 3, True), (lambda n: n >= 212, 3, False), (lambda n: n < 200, 0, False)],
)
def test_a_small_gain_is_significant_only_if_it_is_consistent(baseline, value, significant):
    result = score(half_right(lambda n: n < 200), half_right(lambda n: True), baseline=half_right(baseline))
    difference = result.difference()["top1"]["rouge_l"]
    assert difference["value"] == pytest.approx(value)
    assert (difference["p"] < 0.05) == (difference["interval"][0] > 0) == significant


def test_a_comparison_scores_the_shared_videos():
    result = score(REFERENCES, baseline={"video1": [DOG, CAT], "video2": [BUS, CAT]})
    assert result.ids == result.baseline.ids == ("video1", "video2")
    assert result.difference()["top1"]["cider"]["value"] == pytest.approx(500)


def test_consensus_scores_the_five_captions_closest_to_the_pool():
    predictions = {"video1": [BUS] * 3 + [DOG] * 4, "video2": [CAT, BUS]}
    result = score(
        predictions, consensus={"video1": ["some dog runs", "people talk"], "video2": ["people talk"]}
    )
    assert [video["consensus"]["rouge_l"] for video in result.per_video().values()] == pytest.approx([80, 50])


def test_consensus_by_features_takes_sixty_training_videos_and_no_others():
    near = [Record(f"near{n}", ("some dog runs",), "train") for n in range(60)]
    pool = [*near, Record("far", (BUS,) * 500, "train"), Record("video1", (BUS,) * 500, "test")]
    features = {record.id: [1, 0.1] for record in near} | {"far": [0, 1], "/x/video1.mp4": [1, 0]}
    result = score({"video1": [BUS] * 5 + [DOG] * 5}, consensus=pool, features=features)
    assert result["consensus"]["rouge_l"] == pytest.approx(100)


def test_nearest_captions_go_by_cosine():
    training = {"long": np.array([9.0, 9]), "aligned": np.array([0.1, 0]), "opposite": np.array([-1.0, 0])}
    captions = {"long": ["b"], "aligned": ["a1", "a2"], "opposite": ["c"]}
    assert nearest_captions({"v": np.array([2.0, 0])}, training, captions, 2) == {"v": ["a1", "a2", "b"]}


def test_meaning_is_the_cosine_to_the_mean_reference():
    class Axes:
        name = "axes"

        def embed(self, sentences):
            return np.eye(4)[[[DOG, CAT, BUS, ""].index(text) for text in sentences]]

    result = score({"a": [BUS, DOG], "b": [CAT, ""]}, {"a": [DOG, CAT], "b": [CAT]}, embedder=Axes())
    assert (result["top1"]["meaning"], result["oracle"]["meaning"]) == pytest.approx((50, 50 + 50 / 2**0.5))
    assert "meaning:axes" in result.signature
