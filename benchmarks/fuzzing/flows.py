"""Fuzzes Zeek logs, Suricata's EVE and NetFlow, as far as the finished records."""

import struct
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from random import Random

import flow_files
import numpy as np
import pyarrow as pa
from public_data import DATA

from fuzzing import Case
from fuzzing.metered import SMALL, bounds_are_checked, check_records
from fuzzing.mutation import mutate, mutate_text
from greywatch.errors import FormatError
from greywatch_sensor.flowlogs.flow import NETFLOW
from greywatch_sensor.flowlogs.meter import FlowMeter
from greywatch_sensor.netflow.collector import Collector
from greywatch_sensor.reading import Reading
from greywatch_sensor.remarks import Remarks
from greywatch_training.traffic import scenarios

LINES = 40  # of each log
# Templates with a reverse, a variable and an enterprise field, and of options; then a record of each.
IPFIX = bytes.fromhex(
    "000a00c0 6553f164 00000000 00000001"
    "0002003c 0100000b 001b0010 001c0010 00040001 00020004 00010008 00060002 00160004 00150004"
    "80020004 00007279 0052ffff 80010002 00000009"
    "00030016 01010003 0001008f 000400a0 00080022 0002"
    "01010012 00000001 0000018b cfe56800 000a"
    "0100004c" + "20010db8" * 7 + "00000001 06 00000006 000000000000026c 001b 00000100 00000200"
    "00000007 ff0007 65746830303030 0000 00"
)


def zeek(folder: Path) -> Case:
    return _logs(folder, "*conn*", flow_files.write_zeek_tsv, flow_files.write_zeek_json)


def eve(folder: Path) -> Case:
    return _logs(folder, "eve*", flow_files.write_eve)


def netflow(folder: Path) -> Case:
    datagrams = [
        IPFIX,
        *flow_files.v9_datagrams(_connections()),
        struct.pack(">HHII12x", 5, 3, 10**6, 10**9) + bytes(range(144)),
    ]
    flow_files.write_exports(datagrams, folder / "exports")
    originals = [path.read_bytes() for path in (folder / "exports", *sorted(DATA.glob("flowlogs/*/*.pcap")))]

    def case(random: Random) -> tuple[int, int]:
        original = random.choice(originals)
        _check_file(mutate(original, random, len(original)), folder)
        return _check_datagrams(datagrams, random)

    return case


def _logs(folder: Path, public: str, *writers: Callable[[np.ndarray, Path], None]) -> Case:
    rows, originals = _connections(), []
    for write in writers:
        write(rows, folder / "own")
        originals.append((folder / "own").read_bytes())
    for path in sorted(DATA.glob(f"flowlogs/*/{public}")):
        lines = path.read_bytes().splitlines(keepends=True)
        originals.append(b"".join(lines[:10] + lines[10 :: len(lines) // LINES + 1]))

    def case(random: Random) -> tuple[int, int]:
        share = random.choice((0, 0.1, 0.5))  # a bad line is only skipped, so one file can try many
        lines = [
            mutate_text(line, random) if line[:1] != b"#" and random.random() < share else line
            for line in random.choice(originals).splitlines(keepends=True)
        ]
        return 1, _check_file(mutate_text(b"".join(lines), random), folder)

    return case


def _connections() -> np.ndarray:
    assert bounds_are_checked()
    scene = scenarios.empty_scene(np.random.default_rng(0))
    scenarios.play_some(scene, scenarios.ORDINARY, 10, largest=200)
    rows = flow_files.connections_of(scene)
    return rows[:: len(rows) // LINES]


def _check_file(content: bytes, folder: Path) -> bool:
    """Whether it gave a record."""
    (scratch := folder / "mutant").write_bytes(content)
    reading = Reading([scratch], SMALL)
    table = pa.Table.from_batches(list(reading.until_damage()), reading.empty_batch().schema)
    assert reading.damage is None or isinstance(reading.damage, FormatError)
    check_records(table, reading.counters()["connections"])
    return len(table) > 0


def _check_datagrams(datagrams: list[bytes], random: Random) -> tuple[int, int]:
    """As a socket gives them, with no test of their structure first."""
    counters, batches = Counter(), []
    collector, meter = Collector(counters, Remarks()), FlowMeter(NETFLOW, SMALL)
    for _ in range(5):
        for datagram in random.choices(datagrams, k=40):
            mutant = mutate(datagram, random, random.choice((100, 2000)))
            collector.add(mutant, "192.0.2.1", random.randrange(3))
        batches += [batch for flows in collector.flows() for batch in meter.feed(flows)]
        batches += meter.end_round()
    batches += meter.flush()
    check_records(pa.Table.from_batches(batches), meter.counters()["connections"])
    return 200, 200 - counters["bad_datagrams"]
