"""Has an adapter write about clips, so that a labeller can say which of its captions are false or vague.

    python adapter/judge.py write MODEL SOURCES CLIPS WORK
    python adapter/judge.py merge WORK STAGE

CLIPS is JSON Lines with a `video` in SOURCES, and for a part of one its `start` and `end`. `write` leaves
sheets of frames in WORK, each with a text file of numbered captions. The labeller follows `judging-guide.md`,
and leaves answers in WORK/answers. `merge` turns those into training files in the folder STAGE.
"""

import argparse
import json
import re
from itertools import groupby
from pathlib import Path
from random import Random

from PIL import Image, ImageDraw

from divcap.cli.console import ConsoleProgress
from divcap.data.caption_sets import DETAIL_ROLES, ReferenceSet
from divcap.methods.vlm_slots import decoding
from divcap.methods.vlm_slots.folder import load_adapter
from divcap.methods.vlm_slots.grammar import ACTION, CHANGE, Line, Slot, follow_on_slot
from divcap.methods.vlm_slots.model import VlmSlots
from divcap.pretrained.kernels import Backend
from divcap.pretrained.vlm.smolvlm import SmolVlm
from divcap.storage.models.hub import model_files
from divcap.text.clauses import content_lemmas
from divcap.training.adapter.prefixes import Prefixes, Span
from divcap.video import FrameSpec, sample_frames

AT_ONCE = 12
ACTION_BEAMS = 8
# Each caption costs a question in training, so only some of each kind are judged.
ACTIONS = 6
ROLES = 5
FOLLOW_ONS = 1
LINES_IN_A_FILE = 700
# A sheet has this many cells across and down, each of this size. A video takes a row, and a picture a cell.
GRID = (3, 4)
CELL = (380, 250)
ANSWER = re.compile(r"(?m)^(g\d+)-(\d+):(.*)/(.*)$")


def write_captions(model: VlmSlots, prefixes: list, are_videos: bool, dice: Random) -> list[list[dict]]:
    """For each clip its actions, captions for some roles, and sentences that a paragraph would have."""
    actions = decoding.write(model, prefixes, [[Slot(ACTION, beams=ACTION_BEAMS)]] * len(prefixes))
    captions = [[{"role": ACTION, "text": text} for text in varied(beams)] for (beams,) in actions]

    def add(slots: list[list[Slot]]) -> None:
        for own, asked, found in zip(captions, slots, decoding.write(model, prefixes, slots), strict=True):
            for slot, beams in zip(asked, found, strict=True):
                # One of the beams, as a set that comes out short draws on the later ones too.
                for beam in dice.sample(beams, min(1, len(beams))):
                    own.append({"role": slot.role, "phrase": beam.phrase, "text": beam.text})

    def details(action: str) -> list[Slot]:
        roles = dice.sample(DETAIL_ROLES, ROLES) + ([CHANGE] if are_videos else [])
        return [Slot(role, (Line(ACTION, action),), beams=dice.choice([1, 1, 2])) for role in roles]

    def follow_ons(own: list[dict]) -> list[Slot]:
        facts = [caption for caption in own if caption.get("phrase")][:FOLLOW_ONS]
        return [follow_on_slot(own[0]["text"], fact["role"], fact["phrase"]) for fact in facts]

    add([details(own[0]["text"]) if own else [] for own in captions])
    add([follow_ons(own) for own in captions])
    return captions


def varied(beams: list[decoding.Written]) -> list[str]:
    """The likeliest, and then each time the one that has most words which those before it lack."""
    left = [beam.text for beam in beams]
    chosen = left[:1]
    while len(chosen) < ACTIONS:
        known = set(content_lemmas(" ".join(chosen)))
        novelty = {text: len(set(content_lemmas(text)) - known) for text in left}
        if not any(novelty.values()):
            break
        chosen.append(max(left, key=novelty.__getitem__))
    return chosen


def frames_of(span: Span) -> list[Image.Image]:
    pixels = sample_frames(
        span.path, FrameSpec(GRID[0], 512, 512, keep_shape=True), span.start, span.end
    ).pixels
    return [Image.fromarray(frame) for frame in pixels]


