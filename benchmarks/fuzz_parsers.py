"""Fuzzes the readers of captures, flow logs and NetFlow, and the meters, with Numba's bounds checks on.

    python benchmarks/fuzz_parsers.py [SECONDS [SEED]]

It mutates frames, lines, datagrams and files of its own making, and the public ones where they are present.
A read out of bounds, an error other than FormatError, or input unaccounted for stops it, naming the seed.
"""

import logging
import os
import re
import struct
import sys
import tempfile
import time
from collections import Counter
from itertools import count
from pathlib import Path
from random import Random

os.environ["NUMBA_BOUNDSCHECK"] = "1"  # read when Numba is imported

import flow_files
import numpy as np
import pyarrow as pa
from large_captures import DATA
from scapy.layers import inet, inet6, l2, ppp, vxlan
from scapy.utils import PcapNgWriter, wrpcap

from greywatch import kdd99, live
from greywatch.errors import FormatError
from greywatch_sensor.captures import read_frames
from greywatch_sensor.decode.links import READABLE_LINKS
from greywatch_sensor.flowlogs.flow import NETFLOW
from greywatch_sensor.flowlogs.meter import FlowMeter
from greywatch_sensor.frames import Frames, pack_frames
from greywatch_sensor.jit import jit
from greywatch_sensor.machine import be32
from greywatch_sensor.meter import Meter, MeterSettings
from greywatch_sensor.netflow.collector import Collector
from greywatch_sensor.packets import FATES
from greywatch_sensor.reading import Reading
from greywatch_sensor.remarks import Remarks

EDGES = (0, 1, 4, 5, 6, 8, 17, 20, 41, 43, 44, 47, 0x45, 0x4F, 0x60, 0x7F, 0x80, 0xF0, 0xFA, 0xFF)
STEPS = (0, 0, 10**3, 10**6, 10**6, 10**8, 10**9, 10**10, -(10**9), -(10**11))
SMALL = MeterSettings(max_connections=64, max_half_open=8, max_datagrams=4, key_by_vlan=True)
WORDS = (
    b"",
    b"-",
    b"-1",
    b"1e999",
    b"nan",
    b"null",
    b"[]",
    b"{}",
    b"::",
    b"9" * 30,
    b"\xff",
    b"\\ud800",
    b"\n#fields\t",
)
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


def own_packets() -> list:
    """One or more of every header that the decoder reads."""
    ether = l2.Ether(src="02:00:00:00:00:01", dst="02:00:00:00:00:02")
    ip, ip6 = inet.IP(src="192.0.2.1", dst="192.0.2.2"), inet6.IPv6(src="2001:db8::1", dst="2001:db8::2")
    tcp, udp = inet.TCP(sport=40000, dport=80, flags="S"), inet.UDP(sport=40000, dport=53) / bytes(40)
    inner = bytes(ether / ip / tcp)
    talk = b"\xff\xfa\x18\x00x\xff\xf0USER root\r\n530 no\r\nlogin: su\r\nGET /etc/passwd\r\n# "
    carried = [
        *(
            ip / inet.TCP(sport=a, dport=b, flags="PA") / talk[skip:]
            for skip in (0, 37)
            for port in (21, 23, 25, 80, 110, 143, 513)
            for a, b in ((40000, port), (port, 40000))
        ),
        *(ip / tcp, ip6 / udp, ip / inet.ICMP(), ip / ip6 / tcp, ip6 / ip / udp),
        ip / inet.ICMP(type=3, code=3) / ip / udp,
        ip6 / inet6.ICMPv6DestUnreach() / ip6 / udp,
        ip6 / inet6.IPv6ExtHdrHopByHop() / inet6.IPv6ExtHdrRouting() / inet6.IPv6ExtHdrDestOpt() / tcp,
        *inet.fragment(ip / tcp / bytes(16), 8),
        *inet.fragment(ip / l2.GRE(proto=0x6558) / inner, 64),
        *inet6.fragment6(ip6 / inet6.IPv6ExtHdrFragment(id=1) / udp, 72),
        *(l2.Dot1AD() / l2.Dot1Q() / ip / udp, ppp.PPPoE() / ppp.PPP() / ip / tcp),
        ip / inet.UDP(sport=1, dport=4789) / vxlan.VXLAN(flags=8) / inner,
        ip / inet.UDP(sport=1, dport=6081) / (bytes.fromhex("010065580000010000000000") + inner),
        ip / inet.UDP(sport=1, dport=37008) / (bytes.fromhex("010000010a01000001") + inner),
        ip / inet.UDP(sport=1, dport=2152) / (bytes.fromhex("34ff0030000000010000008501000000") + inner[14:]),
        ip / l2.GRE(proto=0x88BE, seqnum_present=1) / (bytes(8) + inner),
        ip / l2.GRE(proto=0x22EB, key_present=1) / (bytes(12) + inner),
        ip / l2.GRE(proto=0x8847) / (bytes.fromhex("0000104000001140") + inner[14:]),
    ]
    return [ether / packet for packet in carried] + [
        l2.Dot3(bytes(12) + b"\0\x30") / l2.LLC() / l2.SNAP() / ip / tcp
    ]


