"""Compares packets and payload bytes in each TCP and UDP conversation with tshark's, on the public captures.

    python benchmarks/tshark_agreement.py [CAPTURE...]

A conversation is both directions between two ends, summed over every connection that used them.
Each difference is put down to a cause that tshark's own fields show, or else printed.
"""

import ipaddress
import logging
import subprocess
import sys
from collections import Counter, defaultdict
from pathlib import Path

from public_data import DATA

from greywatch.errors import FormatError
from greywatch_sensor.meter import MeterSettings
from greywatch_sensor.reading import read_flows

FIELDS = (
    *("frame.protocols", "ip.src", "ip.dst", "ipv6.src", "ipv6.dst"),
    *("tcp.srcport", "tcp.dstport", "tcp.len", "udp.srcport", "udp.dstport", "udp.length"),
    *("ip.flags.mf", "ipv6.fraghdr.more", "_ws.malformed", "_ws.short"),
)

End = tuple[str, int]
Conversation = tuple[str, frozenset[End]]
Totals = dict[Conversation, Counter[tuple[End, str]]]


def count(totals: Totals, protocol: str, src: End, dst: End, packets: int, payload: int) -> Conversation:
    conversation = (protocol, frozenset((src, dst)))
    totals[conversation] += Counter({(src, "packets"): packets, (src, "bytes"): payload})
    return conversation


def by_greywatch(path: Path, settings: MeterSettings) -> Totals:
    totals: Totals = defaultdict(Counter)
    for batch in read_flows([path], settings):
        for row in batch.to_pylist():
            if row["protocol_type"] in ("tcp", "udp"):
                src, dst = (row["src_ip"], row["src_port"]), (row["dst_ip"], row["dst_port"])
                count(totals, row["protocol_type"], src, dst, row["src_packets"], row["src_bytes"])
                count(totals, row["protocol_type"], dst, src, row["dst_packets"], row["dst_bytes"])
    return totals


def by_tshark(path: Path) -> tuple[Totals, dict[Conversation, str]]:
    """Totals by each frame's innermost packet, and for some conversations a cause to expect a difference."""
    command = ["tshark", "-n", "-r", str(path), "-T", "fields", *(f"-e{name}" for name in FIELDS)]
    command += ["-oip.defragment:FALSE", "-oipv6.defragment:FALSE", "-otcp.desegment_tcp_streams:FALSE"]
    totals: Totals = defaultdict(Counter)
    causes = {}
    for line in subprocess.run(command, capture_output=True, text=True, check=False).stdout.splitlines():
        values = {name: value.split(",") for name, value in zip(FIELDS, line.split("\t"), strict=True)}
        frame = {name: occurrences[-1] for name, occurrences in values.items()}
        layers = frame["frame.protocols"].split(":")
        networks = [number for number, layer in enumerate(layers) if layer in ("ip", "ipv6")]
        if not networks or {"icmp", "icmpv6"} & set(layers):
            continue
        network, inside = layers[networks[-1]], layers[networks[-1] :]
        protocol = next((layer for layer in inside if layer in ("tcp", "udp")), None)
        if not protocol or not frame[f"{protocol}.srcport"] or not frame[f"{protocol}.dstport"]:
            continue
        src, dst = (
            (plain(frame[f"{network}.{end}"]), int(frame[f"{protocol}.{end}port"])) for end in ("src", "dst")
        )
        payload = int(frame["tcp.len"] or 0) if protocol == "tcp" else int(frame["udp.length"] or 8) - 8
        conversation = count(totals, protocol, src, dst, 1, payload)
        if {*values["ip.flags.mf"], *values["ipv6.fraghdr.more"]} & {"1", "True"}:
            causes[conversation] = "fragments"
        elif {"vxlan", "geneve", "gtp", "tzsp"} & set(inside):
            causes[conversation] = "a tunnel's frames that hold no IP"
    return totals, causes


def plain(address: str) -> str:
    parsed = ipaddress.ip_address(address)
    return str(getattr(parsed, "ipv4_mapped", None) or parsed)


def packets_only(totals: Counter[tuple[End, str]]) -> dict[End, int]:
    return {end: number for (end, unit), number in totals.items() if unit == "packets"}


def compare(path: Path) -> Counter[str]:
    expected, causes = by_tshark(path)
    default, with_copies = (by_greywatch(path, MeterSettings(duplicate_window=s)) for s in (0.01, 0))
    outcomes: Counter[str] = Counter()
    for conversation in expected.keys() | default.keys():
        if default[conversation] == expected[conversation]:
            outcomes["agree"] += 1
        elif with_copies[conversation] == expected[conversation]:
            outcomes["duplicates dropped"] += 1
        elif conversation in causes:
            outcomes[causes[conversation]] += 1
        elif packets_only(with_copies[conversation]) == packets_only(expected[conversation]):
            outcomes["bytes only"] += 1
            print(
                path.name,
                conversation,
                "bytes differ by",
                (with_copies[conversation] - expected[conversation]).total(),
            )
        elif all(port == 0 for _, port in conversation[1]):
            outcomes["fragments without their first"] += 1
        else:
            outcomes["other"] += 1
            print(path.name, conversation, dict(expected[conversation]), dict(with_copies[conversation]))
    return outcomes


def main() -> None:
    logging.disable(logging.WARNING)
    paths = [Path(name) for name in sys.argv[1:]] or sorted(DATA.glob("captures/*/*/*cap*"))
    paths += [] if sys.argv[1:] else DATA.glob("captures/*/*/*.tcpdump.gz")
    outcomes: Counter[str] = Counter()
    for path in paths:
        try:
            outcomes += compare(path)
        except FormatError as error:
            print(error)
    print(f"{len(paths)} captures, {outcomes.total():,} conversations")
    for outcome, number in outcomes.most_common():
        print(f"{number:>9,}  {outcome}")


if __name__ == "__main__":
    main()
