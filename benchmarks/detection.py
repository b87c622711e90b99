"""Scores incidents on public captures and on generated traffic, for `live` and for three others.

    python benchmarks/detection.py --split report [--judges live kdd99 xgboost rule] [--parts ...]

An attack counts as found when an incident has its class and, if it has one attacker, names that address.
Every judge's verdicts pass the same incident rules. Develop on `--split develop`; `report` chooses nothing.
"""

import argparse
import ipaddress
import statistics
import tempfile
from collections import Counter, defaultdict
from itertools import chain
from pathlib import Path

import numpy as np
from public_data import DATA, captures

from greywatch import Detector, live
from greywatch.incidents import Watch
from greywatch.kdd99 import CLASSES
from greywatch.verdicts import Verdicts
from greywatch_sensor.captures import read_frames
from greywatch_sensor.frames import Frames
from greywatch_sensor.meter import Meter
from greywatch_training.traffic import dataset, scenarios

SEEDS = {"develop": 1000, "report": 2000}  # training uses 0
SLIGHT = ("nmap-vsn", "hydra")  # too slight to require a detection
EITHER = ("lucid", "ntopng")  # floods over thousands of ports, for which Probe is as fair as DoS
HOSTS_A_MERGE = 3  # ordinary captures that each attack is merged into, one at a time
SCENES_A_FAMILY = 10
PARTS = ("attacks", "merged", "ordinary", "generated", "office")


def matrix_of(table):
    return np.column_stack([dataset.numbers_of(table[name]) for name in live.SCHEMA.names]).astype("f4")


def boosted(scenes):
    """Default XGBoost on every `live` feature, from the scenes that the shipped bundle trained on."""
    import xgboost

    table = dataset.labelled_scenes(range(scenes), 0)
    model = xgboost.XGBClassifier().fit(matrix_of(table.columns), table.labels(CLASSES))
    return lambda batch: Verdicts.of(CLASSES, model.predict_proba(matrix_of(batch)))


def rule(batch):
    """The thresholds that one would write first."""
    f = dict(zip(live.SCHEMA.names, matrix_of(batch).T, strict=True))
    logins = np.isin(f["port_use"], [live.PORT_USES.index(use) for use in ("ssh", "login", "desktop")])
    tests = {
        "U2R": f["shell"] == live.SHELLS.index("seized"),
        "Probe": ((f["pair_ports_long"] >= 15) & (f["pair_failed_long"] >= 0.5))
        | ((f["sweep_hosts_long"] >= 25) & (f["sweep_failed_long"] >= 0.5)),
        "DoS": (f["service_failed_short"] >= 200)
        | (f["dst_packet_rate"] >= 2000)
        | (f["fragment_faults"] > 0),
        "R2L": (f["sweep_logins_long"] >= 5) | (logins & (f["repeats_long"] >= 8)),
    }
    labels = np.select(list(tests.values()), [CLASSES.index(name) for name in tests], 0)
    return Verdicts.of(CLASSES, np.eye(len(CLASSES), dtype="f4")[labels])


def watched(blocks, judges):
    """Each judge's Watch after these frames, and the number of connections."""
    meter = Meter()
    watches = {name: Watch(judge if isinstance(judge, Detector) else None) for name, judge in judges.items()}
    for frames in chain(blocks, [None]):
        for batch in meter.flush() if frames is None else meter.feed(frames):
            for name, judge in judges.items():
                watches[name].add(batch, None if isinstance(judge, Detector) else judge(batch))
    return watches, meter.counters()["connections"]


def whole(path):
    blocks = [(frames.data.copy(), frames.index.copy()) for frames in read_frames(path)]
    start = 0
    for data, index in blocks:
        index["offset"] += start
        start += len(data)
    return Frames(*map(np.concatenate, zip(*blocks, strict=True)))


