"""Time divcap against pycocoevalcap on 2,990 videos with 20 captions each.

    python -m benchmarks.speed.scoring [--without-reference]

Both sides tokenise and give BLEU-4, ROUGE-L and CIDEr for `top1` and `oracle`. divcap also computes `mean`
and diversity, which cannot be switched off. The references are MSR-VTT's test split. Each video's captions
are those of one training video, so few repeat. Each side runs in a fresh process, for its own peak memory.
The exit status is 1 if the scores differ.
"""

import argparse
import json
import os
import re
import resource
import subprocess
import sys
import time
from typing import Any

from benchmarks.common import data_folder
from divcap.data import read_annotations

METRICS = ("bleu4", "rouge_l", "cider")

Sets = dict[str, list[str]]
Scores = dict[str, float]


def workload(copies: int) -> tuple[Sets, Sets]:
    """Each further copy respells the longer words, so that the n-gram tables grow with the corpus."""
    records = read_annotations(data_folder() / "corpora" / "msrvtt.jsonl")
    test, train = ([record for record in records if record.split == split] for split in ("test", "train"))
    predictions, references = {}, {}
    for copy in range(copies):
        spelling = rf"\g<0>{'q' * copy}"
        for video, other in zip(test, train, strict=False):
            for side, record in ((references, video), (predictions, other)):
                side[f"{video.id}_{copy}"] = [re.sub("[a-z]{4,}", spelling, text) for text in record.captions]
    return predictions, references


def score_with_divcap(predictions: Sets, references: Sets) -> Scores:
    from divcap import evaluate

    result = evaluate(predictions, references, meteor=False).to_dict()
    return {f"{group} {metric}": result[group][metric] for group in ("top1", "oracle") for metric in METRICS}


def score_with_pycocoevalcap(predictions: Sets, references: Sets) -> Scores:
    """It takes one caption per video, so a set takes one pass for each position."""
    import numpy as np
    from pycocoevalcap.bleu.bleu import Bleu
    from pycocoevalcap.cider.cider import Cider
    from pycocoevalcap.rouge.rouge import Rouge
    from pycocoevalcap.tokenizer.ptbtokenizer import PTBTokenizer

    ours, theirs = (
        PTBTokenizer().tokenize(
            {video: [{"caption": text} for text in texts] for video, texts in side.items()}
        )
        for side in (predictions, references)
    )
    passes = []
    for position in range(min(map(len, ours.values()))):
        one = {video: [texts[position]] for video, texts in ours.items()}
        corpus_bleu, sentence_bleu = Bleu(4).compute_score(theirs, one, verbose=0)
        others = [scorer.compute_score(theirs, one) for scorer in (Rouge(), Cider())]
        passes.append([(corpus_bleu[3], sentence_bleu[3]), *others])
    top1, oracle = {}, {}
    for metric, results in zip(METRICS, zip(*passes, strict=True), strict=True):
        top1[f"top1 {metric}"] = 100 * results[0][0]
        oracle[f"oracle {metric}"] = 100 * np.max([sentences for _, sentences in results], axis=0).mean()
    return top1 | oracle


SCORERS = {"divcap": score_with_divcap, "pycocoevalcap": score_with_pycocoevalcap}


def measure(scorer: str, copies: int) -> dict[str, Any]:
    predictions, references = workload(copies)
    wall, cpu = time.perf_counter(), sum(os.times()[:4])
    scores = SCORERS[scorer](predictions, references)
    return {
        "videos": len(references),
        "wall": time.perf_counter() - wall,
        "cpu": sum(os.times()[:4]) - cpu,
        "megabytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        / (1e6 if sys.platform == "darwin" else 1e3),
        "scores": scores,
    }


def run(scorer: str, copies: int) -> dict[str, Any]:
    command = [sys.executable, "-m", __spec__.name, "--measure", scorer, str(copies)]
    result = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    line = "{:14} {videos:6,} videos  {wall:6.1f} s wall  {cpu:6.1f} s CPU  {megabytes:5.0f} MB"
    print(line.format(scorer, **result), flush=True)
    return result


def ratio(slow: dict[str, Any], fast: dict[str, Any]) -> str:
    return f"{slow['wall'] / fast['wall']:.1f}x wall, {slow['cpu'] / fast['cpu']:.1f}x CPU"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "--without-reference", action="store_true", help="skip pycocoevalcap, which takes minutes"
    )
    parser.add_argument("--measure", nargs=2, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    data_folder()  # Where the data is absent, say so here and not in a child process.
    if arguments.measure:
        print(json.dumps(measure(arguments.measure[0], int(arguments.measure[1]))))
    else:
        ours = run("divcap", 1)
        print(f"ten times the videos: {ratio(run('divcap', 10), ours)}")
        if not arguments.without_reference:
            theirs = run("pycocoevalcap", 1)
            gap = max(abs(value - theirs["scores"][name]) for name, value in ours["scores"].items())
            print(f"speed-up: {ratio(theirs, ours)}; largest difference in score: {gap:.1e}")
            sys.exit(int(gap > 0.01))


if __name__ == "__main__":
    main()
