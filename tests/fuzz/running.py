"""The loop that the fuzzers share."""

import argparse
import faulthandler
import random
import time
import traceback
import warnings
from pathlib import Path

from pipeline.errors import LittermapError

_HANG_S = 60


def options_of(description, samples):
    """`samples` says how many files may be named, as argparse's `nargs` does."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("samples", type=Path, nargs=samples)
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, default=Path("outputs/fuzz"))
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    return options


def fuzz(options, suffix, samples, damaged, check):
    """Keeps one input for each fault. After a crash or a hang, the culprit is called `current`."""
    warnings.simplefilter("error", RuntimeWarning)
    current, rng = options.out / f"current{suffix}", random.Random(options.seed)
    weights = [len(sample) ** -0.5 for sample in samples]  # short ones run faster
    runs, refused, faults, end = 0, 0, set(), time.monotonic() + options.seconds
    current.touch()
    while time.monotonic() < end:
        if runs % 100 == 0:  # it starts a thread
            faulthandler.dump_traceback_later(_HANG_S, exit=True)
        runs += 1
        with current.open("r+b") as file:  # emptying a file first makes some systems wait
            file.truncate(file.write(damaged(rng.choices(samples, weights)[0], rng)))
        try:
            check(current)
        except LittermapError:
            refused += 1
        except Exception as error:
            if (where := str(traceback.extract_tb(error.__traceback__)[-1])) not in faults:
                faults.add(where)
                traceback.print_exc()
                current.with_stem(f"fault-{runs}").write_bytes(current.read_bytes())
    print(f"{runs} executions, {refused} refused, {len(faults)} faults")
    return len(faults)
