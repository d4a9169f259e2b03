"""Fetches the public pictures and videos that the adapter and the truth benchmark use, about 3 GB.

    python adapter/fetch_sources.py SOURCES

Each stays under the terms of its makers, so none is kept in this repository. It needs git.
"""

import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

# By folder: a repository on GitHub, a tree in its history, and the paths to take from that tree.
SOURCES = {
    "coco": ("nsimsiri/Image-Captioning", "5a11937:data/resized2014", []),
    "cocoval": ("nsimsiri/Image-Captioning", "41745f7:data/val_resized2014", []),
    "home-videos": ("Syed-Munzer/Reverse-Video-Search", "12665b0", ["train", "test"]),
    "web-videos": ("Xiuyuan-Chen/AutoEval-Video", "fb5fa04:video", []),
    "msrvtt-test": ("TranPhu1999/HCMUS-NLPS-AIChallenge", "7372303:test_1k_compress", []),
}


def main(sources: Path) -> None:
    sources.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=sources) as temporary:
        scratch = Path(temporary)
        for name, (repository, tree, paths) in SOURCES.items():
            if (sources / name).exists():
                continue
            clone = scratch / repository
            if not clone.exists():
                subprocess.run(
                    ["git", "clone", "--bare", f"https://github.com/{repository}", clone], check=True
                )
            archive = scratch / "archive.tar"
            subprocess.run(["git", "--git-dir", clone, "archive", "-o", archive, tree, *paths], check=True)
            with tarfile.open(archive) as files:
                files.extractall(scratch / name, filter="data")
            (scratch / name).rename(sources / name)


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
