"""How well `divcap check` agrees with people, on Flickr8k's expert ratings (Hodosh et al., 2013).

    python -m benchmarks.truth.agreement FLICKR8K_PICTURES [--pictures 100] [--model default]

Three people rated each pair of a test picture and a caption from 1 (unrelated) to 4 (no errors). All the
pairs of a seeded sample of pictures are scored, and compared with the mean rating.
"""

import argparse
import json
import random
from collections import defaultdict
from pathlib import Path

import numpy as np
from scipy.stats import kendalltau

from benchmarks.common import data_folder
from benchmarks.truth.statistics import auc, interval
from divcap import Captioner
from divcap.cli.console import ConsoleProgress


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--pictures", type=int, default=100)
    parser.add_argument("--model", default="default")
    options, rated = parser.parse_args(), defaultdict(list)
    for line in (data_folder() / "annotations/flickr8k-expert.jsonl").read_text().splitlines():
        pair = json.loads(line)
        rated[pair["id"]].append((pair["caption"], np.mean(pair["ratings"])))
    captioner, rows = Captioner.load(options.model), []
    for name in ConsoleProgress().track(random.Random(0).sample(sorted(rated), options.pictures), "checking"):
        texts, ratings = zip(*rated[name], strict=True)
        checked = captioner.check(options.folder / f"{name}.jpg", texts).captions
        rows.append([(caption.score, rating) for caption, rating in zip(checked, ratings, strict=True)])
    print(f"{sum(map(len, rows))} pairs of {len(rows)} pictures")
    print("Kendall's tau-c", interval(lambda r: kendalltau(*r.T, variant="c").statistic, rows, 1))
    good = [[(score, rating >= 3) for score, rating in row] for row in rows]
    print("AUC for a mean rating of 3 or more", interval(auc, good, 1))
    scores, ratings = np.concatenate(rows).T
    for rating in range(1, 5):
        own = scores[ratings.round() == rating]
        print(f"rated about {rating}: {len(own)} pairs, mean score {own.mean():.2f}")


if __name__ == "__main__":
    main()
