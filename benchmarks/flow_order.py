"""Scores incidents on generated scenes as packets, as flow files, and from live flow sources.

    python benchmarks/flow_order.py [--split report] [--scenes 60]

Flow records come in the order that Zeek's timeouts give, and live ones in rounds of 5 s. An attack is found
when an incident has its class and names its attacker or victim.
Every other scene has no attack, so its incidents are false.
"""

import argparse
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

import flow_files
import numpy as np
import pyarrow as pa
from detection import SEEDS

from greywatch import Detector
from greywatch.incidents import find_incidents
from greywatch_sensor.flowlogs.flow import NETFLOW, ZEEK, joined
from greywatch_sensor.flowlogs.logs import LogReader
from greywatch_sensor.flowlogs.meter import FlowMeter
from greywatch_sensor.meter import MeterSettings
from greywatch_sensor.netflow.collector import Collector
from greywatch_sensor.packets import SECOND
from greywatch_sensor.reading import Reading
from greywatch_sensor.remarks import Remarks
from greywatch_training.traffic import dataset, scenarios

SETTINGS = MeterSettings(schemas=("live",))


def in_rounds(kind, flows, arrivals):
    meter, rounds = FlowMeter(kind, SETTINGS), arrivals // (5 * SECOND)
    for number in range(rounds[0], rounds[-1] + 1):
        yield from meter.feed(flows[slice(*np.searchsorted(rounds, [number, number + 1]))])
        yield from meter.end_round()
    yield from meter.flush()


def ways(scene, folder):
    scene.write(folder / "packets")
    yield "packets", Reading([folder / "packets"], SETTINGS)
    rows = flow_files.connections_of(scene)
    arrivals = flow_files.written_at(rows)
    for name, write in (
        ("Zeek", flow_files.write_zeek_tsv),
        ("EVE", flow_files.write_eve),
        ("NetFlow", flow_files.write_netflow),
    ):
        write(rows, folder / name)
        yield f"{name} file", Reading([folder / name], SETTINGS)
    flows = LogReader("", ZEEK, Counter(), Remarks()).read((folder / "Zeek").read_bytes())
    yield "Zeek, live", in_rounds(ZEEK, flows, arrivals)
    collector = Collector(Counter(), Remarks())
    for datagram in flow_files.v9_datagrams(rows):
        collector.add(datagram, "192.0.2.1", 1)
    directions = np.int64(rows["src"]["packets"] > 0) + (rows["dst"]["packets"] > 0)
    yield "NetFlow, live", in_rounds(NETFLOW, joined(list(collector.flows())), arrivals.repeat(directions))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--split", choices=SEEDS, default="develop")
    parser.add_argument("--scenes", type=int, default=60)
    arguments = parser.parse_args()
    detector = Detector.load("live")
    attacks, found, false = Counter(), defaultdict(Counter), defaultdict(list)
    for number in range(arguments.scenes):
        scene = scenarios.empty_scene(np.random.default_rng([SEEDS[arguments.split], number]))
        scenarios.play_some(scene, scenarios.ORDINARY, 8, largest=2500)
        scenarios.play_some(scene, scenarios.ATTACKS, 3 * (number % 2), largest=2500)
        truths = [
            dataset.truth_of(e) for e in scene.episodes if e.label != "normal" and e.sides[0] and not e.ipv6
        ]
        attacks.update(truth.label for truth in truths)
        with tempfile.TemporaryDirectory() as folder:
            for way, batches in ways(scene, Path(folder)):
                incidents = find_incidents(
                    pa.Table.from_batches(batches).combine_chunks().to_batches(), detector
                )
                found[way].update(truth.label for truth in truths if any(names(i, truth) for i in incidents))
                false[way] += [incident.summary for incident in incidents if not number % 2]
    for way, counts in found.items():
        shares = ", ".join(f"{label} {counts[label]} of {attacks[label]}" for label in sorted(attacks))
        print(f"{way}: {shares}; {len(false[way])} false incidents", *false[way][:5], sep="\n  ")


def names(incident, truth):
    same = incident.source == truth.attacker if truth.attacker else incident.target == truth.victim
    return same and incident.label == truth.label


if __name__ == "__main__":
    main()
