"""What the benchmarks share."""

import os
import sys
from pathlib import Path


def data_folder() -> Path:
    """The folder of real videos and captions. Exits, saying why, where it is absent."""
    folder = Path(os.environ.get("DIVCAP_DATA") or Path(__file__).parents[2] / "shared" / "data")
    if not folder.is_dir():
        print("skipped: the research data is not here; set DIVCAP_DATA to its folder")
        sys.exit(0)
    return folder


def sources_folder() -> Path:
    """Where `adapter/fetch_sources.py` has put the public videos and pictures."""
    return Path(os.environ.get("DIVCAP_SOURCES") or Path(__file__).parents[1] / "runs" / "sources")
