"""Times whole `greywatch detect` processes on a million generated connections, in each flow format.

    python benchmarks/flow_speed.py FOLDER [--formats zeek.log] [--rounds 3]

The files are written to FOLDER unless they are there already: a generated office day with 40 attacks,
repeated on following days.
"""

import argparse
from functools import cache
from pathlib import Path

import flow_files
import numpy as np
from capture_speed import show
from processes import GREYWATCH, in_turns

from greywatch_sensor.packets import SECOND

CONNECTIONS = 1_000_000
WRITERS = {
    "zeek.log": flow_files.write_zeek_tsv,
    "zeek.json": flow_files.write_zeek_json,
    "eve.json": flow_files.write_eve,
    "netflow.pcap": flow_files.write_netflow,
}


@cache
def connections():
    from greywatch_training.traffic import scenarios

    scene = scenarios.office_day([0], connections=200_000)
    scenarios.play_some(scene, scenarios.ATTACKS, 40)
    day = flow_files.connections_of(scene)
    rows = day[np.arange(CONNECTIONS) % len(day)]
    for time in ("first", "last"):
        rows[time] += np.arange(CONNECTIONS) // len(day) * 86400 * SECOND
    return rows


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--formats", nargs="+", choices=WRITERS, default=list(WRITERS))
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    for name in arguments.formats:
        if not (path := arguments.folder / name).exists():
            WRITERS[name](connections(), path)
        (run,) = in_turns([[*GREYWATCH, "detect", path, "--device", "cpu"]], arguments.rounds)
        print(f"  {CONNECTIONS / show(name, run).wall:,.0f} flows/s, of {path.stat().st_size / 1e6:.0f} MB")


if __name__ == "__main__":
    main()