def seed_files(folder: Path) -> list[Path]:
    packets = own_packets()
    for number, packet in enumerate(packets):
        packet.time = 1000 + number / 100
    wrpcap(str(folder / "own.pcap"), packets, linktype=1)
    wrpcap(str(folder / "own.pcap.gz"), packets, linktype=1, gz=True, endianness=">")
    with PcapNgWriter(str(folder / "own.pcapng")) as writer:
        writer.write(packets[:-1])
    public = [path for path in sorted(DATA.glob("captures/formats/*/*")) if path.stat().st_size < 30_000]
    return [*sorted(folder.iterdir()), *public]


def mutate(original: bytes, random: Random, reach: int) -> bytes:
    data = bytearray(original)
    for _ in range(random.choice((0, 1, 1, 2, 4))):
        at = random.randrange(min(len(data), reach) or 1)
        match random.randrange(6):
            case 0:
                del data[at:]
            case 1:
                del data[at : at + random.choice((1, 2, 4, 8))]
            case 2:
                data[at:at] = data[max(at - random.choice((4, 8, 20)), 0) : at] * random.choice((1, 2, 40))
            case 3:
                data[at : at + 4] = struct.pack(
                    random.choice("<>") + "I", random.choice((0, 12, 2**31, 2**32 - 1))
                )
            case _:
                data[at : at + 1] = bytes([random.choice((*EDGES, random.randrange(256)))])
    return bytes(data)


def check(blocks: list[Frames]) -> None:
    meter = Meter(SMALL)
    batches = [batch for frames in blocks for batch in meter.feed(frames)] + list(meter.flush())
    table, counters = pa.Table.from_batches(batches, meter.empty_batch().schema), meter.counters()
    final = table.filter(table["final"])
    assert counters["packets"] == sum(len(frames.index) for frames in blocks) == sum(map(counters.get, FATES))
    assert (
        counters["metered"] == final["src_packets"].to_numpy().sum() + final["dst_packets"].to_numpy().sum()
    )
    check_records(table, counters["connections"])


def check_records(table: pa.Table, connections: int) -> None:
    table.validate(full=True)
    finals = table.filter(table["final"])["flow_id"].to_pylist()
    assert len(finals) == len(set(finals)) == connections
    for field in (*kdd99.SCHEMA.fields, *live.SCHEMA.fields):
        if field.kind != "category":
            values, high = (
                table[field.name].drop_null().to_numpy(),
                1 if field.kind == "boolean" else field.high or np.inf,
            )
            assert ((values >= 0) & (values <= high)).all(), field.name


def fuzz_frames(frames: list[tuple[bytes, int]], random: Random) -> int:
    now, rows, chosen = 10**18, [], random.sample(frames, 40)
    for frame, link in random.choices(chosen, k=3000):
        now += random.choice(STEPS) if random.random() < 0.05 else 1000
        stamp = now if random.random() < 0.999 else random.choice((-(2**63), 0, 2**63 - 1))
        length = len(frame) if random.random() < 0.9 else random.choice((0, 2**16, 2**32 - 1))
        rows.append(
            (
                mutate(frame, random, 160),
                length,
                stamp,
                link if random.random() < 0.9 else random.choice(READABLE_LINKS),
            )
        )
    check([pack_frames(rows[first : first + 700]) for first in range(0, len(rows), 700)])
    return len(rows)


def fuzz_file(original: bytes, scratch: Path, random: Random) -> None:
    scratch.write_bytes(mutate(original, random, random.choice((200, len(original)))))
    check(blocks_before_damage(scratch))


