"""Fits a model's scores to the labels of its candidates on val, and stores the result in its model.json.

    python -m benchmarks.truth.fit default
    python -m benchmarks.truth.fit fast

Run `caption` and label its candidates first. Afterwards, run `caption` again: the choices follow the scores.
For `fast`, the bar of `--about` comes from what `python -m benchmarks.truth.presence` has stored.
"""

import argparse
import json
from dataclasses import replace

import numpy as np

from benchmarks.truth import presence, store
from benchmarks.truth.statistics import auc
from divcap.inference.calibration import Calibration, Logistic
from divcap.inference.types import Candidate
from divcap.inference.vlm.selection import select
from divcap.storage.models.model_names import SETTINGS, find_model

SIGNALS = ("verdict", "action_verdict", "concept", "caption", "spoken")
SIGNALS_OF_FAST = ("log_cider", "least_evidence", "mean_evidence", "coverage", "concepts", "length")
# The share of val's passing captions that must be true at the default bar. A higher one would leave most
# clips without a caption: docs/results.md has the figures.
TRUE_SHARE = 0.85
TRUE_SHARE_OF_FAST = 0.8
# A paragraph has several later sentences, and one false one spoils it.
TRUE_SHARE_OF_SENTENCES = 0.95
BARS_SHOWN = (0.0, 0.5, 0.6, 0.7, 0.75, 0.8, 0.9)
REFUSED_SHARE = 0.9
NEAR_MISS_STEP = 10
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


def passing(clips: Labelled, bar: float, *, selects: bool) -> list[list[bool]]:
    """For each clip, the truth of the captions that pass, or of those that are then selected."""
    kept = []
    for own in clips.values():
        truth = {candidate.text: is_true for candidate, is_true in own}
        passed = [candidate for candidate, _ in own if candidate.score >= bar]
        kept.append([truth[candidate.text] for candidate in (select(passed, 5, bar) if selects else passed)])
    return kept


def lowest_bar(clips: Labelled, share: float, *, selects: bool) -> float:
    """At which that `share` of the captions that are kept is true."""

    def true_share(bar: float) -> float:
        return np.mean([is_true for own in passing(clips, bar, selects=selects) for is_true in own] or [0])

    lowest = next(bar for bar in np.arange(0.3, 1, 0.01).round(2).tolist() if true_share(bar) >= share)
    for bar in sorted({*BARS_SHOWN, lowest}):
        counts = [len(own) for own in passing(clips, bar, selects=selects)]
        print(
            f"from {bar}: {100 * true_share(bar):.0f}% true, {np.mean(counts):.1f} for each clip, "
            f"none for {100 * np.mean(np.equal(counts, 0)):.0f}% of clips"
        )
    return lowest


def print_auc(clips: Labelled) -> None:
    rows = np.array([(candidate.score, is_true) for own in clips.values() for candidate, is_true in own])
    print(f"{len(rows)} candidates, {100 * rows[:, 1].mean():.0f}% true, cross-validated AUC {auc(rows):.3f}")


def calibration_of_fast() -> Calibration:
    clips = labelled_candidates("fast")
    scored = scored_by_other_clips(clips, SIGNALS_OF_FAST)
    print_auc(scored)
    bar = lowest_bar(scored, TRUE_SHARE_OF_FAST, selects=False)
    logistic, absent = presence.fitted()
    return Calibration(
        own=fit(clips, SIGNALS_OF_FAST),
        min_score=bar,
        presence=logistic,
        min_presence=round(float(np.quantile(absent, REFUSED_SHARE)), 2),
    )


def calibration_of_adapter(system: str) -> Calibration:
    captions = labelled_candidates(system)
    sentences = labelled_candidates(store.LONG)
    both = {clip: own + sentences.get(clip, []) for clip, own in captions.items()}
    scored = scored_by_other_clips(both, SIGNALS)
    scored_captions = {clip: own[: len(captions[clip])] for clip, own in scored.items()}
    scored_sentences = {clip: own[len(captions[clip]) :] for clip, own in scored.items()}
    print_auc(scored_captions)
    probes = store.read(store.FOLDER / "val" / "verdicts.json").values()
    # Captions from elsewhere are true more often than the slots' candidates, so few of those join them.
    near_misses = [pair for own in both.values() for pair in own][::NEAR_MISS_STEP]
    given = [(Candidate("", candidate.signals), is_true) for candidate, is_true in near_misses]
    given += [
        (Candidate("", {"verdict": odds}), is_true) for own in probes for odds, is_true in own["claims"]
    ]
    absent = [odds for own in probes for odds, is_there in own["topics"] if not is_there]
    min_score = lowest_bar(scored_captions, TRUE_SHARE, selects=True)
    min_sentence_score = lowest_bar(scored_sentences, TRUE_SHARE_OF_SENTENCES, selects=False)
    return Calibration(
        own=fit(both, SIGNALS),
        given=fit({"": given}, ("verdict",)),
        min_score=min_score,
        min_sentence_score=max(min_sentence_score, min_score),
        min_presence=round(float(np.quantile(absent, REFUSED_SHARE)), 2),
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
    settings["network"]["calibration"] = calibration.model_dump(exclude_none=True)
    path.write_text(json.dumps(settings, indent=1) + "\n")


if __name__ == "__main__":
    main()
