"""Pictures of two scenes, with caption sets for an adapter and captions in a style to tune it to."""

import csv
import json

from PIL import Image

SCENES = {"red": ("A dog runs", "park", "kitchen"), "blue": ("A cat sleeps", "kitchen", "park")}
IN_STYLE = {
    "red": ("Zoë runs!", "Zoë runs, park!"),
    "blue": ("Tom sleeps!", "Tom sleeps, kitchen!"),
}
SMALL = {"frame_width": 32, "frame_height": 32, "max_tokens": 10}
QUICK_TUNING = {"min_steps": 100, "batch_size": 2, "learning_rate": 0.02, "teacher_weight": 0.0}


def write_picture(path, colour, level=1):
    shading = Image.linear_gradient("L").resize((32, 32))
    Image.composite(Image.new("RGB", (32, 32), colour), shading.convert("RGB"), shading).save(
        path, compress_level=level
    )


def write_sets(folder):
    """A red picture of a dog in a park, and a blue one of a cat in a kitchen."""
    lines = []
    for colour, (action, place, elsewhere) in SCENES.items():
        write_picture(folder / f"{colour}.png", colour)
        captions = [
            {"role": "action", "text": f"{action}."},
            {"role": "place", "phrase": place, "twin": elsewhere, "text": f"{action} in the {place}."},
        ]
        lines.append(json.dumps({"video": f"{colour}.png", "captions": captions}))
    (folder / "sets.jsonl").write_text("\n".join(lines))


def write_own_captions(folder):
    """The same pictures and a copy of each to validate on, with captions that have no roles."""
    rows = [("video", "caption", "split")]
    for colour, texts in IN_STYLE.items():
        write_picture(folder / f"{colour}-again.png", colour, level=9)
        rows += [(f"{colour}.png", text, "train") for text in texts]
        rows += [(f"{colour}-again.png", text, "val") for text in texts]
    with (folder / "own.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows(rows)
