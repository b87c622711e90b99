"""Compares each record decoded from NetFlow and IPFIX exports with tshark's reading of the same datagrams.

    python benchmarks/flow_agreement.py

The exports are the public samples, and softflowd's of one public capture in each of its formats.
Addresses, ports, protocol, flags, counts and duration are compared, and the start where it is a date.
"""

import os
import re
import subprocess
import tempfile
from collections import Counter
from datetime import UTC, datetime
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
from detection import whole
from flow_exporter import VERSIONS, export, plain_pcap, write_exports
from public_data import DATA

from greywatch_sensor.addresses import format_addresses
from greywatch_sensor.meter import Meter
from greywatch_sensor.netflow.captured import ExportFinder
from greywatch_sensor.netflow.collector import Collector
from greywatch_sensor.packets import MILLISECOND, TCP, UDP
from greywatch_sensor.remarks import Remarks

# tshark cannot read data that comes before its template, so templates go first.
SAMPLES = (
    *(["akvorado/data+templates"], ["akvorado/nfv5"], ["scapy/ipfix"], ["scapy/netflowv9"]),
    [f"akvorado/{name}" for name in ("options-template", "options-data", "template", "data")],
    *([f"akvorado/{name}-template", f"akvorado/{name}-data"] for name in ("icmp", "samplingrate")),
    ["akvorado/ipfixprobe-templates", "akvorado/ipfixprobe-data"],
)
FORMATS = (
    *VERSIONS.values(),
    *(("-v", "10", "-A", unit) for unit in ("sec", "milli", "micro", "nano")),
    ("-v", "9", "-s", "10"),
)
CAPTURE = "captures/attack/darpa1998/sample_data01.tcpdump.gz"
FIELDS = ("src", "dst", "protocol", "ports", "flags", "packets", "bytes", "start", "duration")


def datagrams_of(paths):
    found = []
    meter = Meter(inspect=ExportFinder(lambda datagram, *_: found.append(datagram), only=True))
    for path in paths:
        meter.feed(whole(path))
    meter.settle()
    return found


def ours(datagrams):
    collector = Collector(Counter(), Remarks())
    for datagram in datagrams:
        collector.add(datagram, "127.0.0.1", 1)
    flows = np.concatenate(list(collector.flows()))
    rows = flows["connection"]
    ends = [format_addresses(rows[f"{end}_high"], rows[f"{end}_low"]).to_pylist() for end in ("src", "dst")]
    for row, *addresses in zip(rows, *ends, strict=True):
        ports, sent = (row["src_port"], row["dst_port"]), row["src"]
        times = row["first"] / MILLISECOND, (row["last"] - row["first"]) / MILLISECOND
        yield *addresses, row["protocol"], ports, sent["flags"], sent["packets"], sent["ip_bytes"], *times


def theirs(datagrams):
    """None for a time that tshark does not show."""
    with tempfile.TemporaryDirectory() as folder:
        write_exports(datagrams, capture := Path(folder) / "exports.pcap")
        command = ["tshark", "-2", "-r", capture, "-T", "pdml", "-o", "cflow.max_template_fields:0"]
        shown = subprocess.run(command, capture_output=True, check=True, env=os.environ | {"TZ": "UTC"})
    for record in ElementTree.fromstring(shown.stdout).iter("field"):
        if not re.match(r"(Flow|pdu) \d", record.get("show", "")):
            continue
        row = {
            field.get("name").removeprefix("cflow."): field.get("show")
            for field in reversed(list(record.iter()))
        }
        if addresses := [
            row[name] for name in ("srcaddr", "dstaddr", "srcaddrv6", "dstaddrv6") if name in row
        ]:
            protocol = int(row["protocol"])
            ports = (int(row["srcport"]), int(row["dstport"])) if protocol in (TCP, UDP) else (0, 0)
            flags = int(row["tcpflags"], 16) if protocol == TCP else 0
            duration = 1000 * float(row["timedelta"]) if "timedelta" in row else None
            times = start_of(row.get("abstimestart")), duration
            yield *addresses[:2], protocol, ports, flags, int(row["packets"]), int(row["octets"]), *times


def start_of(shown):
    """In milliseconds. tshark shows an uptime of 0 as a date in 1970."""
    if not shown or ", 1970" in shown:
        return None
    return 1000 * datetime.strptime(shown[:-7], "%b %d, %Y %H:%M:%S.%f").replace(tzinfo=UTC).timestamp()


def compare(name, paths):
    datagrams = datagrams_of(paths)
    mine, peers = (sorted(read(datagrams), key=lambda record: record[:7]) for read in (ours, theirs))
    differences = Counter(
        field
        for pair in zip(mine, peers, strict=False)
        for field, one, other in zip(FIELDS, *pair, strict=True)
        if other is not None and (abs(one - other) > 0.01 if field in FIELDS[-2:] else one != other)
    )
    print(
        f"{name}: {len(mine)} records, tshark {len(peers)}; differing: {dict(differences) or 'none'}",
        flush=True,
    )


def main():
    for names in SAMPLES:
        compare(names[-1], [DATA / "flowlogs" / f"{name}.pcap" for name in names])
    with tempfile.TemporaryDirectory() as folder:
        plain_pcap(whole(DATA / CAPTURE), capture := Path(folder) / "in.pcap")
        for options in FORMATS:
            export(capture, exports := Path(folder) / "out.pcap", *options)
            compare(f"softflowd {' '.join(options)}", [exports])


if __name__ == "__main__":
    main()
