"""Scores incidents on the public captures after softflowd has reduced them to NetFlow v5, v9 and IPFIX.

    python benchmarks/flow_detection.py --split report [--options "-s 10"]

A scan or flood agrees when its exports give the class of the largest incident that its packets give.
Develop on `--split develop`; `report` chooses nothing.
"""

import argparse
import tempfile
from collections import defaultdict
from pathlib import Path

from detection import SLIGHT, whole
from flow_exporter import VERSIONS, export, plain_pcap
from public_data import DATA, captures

from greywatch import Detector
from greywatch.incidents import find_incidents
from greywatch_sensor.meter import MeterSettings
from greywatch_sensor.reading import reading_for

SMALL = MeterSettings(max_connections=100_000)


def incidents_of(path, detector):
    return find_incidents(reading_for(detector, [path], SMALL).until_damage(), detector)


def main_class(incidents):
    return max(incidents, key=lambda incident: incident.flows).label if incidents else None


def by_version(row, detector, options):
    """None for a version in which softflowd exports nothing, as of IPv6 in v5."""
    with tempfile.TemporaryDirectory() as folder:
        capture, exports = Path(folder) / "in.pcap", Path(folder) / "out.pcap"
        plain_pcap(whole(DATA / row["path"]), capture)
        return {
            version: incidents_of(exports, detector) if export(capture, exports, *words, *options) else None
            for version, words in VERSIONS.items()
        }


def score_attacks(rows, detector, options):
    agreed = defaultdict(list)
    for row in rows:
        expected = main_class(incidents_of(DATA / row["path"], detector))
        found = {version: main_class(found) for version, found in by_version(row, detector, options).items()}
        counts = row["label"] in ("Probe", "DoS") and not any(word in row["path"] for word in SLIGHT)
        shown = ", ".join(f"{version} {label}" for version, label in found.items())
        print(
            f"{Path(row['path']).name}: packets {expected}; {shown}{'' if counts else ' (not counted)'}",
            flush=True,
        )
        for version, label in found.items() if counts else ():
            agreed[version].append(label == expected)
    for version, results in agreed.items():
        print(f"scans and floods, {version}: {sum(results)} of {len(results)} agree")


def score_ordinary(rows, detector, options):
    exported, alarms = defaultdict(int), defaultdict(list)
    for row in rows:
        for version, incidents in by_version(row, detector, options).items():
            exported[version] += incidents is not None
            if incidents:
                alarms[version].append(f"  {row['path']}: {incidents[0].summary}")
    for version, count in exported.items():
        print(
            f"ordinary captures, {version}: {len(alarms[version])} alarmed of {count} exported",
            *alarms[version],
            sep="\n",
        )


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--split", choices=("develop", "report"), default="develop")
    parser.add_argument("--parts", nargs="+", choices=("attack", "benign"), default=("attack", "benign"))
    parser.add_argument("--options", type=str.split, default=[], help="more for softflowd")
    arguments = parser.parse_args()
    detector = Detector.load("live")
    for part, score in (("attack", score_attacks), ("benign", score_ordinary)):
        if part in arguments.parts:
            chosen = [row for row in captures(arguments.split, part) if row["label"] != "mixed"]
            score(chosen, detector, arguments.options)


if __name__ == "__main__":
    main()