def blocks_before_damage(path: Path) -> list[Frames]:
    blocks = []
    try:
        for frames in read_frames([path]):
            assert (frames.index["offset"] + frames.index["captured"] <= len(frames.data)).all()
            blocks.append(frames)
    except FormatError:
        pass
    return blocks


def seed_flows(folder: Path) -> tuple[list[bytes], list[bytes]]:
    """Files of flows in each format, and datagrams."""
    from greywatch_training.traffic import scenarios

    scene = scenarios.empty_scene(np.random.default_rng(0), 0)
    scenarios.play_some(scene, scenarios.ORDINARY, 10, largest=200)
    rows = flow_files.connections_of(scene)
    rows = rows[:: len(rows) // 40]
    datagrams = [
        IPFIX,
        *flow_files.v9_datagrams(rows),
        struct.pack(">HHII12x", 5, 3, 10**6, 10**9) + bytes(range(144)),
    ]
    flow_files.write_exports(datagrams, folder / "exports")
    for write in (flow_files.write_zeek_tsv, flow_files.write_zeek_json, flow_files.write_eve):
        write(rows, folder / write.__name__)
    paths = [*sorted(folder.iterdir()), *sorted(DATA.glob("flowlogs/*/*"))]
    return [path.read_bytes() for path in paths if path.stat().st_size < 30_000], datagrams


def fuzz_flow_file(original: bytes, scratch: Path, random: Random) -> None:
    pieces = re.split(rb'([\t\n",]|": ?)', original)
    for _ in range(random.choice((0, 1, 10))):
        pieces[random.randrange(len(pieces))] = random.choice(WORDS)
    scratch.write_bytes(mutate(b"".join(pieces), random, len(original)))
    reading = Reading([scratch], SMALL)
    batches = list(reading.until_damage())
    assert reading.damage is None or isinstance(reading.damage, FormatError)
    check_records(
        pa.Table.from_batches(batches, reading.empty_batch().schema), reading.counters()["connections"]
    )


def fuzz_datagrams(datagrams: list[bytes], random: Random) -> None:
    """As a socket gives them, with no test of their structure first."""
    collector, meter, batches = Collector(Counter(), Remarks()), FlowMeter(NETFLOW, SMALL), []
    for _ in range(5):
        for datagram in random.choices(datagrams, k=40):
            collector.add(
                mutate(datagram, random, random.choice((100, 2000))), "192.0.2.1", random.randrange(3)
            )
        batches += [batch for flows in collector.flows() for batch in meter.feed(flows)]
        batches += meter.end_round()
    batches += meter.flush()
    check_records(pa.Table.from_batches(batches), meter.counters()["connections"])


@jit
def read_word(data, at):
    return be32(data, at)


def bounds_are_checked() -> bool:
    try:
        read_word(np.zeros(8, np.uint8), 5)
    except IndexError:
        return True
    return False


def main(seconds: int = 60, first_seed: int = 0) -> None:
    logging.disable(logging.WARNING)
    assert bounds_are_checked()
    with tempfile.TemporaryDirectory() as folder:
        paths = seed_files(Path(folder))
        files = [path.read_bytes() for path in paths]
        frames = [
            (data[offset : offset + captured].tobytes(), link)
            for path in paths
            for data, index in blocks_before_damage(path)
            for offset, captured, _, _, link in index[:60].tolist()
        ]
        (Path(folder) / "flows").mkdir()
        flow_logs, datagrams = seed_flows(Path(folder) / "flows")
        Meter.warm_up()
        for original in flow_logs:  # which compiles the rest
            fuzz_flow_file(original, Path(folder) / "mutant", Random(first_seed))
        mutated, deadline = 0, time.monotonic() + seconds
        for seed in count(first_seed):
            random = Random(seed)
            try:
                mutated += fuzz_frames(frames, random)
                for original in random.choices(files, k=5):
                    fuzz_file(original, Path(folder) / "mutant", random)
                for original in random.choices(flow_logs, k=5):
                    fuzz_flow_file(original, Path(folder) / "mutant", random)
                fuzz_datagrams(datagrams, random)
            except Exception as error:
                error.add_note(f"with seed {seed}")
                raise
            if time.monotonic() > deadline:
                rounds = seed - first_seed + 1
                print(f"{mutated:,} frames, {200 * rounds:,} datagrams and {10 * rounds:,} files, no fault")
                return


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
