import json
from dataclasses import replace

import numpy as np
import pytest
from clips import write_video
from footage import textured
from tiny import SETTINGS

from divcap.errors import InputError
from divcap.progress import SILENT
from divcap.training.dataset import Sources, load_dataset
from divcap.training.recipe import load_recipe


def test_each_span_is_trained_on_with_its_own_frames(tmp_path, tiny_encoder, monkeypatch, divcap):
    """The videos have the same two shots, and every other one has them in the other order."""
    monkeypatch.setenv("DIVCAP_CACHE", str(tmp_path / "cache"))
    (tmp_path / "videos").mkdir()
    shots, timed = {"one shot": textured(1, 10), "another shot": textured(2, 10)}, {}
    for number in range(4):
        order = sorted(shots, reverse=number % 2)
        write_video(tmp_path / f"videos/v{number}.mp4", [f for name in order for f in shots[name]], fps=10)
        timed[f"v{number}"] = {"timestamps": [[0, 1], [1, 2]], "sentences": order}
    (tmp_path / "timed.json").write_text(json.dumps(timed))
    recipe = load_recipe("default", SETTINGS | {"encoder": str(tiny_encoder)})
    sources = Sources(tmp_path / "timed.json", videos=tmp_path / "videos")
    data = load_dataset(sources, recipe, "cpu", SILENT)

    parts = data.train + data.validation
    assert len(parts) == 8 and len({part.id.partition("#")[0] for part in data.validation}) == 1
    means = np.stack([part.features.frames.float().mean(0) for part in parts])
    nearest = np.linalg.norm(means - means[0], axis=1).argsort()[:4]
    assert {parts[number].captions for number in nearest} == {parts[0].captions}

    divcap("extract", "videos", "-o", "store", "--encoder", tiny_encoder)
    with pytest.raises(InputError, match="stored features describe whole videos; give --videos"):
        load_dataset(replace(sources, videos=None, features=tmp_path / "store"), recipe, "cpu", SILENT)
