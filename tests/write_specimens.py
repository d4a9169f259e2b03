"""`python tests/write_specimens.py FOLDER` writes one of everything that users store, in today's formats."""

import json
import os
import shutil
import sys
import tempfile
from contextlib import chdir, suppress
from pathlib import Path
from unittest import mock

import numpy as np
from detectors import write_detector
from networks import write_language_model
from tiny import write_data, write_encoder
from typer.testing import CliRunner

from divcap.cli import app
from divcap.training import loop

RECIPES = ["default", "scg-sp-lstm", "scg-sp-prefix", "div-bs", "dml", "org-trl-graph-only"]
RECIPES += ["seq-cvae", "cos-cvae", "str"]
SIZES = {"slots": 3, "width": 8, "word_width": 8, "heads": 2, "detector_width": 8, "codebook": 4}
SIZES |= {"latent_width": 4}
SETTINGS = SIZES | {"epochs": 1, "min_steps": 100, "learning_rate": 0.02, "language_model": "gpt2"}


def divcap(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def train(recipe, output, *more):
    settings = SETTINGS | ({} if recipe == "default" else {"word_vectors": "gpt2"})
    options = [f"--set={key}={value}" for key, value in settings.items()] + list(more)
    return divcap(
        "train", recipe, "--captions=captions.json", "--features=stores/objects", "-o", output, *options
    )


def write_checkpoint():
    take_step = loop.take_step

    def stop_near_the_end(trainer, step):
        if step == 95:
            raise KeyboardInterrupt
        return take_step(trainer, step)

    with (
        mock.patch.object(loop, "take_step", stop_near_the_end),
        mock.patch.object(loop, "_SECONDS_BETWEEN_CHECKPOINTS", 0),
        suppress(KeyboardInterrupt),
    ):
        train("scg-sp-lstm", "unfinished")


def write_all(root):
    write_data(root, 6)
    write_language_model(root / "gpt2")
    encoder = ["--encoder", write_encoder(root / "encoder"), "--precision", "float32"]
    divcap("extract", "videos", *encoder, "-o", "stores/appearance")
    divcap(
        "extract", "videos", *encoder, "--objects", write_detector(root / "detector"), "-o", "stores/objects"
    )
    np.savez("elsewhere.npz", one=np.arange(12.0).reshape(3, 4), two=np.ones((2, 4)))
    divcap("import", "elsewhere.npz", "-o", "stores/imported")
    for recipe in RECIPES:
        train(recipe, f"models/{recipe}")
        divcap(
            "caption",
            "--features=stores/objects",
            f"--model=models/{recipe}",
            "-o",
            f"results/{recipe}.jsonl",
        )
    write_checkpoint()
    Path("videos/empty.mp4").touch()
    divcap(
        "caption",
        "videos/clip0.mp4",
        "videos/empty.mp4",
        "--scenes",
        "--model=models/default",
        "-o",
        "scenes.jsonl",
    )
    # The language model travels with the specimens.
    settings = json.loads((path := Path("models/scg-sp-prefix/model.json")).read_text())
    settings["network"]["language_model"] = "gpt2"
    path.write_text(json.dumps(settings, indent=1))


if __name__ == "__main__":
    target = Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        os.environ["DIVCAP_CACHE"] = f"{folder}/cache"
        Path("results").mkdir()
        write_all(Path(folder))
        unneeded = shutil.ignore_patterns("cache", "encoder", "detector", "*.mp4", "*.npz", "log.csv", ".*")
        shutil.copytree(folder, target, ignore=unneeded)
