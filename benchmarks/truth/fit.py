"""Fits a model's scores to the labels of its candidates on val, and stores the result in its model.json.

    python -m benchmarks.truth.fit default
    python -m benchmarks.truth.fit fast

Run `caption` and label its candidates first. Afterwards, run `caption` again: the choices follow the scores.
"""

import argparse
import json
from dataclasses import replace

import numpy as np

from benchmarks.truth import store
from benchmarks.truth.statistics import auc
from divcap.inference.calibration import Calibration, Logistic
from divcap.inference.types import Candidate
from divcap.inference.vlm.selection import select
from divcap.storage.model_names import SETTINGS, find_model

SIGNALS = ("verdict", "action_verdict", "concept", "caption", "spoken")
SIGNALS_OF_FAST = ("log_cider", "least_evidence", "mean_evidence", "coverage", "concepts", "length")
# The shares of val's captions that must be true at the default bar.
TRUE_SHARE = 0.92
TRUE_SHARE_OF_FAST = 0.82
TRUE_SHARE_OF_SENTENCES = 0.94
FOLDS = 5

Labelled = dict[str, list[tuple[Candidate, bool]]]


def labelled_candidates(system: str) -> Labelled:
    labels = store.labels_of("val")
    return {
        clip: [
            (Candidate(text, signals, role, phrase), labels[clip][text].is_true)
            for text, _, role, phrase, signals in rows
        ]
        for clip, rows in store.read(store.system_file("val", f"{store.CANDIDATES}-{system}")).items()
    }


def fit(clips: Labelled, signals: tuple[str, ...]) -> Logistic:
    candidates, labels = zip(*(pair for own in clips.values() for pair in own), strict=True)
    return Logistic.fitted(candidates, labels, signals)


def scored_by_other_clips(clips: Labelled, signals: tuple[str, ...]) -> Labelled:
    """By cross-validation, so that a bar is chosen on scores like those that new clips will get."""
    scored = {}
    for fold in range(FOLDS):
        held = list(clips)[fold::FOLDS]
        logistic = fit({clip: own for clip, own in clips.items() if clip not in held}, signals)
        for clip in held:
            scored[clip] = [
                (replace(c, score=logistic.probability(c)), is_true) for c, is_true in clips[clip]
            ]
    return scored


def lowest_bar(clips: Labelled, share: float, *, selects: bool) -> float:
    """At which that `share` of the passing captions, or of those that are then selected, is true."""
    for bar in np.arange(0.3, 0.99, 0.01).round(2).tolist():
        kept = []
        for own in clips.values():
            truth = {candidate.text: is_true for candidate, is_true in own}
            passing = [candidate for candidate, _ in own if candidate.score >= bar]
            kept += [truth[candidate.text] for candidate in (select(passing, 5, bar) if selects else passing)]
        if np.mean(kept) >= share:
            break
    print(f"from {bar}: {100 * np.mean(kept):.1f}% true, {len(kept) / len(clips):.2f} for each clip")
    return bar


def print_auc(clips: Labelled) -> None:
    rows = np.array([(candidate.score, is_true) for own in clips.values() for candidate, is_true in own])
    print(f"{len(rows)} candidates, {100 * rows[:, 1].mean():.0f}% true, cross-validated AUC {auc(rows):.3f}")


def calibration_of_fast() -> Calibration:
    clips = labelled_candidates("fast")
    scored = scored_by_other_clips(clips, SIGNALS_OF_FAST)
    print_auc(scored)
    bar = lowest_bar(scored, TRUE_SHARE_OF_FAST, selects=False)
    return Calibration(own=fit(clips, SIGNALS_OF_FAST), min_score=bar)


def calibration_of_adapter(system: str) -> Calibration:
    captions = labelled_candidates(system)
    sentences = labelled_candidates(store.LONG)
    both = {clip: own + sentences.get(clip, []) for clip, own in captions.items()}
    scored = scored_by_other_clips(both, SIGNALS)
    scored_captions = {clip: own[: len(captions[clip])] for clip, own in scored.items()}
    scored_sentences = {clip: own[len(captions[clip]) :] for clip, own in scored.items()}
    print_auc(scored_captions)
    probes = store.read(store.FOLDER / "val" / "verdicts.json").values()
    # Other people's captions are of every quality, from the slots' near misses to another clip's.
    given = [(Candidate("", c.signals), is_true) for own in both.values() for c, is_true in own]
    given += [
        (Candidate("", {"verdict": odds}), is_true) for own in probes for odds, is_true in own["claims"]
    ]
    topics = [
        (Candidate("", {"verdict": odds}), is_there) for own in probes for odds, is_there in own["topics"]
    ]
    presence = fit({"": topics}, ("verdict",))
    return Calibration(
        own=fit(both, SIGNALS),
        given=fit({"": given}, ("verdict",)),
        min_score=lowest_bar(scored_captions, TRUE_SHARE, selects=True),
        min_sentence_score=lowest_bar(scored_sentences, TRUE_SHARE_OF_SENTENCES, selects=False),
        min_presence=round(-presence.bias / presence.weights["verdict"], 2),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("system")
    parser.add_argument("--model", help="the model's folder, if the system is not a built-in one")
    options = parser.parse_args()
    calibration = (
        calibration_of_fast() if options.system == "fast" else calibration_of_adapter(options.system)
    )
    print(calibration.model_dump_json())
    path = find_model(options.model or options.system) / SETTINGS
    settings = json.loads(path.read_bytes())
    settings["network"]["calibration"] = calibration.model_dump()
    path.write_text(json.dumps(settings, indent=1) + "\n")


if __name__ == "__main__":
    main()