def merged(attack, ordinary):
    """The attack begins at the ordinary capture's middle packet."""
    index = attack.index.copy()
    index["offset"] += len(ordinary.data)
    index["time"] += np.sort(ordinary.index["time"])[len(ordinary.index) // 2] - index["time"][0]
    index = np.concatenate([ordinary.index, index])
    return Frames(
        np.concatenate([ordinary.data, attack.data]), index[np.argsort(index["time"], kind="stable")]
    )


class Attacks:
    def __init__(self):
        self.results = defaultdict(list)

    def add(self, name, watches, labels, attacker):
        for judge, watch in watches.items():
            incidents = watch.incidents()
            found = any(i.label in labels and attacker in (None, i.source) for i in incidents)
            self.results[judge].append((name, found, len(incidents)))

    def show(self, title):
        for judge, results in self.results.items():
            counts = [count for _, _, count in results]
            missed = Counter(name for name, found, _ in results if not found)
            print(
                f"{title}, {judge}: {len(results) - missed.total()} of {len(results)}; incidents median "
                f"{statistics.median(counts):g}, most {max(counts)}; missed: {dict(missed) or 'none'}",
                flush=True,
            )


def truth_of(row):
    labels = ("DoS", "Probe") if any(word in row["path"] for word in EITHER) else (row["label"],)
    try:
        return labels, str(ipaddress.ip_address(row["attacker_ip"]))
    except ValueError:
        return labels, None


def score_attacks(rows, ordinary, judges):
    """With `ordinary` captures, each attack is merged into each of them."""
    required, slight = Attacks(), Attacks()
    for row in rows:
        name, attack = Path(row["path"]).name.partition(".pcap")[0], whole(DATA / row["path"])
        for frames in [merged(attack, host) for host in ordinary] or [attack]:
            tally = slight if any(word in name for word in SLIGHT) else required
            tally.add(name, watched([frames], judges)[0], *truth_of(row))
    required.show("merged attack captures" if ordinary else "attack captures")
    slight.show("  too slight to require")


def score_ordinary(rows, judges):
    alarmed, flagged, connections = defaultdict(list), defaultdict(Counter), Counter()
    for row in rows:
        source = row["path"].split("/")[2]
        watches, count = watched(read_frames(DATA / row["path"]), judges)
        connections[source] += count
        for judge, watch in watches.items():
            flagged[judge][source] += watch.flagged.total()
            alarmed[judge] += [Path(row["path"]).name] * bool(watch.incidents())
    for judge in judges:
        mean = statistics.mean(flagged[judge][source] / count for source, count in connections.items())
        by_source = ", ".join(
            f"{source} {flagged[judge][source]}/{count}" for source, count in connections.items()
        )
        print(
            f"ordinary captures, {judge}: {len(alarmed[judge])} of {len(rows)} alarmed {alarmed[judge][:12]}"
        )
        print(f"  connections flagged, mean over sources {mean:.3%}: {by_source}", flush=True)


def watched_scene(scene, judges):
    with tempfile.TemporaryDirectory() as folder:
        scene.write(capture := Path(folder) / "scene.pcap")
        return watched(read_frames(capture), judges)


def scenes_of(families, seed, background):
    for number, family in enumerate(families):
        for repeat in range(SCENES_A_FAMILY):
            scene = scenarios.empty_scene(np.random.default_rng([seed, number, repeat, background]))
            scenarios.play_some(scene, scenarios.ORDINARY, background, largest=2500)
            episode = scene.play(family, 2000)
            if episode.sides[0] or family.label == "normal":  # a capture of the replies alone holds no attack
                yield scene, dataset.truth_of(episode)


def score_generated(seed, judges):
    for title, families in (("known", scenarios.ATTACKS), ("unseen", scenarios.UNSEEN_ATTACKS)):
        for background in (0, 4):
            tally = Attacks()
            for scene, truth in scenes_of(families, seed, background):
                tally.add(truth.family, watched_scene(scene, judges)[0], (truth.label,), truth.attacker)
            tally.show(
                f"generated attacks, {title} families, {'amid ordinary traffic' if background else 'alone'}"
            )
    for title, families in (("known", scenarios.ORDINARY), ("unseen", scenarios.UNSEEN_ORDINARY)):
        alarmed, count = {judge: Counter() for judge in judges}, 0
        for scene, truth in scenes_of(families, seed, 0):
            count += 1
            for judge, watch in watched_scene(scene, judges)[0].items():
                alarmed[judge][truth.family] += bool(watch.incidents())
        for judge, names in alarmed.items():
            print(f"{title} ordinary, {judge}: {names.total()} of {count} alarmed {dict(+names)}")


def score_office(seed, judges):
    watches, connections = watched_scene(scenarios.office_day([seed]), judges)
    for judge, watch in watches.items():
        incidents = watch.incidents()
        print(
            f"office, {judge}: {len(incidents)} incidents, {watch.flagged.total()} of {connections:,} flagged"
        )
        print(*(f"  {incident.summary}\n" for incident in incidents[:8]), sep="", end="", flush=True)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--split", choices=SEEDS, default="develop")
    parser.add_argument("--judges", nargs="+", default=["live"], help="bundles, xgboost or rule")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--scenes", type=int, default=5700, help="for XGBoost to train on")
    options = parser.parse_args()
    others = {"xgboost": lambda: boosted(options.scenes), "rule": lambda: rule}
    judges = {name: others[name]() if name in others else Detector.load(name) for name in options.judges}

    attacks = [row for row in captures(options.split, "attack") if row["label"] in CLASSES]
    ordinary = captures(options.split, "benign")
    if "attacks" in options.parts:
        score_attacks(attacks, [], judges)
    if "merged" in options.parts:
        busiest = {
            row["path"].split("/")[2]: row for row in sorted(ordinary, key=lambda r: int(r["connections"]))
        }
        hosts = sorted(busiest.values(), key=lambda row: -int(row["connections"]))[:HOSTS_A_MERGE]
        score_attacks(attacks, [whole(DATA / row["path"]) for row in hosts], judges)
    if "ordinary" in options.parts:
        score_ordinary(ordinary, judges)
    if "generated" in options.parts:
        score_generated(SEEDS[options.split], judges)
    if "office" in options.parts:
        score_office(SEEDS[options.split], judges)


if __name__ == "__main__":
    main()
