"""Holds `greywatch serve` under full load, overload, and slow and vanishing clients. Linux only; two cores.

    python benchmarks/endurance.py [load|overload|slow]... [--minutes 20]

Each part starts a service of its own with default settings, on loopback and on one core, and loads it from
another. It prints a table, and the exit status is 1 if any row of it fails.
"""

import argparse
import logging
import os
import resource
import sys

import uvloop
from enduring import full_load, overload, slow_clients
from enduring.posts import metered_records
from enduring.service import started
from processes import LOAD_CORE

PARTS = {"load": full_load.run, "overload": overload.run, "slow": slow_clients.run}
VERDICTS = {True: "yes", False: "**no**", None: ""}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", choices=PARTS, help="all, unless some are named")
    parser.add_argument("--minutes", type=float, default=20, help="of full load")
    parser.add_argument("--overload-seconds", type=float, default=30, help="for each kind of request")
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    os.sched_setaffinity(0, {int(LOAD_CORE)})
    records, failed = metered_records(), False
    print("| part | what | measured | must be | holds |\n|" + " --- |" * 5, flush=True)
    for part in options.parts or PARTS:
        with started() as service:
            findings = [*uvloop.run(PARTS[part](service, records, options)), service.logged_errors()]
        for what, measured, must_be, holds in findings:
            print(f"| {part} | {what} | {measured} | {must_be} | {VERDICTS[holds]} |", flush=True)
            failed |= holds is False
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
