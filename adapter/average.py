"""Averages the weights of adapters that descend from one another. The result has the last one's settings.

    python adapter/average.py MODEL... -o FOLDER

Each round of judged captions makes the checker forget some of the round before. Their mean checks better
than either.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import torch

from divcap.methods.vlm_slots.folder import load_adapter, save_adapter


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("models", nargs="+", type=Path)
    parser.add_argument("-o", "--output", type=Path, required=True)
    options = parser.parse_args()
    adapters = [load_adapter(folder) for folder in options.models]
    weights = {
        name: torch.stack([adapter.weights[name].float() for adapter in adapters]).mean(0)
        for name in adapters[-1].weights
    }
    save_adapter(options.output, replace(adapters[-1], weights=weights))


if __name__ == "__main__":
    main()
