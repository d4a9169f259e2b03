"""`python tests/write_specimens.py FOLDER` writes one of everything that users store, in today's formats."""

import json
import os
import shutil
import sys
import tempfile
from contextlib import chdir, suppress
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
from adapters import QUICK_TUNING, SMALL, write_own_captions, write_sets
from detectors import write_detector
from networks import write_language_model
from safetensors.torch import load_file, save_file
from tiny import write_data, write_encoder
from typer.testing import CliRunner
from vlms import write_vlm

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


def write_checkpoint(run, last_step):
    take_step = loop.take_step

    def stop_near_the_end(trainer, step):
        if step == last_step:
            raise KeyboardInterrupt
        return take_step(trainer, step)

    with (
        mock.patch.object(loop, "take_step", stop_near_the_end),
        mock.patch.object(loop, "_SECONDS_BETWEEN_CHECKPOINTS", 0),
        suppress(KeyboardInterrupt),
    ):
        run()


def tune(output, *more):
    """In the folder `adapters`."""
    options = [f"--set={key}={value}" for key, value in QUICK_TUNING.items()]
    return divcap("train", "--from=plain", "--videos=.", "--captions=own.csv", "-o", output, *options, *more)


def write_adapters(folder):
    """An adapter, the same tuned to a style, and that run unfinished, with their VLM and pictures."""
    folder.mkdir()
    with chdir(folder):
        write_sets(Path())
        write_own_captions(Path())
        weights = write_vlm(Path("vlm")) / "model.safetensors"
        save_file({name: value.half() for name, value in load_file(weights).items()}, weights)
        settings = SMALL | {"vlm": "vlm", "rank": 8, "min_steps": 300, "learning_rate": 0.02}
        settings |= {"validation_share": 0.0, "sentence_share": 1.0, "restyled_share": 0.0}
        options = [f"--set={key}={value}" for key, value in settings.items()]
        # The VLM travels with the specimens, so it keeps its relative name.
        with mock.patch("divcap.training.adapter.sets.lasting_name", str):
            divcap("train", "scg-sp-vlm", "--videos=.", "--captions=sets.jsonl", "-o", "plain", *options)
        tune("reworded")
        write_checkpoint(partial(tune, "half-reworded"), 95)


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
    write_checkpoint(partial(train, "scg-sp-lstm", "unfinished"), 95)
    write_adapters(root / "adapters")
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
