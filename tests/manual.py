"""The examples of a page of the manual, and the files that a reader is taken to have."""

import json
import re
import shlex
import shutil
import textwrap
from dataclasses import dataclass
from functools import cache
from io import BytesIO
from pathlib import Path

import numpy as np
from clips import write_video
from footage import textured
from PIL import Image

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]

FOLDERS_OF_VIDEOS = {"footage", "clips", "videos", "v", "talks", "archive", "damaged"}
VIDEOS = ("beach", "black_swan", "002", "pond", "street", "park")
SPLITS = ("train", "train", "val", "val", "test", "test")


@dataclass(frozen=True)
class Command:
    """A shell command's `words`, without any variables set before it, and the output that the page shows."""

    words: list[str]
    shown: str


def blocks(page):
    """Each fenced block's language and text."""
    found = re.findall(r"^( *)```(\w*)\n(.*?)^\1```", page.read_text(encoding="utf-8"), re.M | re.S)
    return [(language, textwrap.dedent(text)) for _, language, text in found]


def commands(text):
    """In a block with `$` prompts, the other lines are output. In one without, every line is a command."""
    text = text.replace("\\\n", " ")
    if text.startswith("$ "):
        parts = [part.partition("\n") for part in re.split(r"^\$ ", text, flags=re.M)[1:]]
    else:
        parts = [(line, "", "") for line in text.splitlines()]
    for line, _, shown in parts:
        if words := shlex.split(re.sub(r"^(\w+=\S* )+", "", line), comments=True):
            yield Command(words, shown)


@cache
def _video(seed):
    """Long enough for a clip of a training set."""
    return write_video(BytesIO(), textured(seed, 24), container="mp4").getvalue()


def _write_table(path, header, rows):
    path.write_text("\n".join([header, *rows]) + "\n", encoding="utf-8")


def provide(name):
    """Make a small file or folder of this name, if it is one that examples take as an input."""
    path = Path(name)
    if name in FOLDERS_OF_VIDEOS:
        path.mkdir()
        for seed, stem in enumerate(VIDEOS):
            (path / f"{stem}.mp4").write_bytes(_video(seed))
        if name == "damaged":
            (path / "empty.mp4").touch()
    elif "*" in name and not path.parent.exists():
        provide(str(path.parent))
    elif path.suffix in (".mp4", ".mkv", ".mov") and "*" not in name:
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(_video(len(VIDEOS)))
    elif path.suffix == ".jpg":
        Image.fromarray(textured(0, 24)[12]).save(path, quality=95)
    elif path.suffix == ".npz":
        np.savez(path, **{stem: np.eye(4, 8, number) for number, stem in enumerate(VIDEOS)})
    elif name == "captions.csv":
        rows = [
            f"{stem},{split},a {animal} runs in the park"
            for stem, split in zip(VIDEOS, SPLITS, strict=True)
            for animal in ("dog", "cat")
        ]
        _write_table(path, "id,split,caption", rows)
    elif name == "sheet.csv":
        _write_table(path, "Source,Notes", [f"{stem},a dog runs" for stem in VIDEOS])
    elif name == "labels.csv":
        rows = [f"beach,a dog runs {metres} metres,yes" for metres in range(10)]
        rows += [f"beach,a unicorn runs {metres} metres,no" for metres in range(10)]
        _write_table(path, "video,caption,true", rows)
    elif name == "sets.jsonl":
        captions = [{"role": "action", "text": "A dog runs."}]
        lines = [json.dumps({"video": f"{stem}.mp4", "captions": captions}) for stem in VIDEOS]
        path.write_text("\n".join(lines), encoding="utf-8")
    elif name == "vlm":
        shutil.copytree(ROOT / "tests/specimens/2/adapters/vlm", path)
