"""Put the stills benchmark's published SigLIP features into a feature store.

They are the default encoder's output on the frames from which the benchmark's videos were made, and spare
the extraction.

    python scripts/make_stills_store.py DATA_FOLDER STORE
"""

import sys
from pathlib import Path

import numpy as np

from divcap.features import DEFAULT_ENCODER
from divcap.features.appearance import load_appearance_encoder
from divcap.features.store import FeatureStore
from divcap.streams import FrameFeatures


def main(data: Path, folder: Path) -> None:
    stream = load_appearance_encoder(DEFAULT_ENCODER, precision="float32").stream
    store = FeatureStore.create(folder, {"appearance": stream})
    with np.load(data / "msrvtt-stills/siglip-base-patch16-224.npz") as published:
        for name, values in published.items():
            features = FrameFeatures(values, tuple(map(float, range(len(values)))))
            store.add(data.resolve() / f"msrvtt-stills/videos/{name}.mp4", {"appearance": features})
        print(f"{folder}: {len(published)} videos")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
