"""Feeds each of Greywatch's parsers damaged input, with Numba's bounds checks on.

    python benchmarks/fuzz_parsers.py [TARGET...] [--seconds 600] [--seed 0] [--cases N]

It mutates input of its own making, and the public files where they are present. A fault is an error that is
not one of Greywatch's own, a read out of bounds, input unaccounted for, a crash or a hang. Each kind of fault
is printed once, the run goes on, and the exit status is 1. `--seed SEED --cases 1` repeats a case.
"""

import argparse
import ctypes
import faulthandler
import logging
import multiprocessing
import os
import resource
import signal
import sys
import tempfile
import traceback
from importlib import import_module
from pathlib import Path
from random import Random

TARGETS = {
    "captures": "packets",
    "packets": "packets",
    "zeek": "flows",
    "eve": "flows",
    "netflow": "flows",
    "text": "records",
    "binary": "records",
    "stored": "stored",
}  # each is the function of that name, in this module of `fuzzing`
HANG_SECONDS = 180  # of CPU in one case, which may have to compile the sensor
MOST_MEMORY = 8 << 30


class Tally(ctypes.Structure):
    """In shared memory, so that it outlives a crash."""

    _fields_ = (
        *((name, ctypes.c_int64) for name in ("cases", "inputs", "past_first_check", "faults")),
        ("seconds", ctypes.c_double),
        ("in_case", ctypes.c_bool),
        ("done", ctypes.c_bool),
    )


def cpu_seconds() -> float:
    """With those of the children that convert files."""
    return sum(os.times()[:4])


def run_cases(target: str, folder: Path, options: argparse.Namespace, tally: Tally) -> None:
    case = getattr(import_module(f"fuzzing.{TARGETS[target]}"), target)(folder)
    seen = set()
    while tally.seconds < options.seconds and tally.cases != options.cases:
        seed, started = options.seed + tally.cases, cpu_seconds()
        tally.cases += 1
        tally.in_case = True
        signal.setitimer(signal.ITIMER_PROF, HANG_SECONDS)  # it ends the process, in compiled code too
        try:
            inputs, past_first_check = case(Random(seed))
            tally.inputs += inputs
            tally.past_first_check += past_first_check
        except Exception as error:
            tally.faults += 1
            frames = traceback.extract_tb(error.__traceback__)
            ours = [
                each
                for each in frames
                if each.filename.endswith(".py") and "site-packages" not in each.filename
            ]
            if (kind := (type(error), ours[-1].filename, ours[-1].lineno)) not in seen:
                seen.add(kind)
                print(f"{target}: fault with seed {seed}\n{traceback.format_exc()}", file=sys.stderr)
        signal.setitimer(signal.ITIMER_PROF, 0)
        tally.in_case = False
        if tally.cases > 1:  # the first loads or compiles the code
            tally.seconds += cpu_seconds() - started


def run_targets(tallies: dict[str, Tally], scratch: str, options: argparse.Namespace) -> None:
    """Those that are not done."""
    logging.disable(logging.WARNING)
    faulthandler.enable()
    faulthandler.register(signal.SIGPROF, chain=True)
    resource.setrlimit(resource.RLIMIT_DATA, (MOST_MEMORY, MOST_MEMORY))
    for target, tally in tallies.items():
        if not tally.done:
            run_cases(target, Path(tempfile.mkdtemp(dir=scratch)), options, tally)
            counts = (round(tally.seconds), tally.inputs, tally.past_first_check, tally.faults)
            print(f"| `{target}` |", *(f"{count:,} |" for count in counts), flush=True)
            tally.done = True
    os._exit(0)  # the services that targets started still have threads


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("targets", nargs="*", choices=TARGETS, help="all, unless some are named")
    parser.add_argument("--seconds", type=float, default=600, help="of CPU, for each target")
    parser.add_argument("--seed", type=int, default=0, help="of the first case; the next ones count up")
    parser.add_argument("--cases", type=int, help="stop each target after so many")
    options = parser.parse_args()
    os.environ["NUMBA_BOUNDSCHECK"] = "1"  # read when Numba is imported
    processes = multiprocessing.get_context("fork")  # no library is loaded yet, so there is no thread
    tallies = {target: processes.RawValue(Tally) for target in options.targets or TARGETS}
    print("| target | CPU seconds | inputs | past the first check | faults |\n|" + " --- |" * 5, flush=True)
    while True:
        with tempfile.TemporaryDirectory() as scratch:
            process = processes.Process(target=run_targets, args=(tallies, scratch, options))
            process.start()
            process.join()
        target, tally = next((pair for pair in tallies.items() if pair[1].in_case), (None, None))
        if tally is None:
            return int(process.exitcode != 0 or any(tally.faults for tally in tallies.values()))
        tally.faults, tally.in_case = tally.faults + 1, False
        seed = options.seed + tally.cases - 1
        print(f"{target}: crash or hang with seed {seed}, status {process.exitcode}", file=sys.stderr)


if __name__ == "__main__":
    sys.exit(main())
