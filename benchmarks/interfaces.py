"""Times every interface beside its peer, in one run and with peak memory. Linux only, on two cores or more.

    python benchmarks/interfaces.py FOLDER [--only PART...] [--rounds 5] [--chart FILE]

FOLDER keeps the inputs and the peer's model for the next run. It needs KDD99's files under
GREYWATCH_TEST_DATA, and wrk, argus and GNU time. The live part also needs root, iproute2 and tcpdump.
"""

import argparse
import compileall
import logging
from functools import partial
from pathlib import Path

import agreement
import commands
import endpoint
import library
import live_loss
import standings
import workload

PARTS = ("library", "explain", "service", "classify", "detect", "help", "accuracy", "live")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--records", type=Path, default=workload.TEST, help="a gzip file in KDD99's form")
    parser.add_argument("--chart", type=Path, help="where to draw the ratios")
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    folder, rounds = options.folder.absolute(), options.rounds
    folder.mkdir(parents=True, exist_ok=True)
    # pip compiles what it installs, but not a checkout.
    for package in ("greywatch", "sensor", "service", "training"):
        compileall.compile_dir(Path(__file__).parents[1] / package, quiet=1)
    workload.prepare(folder, options.records)
    compared = {
        "library": partial(library.standings, "classify"),
        "explain": partial(library.standings, "explain"),
        "service": endpoint.standings,
        "classify": partial(commands.classify, file=options.records),
        "detect": commands.detect,
    }
    rows = []
    print(standings.HEADER)
    for part in filter(compared.__contains__, options.only):
        for standing in compared[part](folder, rounds):
            rows.append(standing)
            print(standing.row(), flush=True)
    if options.chart:
        standings.draw(rows, options.chart)
    if "help" in options.only:
        print(f"\n{commands.help_line(rounds)}", flush=True)
    if "accuracy" in options.only:
        print("", *agreement.lines(options.records), sep="\n", flush=True)
    if "live" in options.only:
        print()
        live_loss.print_rates(folder)


if __name__ == "__main__":
    main()
