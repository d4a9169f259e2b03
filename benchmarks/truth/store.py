"""The benchmark's clips, each system's captions of them, and the labels."""

import csv
import json
from dataclasses import dataclass
from pathlib import Path

from benchmarks.common import data_folder, sources_folder

FOLDER = Path(__file__).parent
# Systems whose names begin so are the papers' methods, which have a table of their own.
METHOD = "method-"
# These write paragraphs.
LONG = "long"
# These are a model's unfiltered candidates, and no set that anyone is shown.
CANDIDATES = "candidates"


@dataclass(frozen=True)
class Label:
    """`mark` is F (false), T (true) or C (true and complete). `facts` has a tag for each fact."""

    mark: str
    facts: frozenset[str] = frozenset()

    @classmethod
    def parse(cls, text: str) -> "Label":
        mark, *facts = text.split()
        return cls(mark, frozenset(facts))

    @property
    def is_true(self) -> bool:
        return self.mark != "F"


def clips_of(split: str, source: str | None = None) -> dict[str, Path]:
    with (FOLDER / "clips.tsv").open(encoding="utf-8") as table:
        rows = [row for row in csv.DictReader(table, delimiter="\t") if row["split"] == split]
    return {row["name"]: _path(row) for row in rows if source in (None, row["source"])}


def _path(row: dict[str, str]) -> Path:
    return (data_folder() if row["source"] in ("everyday", "msvd") else sources_folder()) / row["path"]


def system_file(split: str, system: str) -> Path:
    return FOLDER / split / "systems" / f"{system}.json"


def outputs(split: str) -> dict[str, dict[str, list]]:
    """By system and clip, rows that begin with a caption's text and its score."""
    return {path.stem: read(path) for path in sorted((FOLDER / split / "systems").glob("*.json"))}


def labels_file(split: str) -> Path:
    return FOLDER / split / "labels.json"


def labels_of(split: str) -> dict[str, dict[str, Label]]:
    """By clip and text."""
    stored = read(labels_file(split))
    return {
        clip: {text: Label.parse(label) for text, label in stored.get(clip, {}).items()}
        for clip in clips_of(split)
    }


def read(path: Path) -> dict:
    return json.loads(path.read_bytes()) if path.exists() else {}


def write(path: Path, by_clip: dict) -> None:
    """A line for each clip."""
    rows = (f"{json.dumps(clip)}: {json.dumps(by_clip[clip])}" for clip in sorted(by_clip))
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("{\n" + ",\n".join(rows) + "\n}\n")
