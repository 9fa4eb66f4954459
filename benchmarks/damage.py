"""Damage each kind of file and each option many times, and list every traceback, hang or refusal of several lines.

    python -m benchmarks.damage [--seeds 50] [--start 0] [--only PATTERN] [--report]

It runs under a cap on memory, and exits with 1 if it finds a fault. A fault's line has the seed that repeats it.
"""

import argparse
import os
import re
import resource
import sys
import tempfile
from pathlib import Path

from tests.damage.files import FILES, write_files
from tests.damage.trials import OPTIONS, file_trial, option_trial

MEMORY = 4 * 2**30


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seeds", type=int, default=50, help="for each kind of file; each option gets a fifth")
    parser.add_argument("--start", type=int, default=0, help="the first seed")
    parser.add_argument("--only", default="", help="only the files and options whose name matches this pattern")
    parser.add_argument("--report", action="store_true", help="let evaluate draw its report too, which is slow")
    arguments = parser.parse_args()
    os.environ["UQDET_PROGRESS"] = "0"
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY))

    seeds = range(arguments.start, arguments.start + arguments.seeds)
    trials = [(file_trial, name, seed) for name in FILES for seed in seeds]
    trials += [(option_trial, name, seed) for name in OPTIONS for seed in seeds[::5]]
    trials = [trial for trial in trials if re.search(arguments.only, trial[1])]
    faults = 0
    with tempfile.TemporaryDirectory() as temporary:
        folder = write_files(Path(temporary))
        for run, name, seed in trials:
            if fault := run(folder, name, seed, arguments.report):
                faults += 1
                print(fault, flush=True)
    print(f"{faults} faults in {len(trials):,} trials")
    sys.exit(bool(faults))


if __name__ == "__main__":
    main()
