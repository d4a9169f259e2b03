"""Sheets for a blind labeller, and reading the answers back."""

import hashlib
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.truth import store
from divcap.video import FrameSpec, sample_frames

SHEETS = Path("runs/truth")
RULES = """\
For each clip, look at CLIP.png (six frames, in reading order). Then answer with a line for each of its
captions: the code, a space, and one letter.
  F   false. Something it claims cannot be seen (a person, narrator, sound or purpose; a wrong number, colour,
      species or action), or it is not a whole sentence that makes sense. A paragraph is false if any part is.
  T   true. It is a whole sentence that makes sense, and everything it claims can be seen.
  C   true and complete: it also names the main subject and what that does, or how it is if it does nothing,
      so that it could be the clip's only caption.
After T or C, for a code that begins with c, add a one-word tag for each fact that the caption states: one
for the subject with its action, and one for each further fact. Within a clip, give the same fact the same
tag however it is worded, and reuse the clip's known tags. Rewording is no new fact. For example:
  c1a2b3c4d5 C dog-runs grass brown-dog
After T or C, for a code that begins with p, add the tag moves if the paragraph says what moves or changes,
or if nothing in the clip does, and otherwise the tag still.
A shot list's line ("WIDE - Dog runs, park."), a list of tags that begins with ohwx, and a title that
ends with "| Northlight Stock" count as whole sentences. That word and that name claim nothing. INT. claims
indoors and EXT. outdoors, unless the clip is a graphic. A shot's size is false only if it is plainly wrong.
A code that begins with s is one sentence that may have come from a paragraph, and needs the letter alone.
"""


def wanted(split: str) -> dict[str, tuple[str, str]]:
    """The clip and text of all that lacks a label, by a code that says nothing of where it came from."""
    labels = store.labels_of(split)
    kinds: dict[tuple[str, str], str] = {}
    for system, clips in store.outputs(split).items():
        kind = _kind(system)
        for clip, rows in clips.items():
            for text, *_ in rows:
                label = labels[clip].get(text)
                lacks_tags = label and label.is_true and not label.facts and kind != "s"
                if (label is None or lacks_tags) and kinds.get((clip, text), "s") == "s":
                    kinds[clip, text] = kind
    codes = {kind + hashlib.sha256(repr(key).encode()).hexdigest()[:9]: key for key, kind in kinds.items()}
    return dict(sorted(codes.items()))


def _kind(system: str) -> str:
    if system.startswith(store.METHOD) or system == f"{store.CANDIDATES}-{store.LONG}":
        return "s"
    return "p" if system.startswith(store.LONG) else "c"


def write_sheets(split: str) -> None:
    folder = SHEETS / split
    folder.mkdir(parents=True, exist_ok=True)
    codes = wanted(split)
    labels = store.labels_of(split)
    lines = [RULES]
    for clip, path in store.clips_of(split).items():
        if not (picture := folder / f"{clip}.png").exists():
            contact_sheet(path).save(picture, compress_level=1)
        if own := [f"{code} {text}" for code, (owner, text) in codes.items() if owner == clip]:
            tags = {tag for label in labels[clip].values() for tag in label.facts} - {"moves", "still"}
            lines += [f"\n# {clip}", f"known tags: {' '.join(sorted(tags))}", *own]
    (folder / "to-label.txt").write_text("\n".join(lines) + "\n")
    print(f"{len(codes)} captions to label in {folder}")


def contact_sheet(video: Path) -> Image.Image:
    frames = sample_frames(video, FrameSpec(6, 512, 384, keep_shape=True)).pixels
    across = min(2 if frames.shape[2] > frames.shape[1] else 3, len(frames))
    rows = [np.hstack(frames[at : at + across]) for at in range(0, len(frames) - across + 1, across)]
    return Image.fromarray(np.vstack(rows))


def merge(split: str, files: Sequence[Path]) -> None:
    answers = "\n".join(file.read_text() for file in files)
    codes = wanted(split)
    labels = store.read(store.labels_file(split))
    for code, label in re.findall(r"(?m)^([cps][0-9a-f]{9}) ([FTC]\b.*)$", answers):
        if code in codes:
            clip, text = codes[code]
            labels.setdefault(clip, {})[text] = label.strip()
    store.write(store.labels_file(split), labels)
    print(f"{len(wanted(split))} captions still lack a label")
