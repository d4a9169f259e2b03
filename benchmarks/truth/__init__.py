"""How true, complete and new the captions are. `python -m benchmarks.truth --help` says how to run it."""
