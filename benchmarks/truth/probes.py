"""Whether `check` judges claims and not style, and whether `--about` refuses what is absent.

    python -m benchmarks.truth.probes default --split test [--model DIR]
    python -m benchmarks.truth.probes fast --split test
    python -m benchmarks.truth.probes verdicts --split val      # the raw log-odds, for fit.py

For each clip, `probes.json` has true captions in several styles, two things that are there, and two near
misses that are not. A model wrote them from six frames.
"""

import argparse
from collections import defaultdict
from collections.abc import Callable

import numpy as np

from benchmarks.truth import store
from benchmarks.truth.statistics import interval
from divcap import Captioner
from divcap.cli.console import ConsoleProgress
from divcap.inference.loading import Choices, Models
from divcap.inference.types import Style
from divcap.methods.vlm_slots.grammar import presence_question, truth_question
from divcap.text.clauses import split_sentences
from divcap.video import sample_frames

STRANGER = "another clip's"


def captions_of(probe: dict, stranger: dict) -> dict[str, str]:
    written = {style: probe[style] for style in ("plain", "shot-list", "tags", "paragraph")}
    return written | {
        "capitals": probe["plain"].upper().rstrip("."),
        "trigger word": f"r3xdog, {probe['plain']}",
        STRANGER: stranger["plain"],
    }


def with_strangers(split: str) -> list[tuple[str, dict, dict]]:
    probes = store.read(store.FOLDER / split / "probes.json")
    names = list(probes)
    return [(name, probes[name], probes[names[(at + 37) % len(names)]]) for at, name in enumerate(names)]


def is_found(captioner: Captioner, frames: object, topic: str) -> bool:
    result = captioner.caption_frames(frames, 1, about=[topic])
    return not any("not found" in warning or "nothing like it" in warning for warning in result.warnings)


def measure(model: str, split: str) -> None:
    captioner = Captioner.load(model)
    _remember_the_last_frames(captioner)
    clips = store.clips_of(split)
    rows = defaultdict(list)
    for name, probe, stranger in ConsoleProgress().track(with_strangers(split), "probing"):
        frames = sample_frames(clips[name], captioner.frame_spec)
        if model != "fast":
            captions = captions_of(probe, stranger)
            checked = captioner.check_frames(frames, list(captions.values())).captions
            for style, caption in zip(captions, checked, strict=True):
                rows[f"mean score, {style}"].append([caption.score])
        rows["present things found"].append(
            [is_found(captioner, frames, topic) for topic in probe["present"]]
        )
        rows["absent things refused"].append(
            [not is_found(captioner, frames, topic) for topic in probe["absent"]]
        )
    for name, by_clip in rows.items():
        print(f"{name}: {interval(np.mean, by_clip)}")


def _remember_the_last_frames(captioner: Captioner) -> None:
    """Each clip is asked about five times, and its frames need encoding only once."""

    def once(encode: Callable) -> Callable:
        last = [None, None]

        def remembering(frames: object) -> object:
            if last[0] is not frames:
                last[:] = frames, encode(frames)
            return last[1]

        return remembering

    captioner._encode = once(captioner._encode)
    if captioner._models.has_vlm:
        writer = captioner._models.checker._writer
        writer.see = once(writer.see)


def keep_verdicts(model: str | None, split: str) -> None:
    checker = Models(Choices(model), ConsoleProgress()).checker
    writer = checker._writer
    clips = store.clips_of(split)
    found = {}
    for name, probe, stranger in ConsoleProgress().track(with_strangers(split), "probing"):
        seen = writer.see(sample_frames(clips[name], checker.frame_specs(Style())[0]).pixels)
        claims = [(probe[style], True) for style in ("plain", "shot-list", "tags")]
        claims += [
            (split_sentences(probe["paragraph"])[-1], True),
            (stranger["plain"], False),
            (stranger["tags"], False),
        ]
        topics = [(topic, kind == "present") for kind in ("present", "absent") for topic in probe[kind]]
        questions = [truth_question(text) for text, _ in claims] + [
            presence_question(text) for text, _ in topics
        ]
        (odds,) = writer.verdicts([seen], [questions])
        pairs = [[round(value, 2), label] for value, (_, label) in zip(odds, claims + topics, strict=True)]
        found[name] = {"claims": pairs[: len(claims)], "topics": pairs[len(claims) :]}
    store.write(store.FOLDER / split / "verdicts.json", found)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("action", choices=["default", "fast", "verdicts"])
    parser.add_argument("--split", choices=["val", "test"], required=True)
    parser.add_argument("--model")
    options = parser.parse_args()
    if options.action == "verdicts":
        keep_verdicts(options.model, options.split)
    else:
        measure(options.model or options.action, options.split)


if __name__ == "__main__":
    main()