def draw_sheets(name: str, spans: list[Span], captions: list[list[dict]], work: Path) -> None:
    """Items are numbered from 0 within one `name`."""
    cells_each = 1 if spans[0].end is None else GRID[0]
    on_a_sheet = GRID[0] * GRID[1] // cells_each
    for first in range(0, len(spans), on_a_sheet):
        sheet = Image.new("RGB", (GRID[0] * CELL[0], GRID[1] * CELL[1]), "white")
        lines = []
        for number in range(first, min(first + on_a_sheet, len(spans))):
            row, column = divmod((number - first) * cells_each, GRID[0])
            corner = (column * CELL[0], row * CELL[1])
            ImageDraw.Draw(sheet).text(corner, f"{name}-{number}", fill="black", font_size=16)
            for place, frame in enumerate(frames_of(spans[number])):
                frame.thumbnail((CELL[0] - 4, CELL[1] - 20))
                sheet.paste(frame, (corner[0] + place * CELL[0], corner[1] + 20))
            lines.append(f"# {name}-{number}")
            for place, caption in enumerate(captions[number], 1):
                lines.append(f"{place}{'*' if caption['role'] == ACTION else ''} {caption['text']}")
        sheet.save(work / f"{name}-{first}.png", compress_level=1)
        (work / f"{name}-{first}.txt").write_text("\n".join(lines) + "\n")


def write(folder: Path, sources: Path, listing: Path, work: Path) -> None:
    """Groups that are already in `work` are passed over."""
    stored = load_adapter(folder)
    model = stored.on(SmolVlm(model_files(stored.config.vlm), Backend.choose()))
    clips = [json.loads(line) for line in listing.read_text().splitlines()]
    kinds = [list(run) for _, run in groupby(clips, key=lambda clip: "end" in clip)]
    groups = [kind[first : first + AT_ONCE] for kind in kinds for first in range(0, len(kind), AT_ONCE)]
    prefixes = Prefixes(model)
    progress = ConsoleProgress()
    (work / "answers").mkdir(parents=True, exist_ok=True)
    for number, group in enumerate(progress.track(groups, "writing")):
        name = f"g{number:03d}"
        if (work / f"{name}.json").exists():
            continue
        spans = [Span(sources / clip["video"], clip.get("start"), clip.get("end")) for clip in group]
        prefixes.compute(spans, progress)
        captions = write_captions(model, [prefixes[span] for span in spans], "end" in group[0], Random(name))
        draw_sheets(name, spans, captions, work)
        items = [
            clip | {"captions": own, "complete": False} for clip, own in zip(group, captions, strict=True)
        ]
        (work / f"{name}.json").write_text(json.dumps(items))


def merge(work: Path, stage: Path) -> None:
    answers = "\n".join(file.read_text() for file in sorted((work / "answers").glob("*.txt")))
    found = {(name, int(number)): marks for name, number, *marks in ANSWER.findall(answers)}
    lines = []
    for (name, number), (false, vague) in sorted(found.items()):
        item = json.loads((work / f"{name}.json").read_text())[number]
        for place, caption in enumerate(item["captions"], 1):
            caption["true"] = str(place) not in false.split()
            if caption["true"] and caption["role"] in (ACTION, *DETAIL_ROLES):
                caption["vague"] = str(place) in vague.split()
        if item["captions"]:
            lines.append(ReferenceSet.model_validate(item).model_dump_json(exclude_defaults=True) + "\n")
    stage.mkdir(parents=True, exist_ok=True)
    for part, first in enumerate(range(0, len(lines), LINES_IN_A_FILE), 1):
        (stage / f"judged-{part}.jsonl").write_text("".join(lines[first : first + LINES_IN_A_FILE]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("action", choices=["write", "merge"])
    parser.add_argument("paths", nargs="+", type=Path)
    options = parser.parse_args()
    if options.action == "write":
        write(*options.paths)
    else:
        merge(*options.paths)


if __name__ == "__main__":
    main()
