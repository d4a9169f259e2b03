"""One table of every method: CIDEr on the stills' test split, the papers' figures, and truth.

    python -m benchmarks.papers.methods CAPTIONS STORE FOLDER [METHOD...]

It trains and scores whatever FOLDER lacks. Truth is on the everyday test clips, and is left blank while any
of a method's captions has no label: `python -m benchmarks.truth sheets` lists those.
"""

import json
import re
import sys
from pathlib import Path

import numpy as np

from benchmarks.truth.store import METHOD, clips_of, labels_of, system_file, write
from divcap.cli.console import ConsoleProgress
from divcap.experiments.bench import Bench
from divcap.experiments.plan import read_plan
from divcap.experiments.runner import trials_of
from divcap.experiments.scoring import Trial
from divcap.storage.files import write_atomically
from divcap.training.dataset import Sources

PLAN = Path(__file__).parents[2] / "experiments/stills/methods.toml"
# Oracle CIDEr and self-CIDEr on MSR-VTT, from the SCG-SP paper's Tables 1, 2 and 4. BLIP's are from Table 8.
PAPERS = {
    "SCG-SP-LSTM": "67.0, 62.6",
    "SCG-SP-Prefix": "67.7, 67.9",
    "Div-BS": "60.5, 80.9",
    "DML": "56.8, 63.0",
    "Seq-CVAE": "64.5",
    "COS-CVAE": "63.6",
    "STR": "67.2",
    "ORG-TRL": "top-1 50.9",
    "SmolVLM2, group beams": "BLIP, MSVD: 141.3, 75.5",
}
HEADER = ["", "top-1", "oracle", "mean", "consensus", "self", "Paper: oracle, self", "True: first, five"]


def truth(trial: Trial, folder: Path) -> str:
    """The percentages of true first captions, and of the first five that differ."""
    clips = clips_of("test", "everyday")
    write_atomically(listing := folder / "everyday.json", json.dumps(dict.fromkeys(clips, "unknown")))
    videos = trial.load(Sources(listing, next(iter(clips.values())).parent), None)
    sets = {clip: list(dict.fromkeys(texts))[:5] for clip, texts in trial.captions(videos).items()}
    name = re.sub(r"\W+", "-", trial.variant.name.lower())
    write(system_file("test", METHOD + name), {c: [(text, 1) for text in sets[c]] for c in sets})
    labels = labels_of("test")
    if any(text not in labels[clip] for clip in sets for text in sets[clip]):
        return ""
    true = [[labels[clip][text].is_true for text in sets[clip]] for clip in sets]
    shares = [np.mean([row[0] for row in true]), np.mean([mark for row in true for mark in row])]
    return ", ".join(f"{100 * share:.0f}" for share in shares[: max(map(len, true))])


def main(captions: Path, store: Path, folder: Path, names: list[str]) -> None:
    bench = Bench(Sources(captions, features=store), folder, "test", None, False, "auto", ConsoleProgress())
    rows = [HEADER, ["---"] * len(HEADER)]
    for variant in read_plan(PLAN, {}).variants:
        if names and variant.name not in names:
            continue
        (trial,) = trials_of(variant, [], bench)
        scores = trial.outcome()["scores"]
        ciders = {group: scores.get(group, {}).get("cider") for group in HEADER[1:5]} | {
            "top-1": scores["top1"]["cider"]
        }
        cells = [
            "" if value is None else f"{value:.1f}"
            for value in [*ciders.values(), scores.get("diversity", {}).get("self_cider")]
        ]
        if cells[1]:
            cells[1] += " [{:.1f}, {:.1f}]".format(*scores["intervals"]["oracle"]["cider"])
        rows.append([variant.name, *cells, PAPERS.get(variant.name, ""), truth(trial, folder)])
    print("\n".join(f"|{'|'.join(row)}|" for row in rows))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:4]), sys.argv[4:])
