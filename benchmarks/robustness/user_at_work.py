"""Play a person at work on a library and a training set for many steps, and stop at the first loss.

The person adds, copies, renames, swaps, retags, deletes and restores videos; corrects, drops, undoes and
edits by hand; and reruns and exports with other flags. Runs are killed, or fill the disk, at any write.
The model is a stand-in. `tests/user_machine.py` has the steps, and what is checked after each.
"""

import argparse
import sys
import time
from itertools import count
from pathlib import Path

from hypothesis import seed
from hypothesis.stateful import run_state_machine_as_test

sys.path.append(str(Path(__file__).parents[2] / "tests"))

from user_machine import User, machine_settings, tally


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--steps", type=int, default=10_000)
    parser.add_argument("--seed", type=int, default=100, help="the first; each ten sessions take the next")
    arguments = parser.parse_args()
    for number in count(arguments.seed):
        run_state_machine_as_test(seed(number)(User), settings=machine_settings(examples=10, steps=60))
        print(f"seed {number}: {tally['steps']:,} steps, {time.process_time():.0f} s of CPU", flush=True)
        if tally["steps"] >= arguments.steps:
            break
    print("nothing found in:", ", ".join(f"{total:,} {name}" for name, total in sorted(tally.items())))


if __name__ == "__main__":
    main()
