import json
import os

import pytest

from divcap.data import read_annotations
from divcap.metrics import evaluate

# METEOR takes a minute on these files, so it is checked on request.
WITH_METEOR = bool(os.environ.get("DIVCAP_TEST_FULL"))


@pytest.mark.parametrize("name", ["swinbert-msvd-test.json", "nacf-msrvtt-test-5.jsonl"])
def test_published_predictions_score_as_with_the_reference(real_data, name):
    expected = json.loads((real_data / "predictions" / "expected.json").read_text())[name]
    references = real_data / expected.pop("references")
    result = evaluate(real_data / "predictions" / name, references, meteor=WITH_METEOR)
    assert not result.warnings
    for group, scores in expected.items():
        if not WITH_METEOR:
            scores.pop("meteor", None)
        assert {metric: result[group][metric] for metric in scores} == pytest.approx(scores, abs=0.01)


@pytest.mark.parametrize(
    ("corpus", "split", "published"),
    [("msvd", "train", [21.8, 45.9, 46.4, 70.2]), ("msrvtt", "test", [37.5, 69.0, 25.3, 84.0])],
)
def test_human_captions_are_as_diverse_as_in_table_10_of_the_paper(real_data, corpus, split, published):
    records = read_annotations(real_data / "corpora" / f"{corpus}.jsonl", split)
    result = evaluate(records, records, meteor=False)
    assert list(result["diversity"].values()) == pytest.approx(published, abs=1.5)
