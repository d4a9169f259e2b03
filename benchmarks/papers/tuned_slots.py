"""SCG-SP's Table 8 on the stills: slots on a pretrained VLM, against the same adapter with group beams.

    python -m benchmarks.papers.tuned_slots FOLDER [--split test] [--train-videos N] [--videos N]

Both start from the same adapter, and learn from the same videos for the same steps, about eight of people's
captions at a time. In one the captions are matched to slots, whose phrases are the concept queries. In the
other each stands alone, and group beam search makes the set. Both write 20 captions of each video.

All 3,151 training and 1,000 test videos take many hours on a CPU, and 20 GB of cache. Everything is kept in
FOLDER as it is made, so the same command carries on.
"""

import argparse
import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from random import Random

from benchmarks.common import data_folder
from divcap import Captioner, evaluate
from divcap.cli.console import ConsoleProgress
from divcap.data import Record, read_annotations
from divcap.data.caption_sets import Reference, ReferenceSet
from divcap.experiments.bench import digest, kept
from divcap.inference.vlm.group_beams import continue_by_groups
from divcap.methods.vlm_slots.folder import load_adapter
from divcap.methods.vlm_slots.grammar import ACTION, Slot
from divcap.pretrained.kernels import Backend
from divcap.pretrained.vlm.loading import vlm_files
from divcap.pretrained.vlm.smolvlm import SmolVlm
from divcap.storage.files import write_atomically
from divcap.training.adapter.recipe import FOR_A_STYLE
from divcap.training.api import train
from divcap.training.recipe import parse_overrides
from divcap.video import find_videos, sample_frames

SET_SIZE = 20
CAPTIONS_PER_STEP = 8
GROUP_PENALTY = 0.5
VALIDATION_VIDEOS = 2

Writer = Callable[[Path], list[str]]


def spread(records: list[Record], count: int | None) -> list[Record]:
    count = min(count or len(records), len(records))
    return [records[place * len(records) // count] for place in range(count)]


def as_own_captions(records: list[Record]) -> str:
    return "\n".join(json.dumps({"id": r.id, "split": r.split, "captions": r.captions}) for r in records)


def as_single_captions(records: list[Record], paths: dict[str, Path]) -> str:
    """Caption sets in which every caption is the action slot's, so that no slot tells them apart."""
    lines = []
    for record in records:
        texts = Random(record.id).sample(record.captions, CAPTIONS_PER_STEP)
        captions = tuple(Reference(role="action", text=text) for text in texts)
        found = ReferenceSet(video=paths[record.id].name, captions=captions, complete=False)
        lines.append(found.model_dump_json())
    return "\n".join(lines)


def by_slots(model: Path) -> Writer:
    captioner = Captioner.load(model, min_score=0)
    return lambda path: [caption.text for caption in captioner.caption(path, SET_SIZE).captions]


def by_group_beams(model: Path) -> Writer:
    stored = load_adapter(model)
    vlm = SmolVlm(vlm_files(stored.config.vlm, ConsoleProgress()), Backend.choose())
    slots = stored.on(vlm)

    def write(path: Path) -> list[str]:
        prefix = slots.prefix(sample_frames(path, slots.frame_spec).pixels)
        search = (SET_SIZE, GROUP_PENALTY, stored.config.max_tokens)
        return continue_by_groups(vlm, prefix, slots.opening(Slot(ACTION)), *search, slots.adapter.lora)

    return write


def captions_of(model: Path, write: Writer, paths: dict[str, Path]) -> dict[str, list[str]]:
    def written(path: Path) -> dict[str, list[str]]:
        return {"captions": write(path)}

    folder = model.parent / f"captions-{digest(load_adapter(model).identity)}"
    folder.mkdir(exist_ok=True)
    return {
        video: kept(folder / f"{video}.json", partial(written, path))["captions"] or [""]
        for video, path in ConsoleProgress().track(paths.items(), "captioning")
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", default="default")
    parser.add_argument("--split", choices=["val", "test"], default="test")
    parser.add_argument("--train-videos", type=int)
    parser.add_argument("--videos", type=int, help="score only this many, spread evenly")
    parser.add_argument("--set", action="append", default=[])
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    stills = data_folder() / "msrvtt-stills"
    paths = {path.stem: path for path in find_videos([str(stills / "videos")])}
    taught = spread(read_annotations(stills / "captions.jsonl", "train"), options.train_videos)
    held_out = spread(read_annotations(stills / "captions.jsonl", "val"), VALIDATION_VIDEOS)
    scored = spread(read_annotations(stills / "captions.jsonl", options.split), options.videos)
    settings = FOR_A_STYLE | {"validation_share": 0.0, "terms": "MSR-VTT: research use only."}
    settings |= parse_overrides(options.set)
    rows = {
        "slots": (as_own_captions(taught + held_out), by_slots),
        "group-beams": (as_single_captions(taught, paths), by_group_beams),
    }
    print(f"{len(taught)} training videos, {len(scored)} {options.split} videos\n")
    print("||Top-1 CIDEr|Oracle CIDEr|Mean CIDEr|Self-CIDEr|Captions|\n|---|---|---|---|---|---|")
    for name, (text, load) in rows.items():
        model = options.folder / name
        write_atomically(captions := options.folder / f"{name}.jsonl", text)
        progress = ConsoleProgress()
        train(
            captions,
            model,
            videos=stills / "videos",
            start=options.model,
            settings=settings,
            progress=progress,
        )
        sets = captions_of(model, load(model), {record.id: paths[record.id] for record in scored})
        scores = evaluate(sets, {record.id: record.captions for record in scored}, meteor=False).scores
        cells = [scores[group]["cider"] for group in ("top1", "oracle", "mean")]
        cells += [scores["diversity"]["self_cider"], sum(map(len, sets.values())) / len(sets)]
        print(f"|{name}|{'|'.join(f'{cell:.1f}' for cell in cells)}|", flush=True)


if __name__ == "__main__":
    main()
