"""Run a benchmark from the repository's root, as a module: `python -m benchmarks.speed.scoring`."""

import sys
from pathlib import Path

# The truth benchmark's scripts import each other by their bare names.
sys.path.append(str(Path(__file__).parent))
