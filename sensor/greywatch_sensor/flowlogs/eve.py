"""The flow events in Suricata's EVE log. Events of other types are passed over."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from greywatch.jit import Array
from greywatch_sensor.flowlogs.cells import ABSENT, Cells
from greywatch_sensor.flowlogs.flow import FLOW, header_bytes, payload_of
from greywatch_sensor.flowlogs.lines import Lines, json_cells
from greywatch_sensor.packets import ACK, ICMP, ICMPV6, TCP, UDP
from greywatch_sensor.services import PROTOCOL_NAMES

_TEXTS = ("src_ip", "dest_ip", "proto", "flow.start", "flow.end", "tcp.tcp_flags_ts", "tcp.tcp_flags_tc")
_NUMBERS = (
    *("src_port", "dest_port", "icmp_type", "icmp_code"),
    *(f"flow.{amount}_{way}" for amount in ("pkts", "bytes") for way in ("toserver", "toclient")),
)
_FIELDS = {
    name: (tuple(name.split(".")), kind)
    for names, kind in ((_TEXTS, pa.string()), (_NUMBERS, pa.float64()))
    for name in names
}
# A protocol has IANA's keyword, or its number where it has none.
_PROTOCOLS = {name: number for number, name in enumerate(PROTOCOL_NAMES)} | {
    "icmp": ICMP,
    "ipv6-icmp": ICMPV6,
}
_PROTOCOLS |= {form.format(number): number for number in range(256) for form in ("{}", "{:03}")}
_OTHER_PROTOCOL = 255
_HEXADECIMAL = {f"{flags:02x}": flags for flags in range(256)}
_ETHERNET = 14  # Suricata counts whole frames


class Eve:
    @staticmethod
    def cells(lines: Lines) -> Iterator[Cells]:
        is_other = ~lines.matching(r'"event_type"\s*:\s*"flow"')
        is_other[is_other] = lines.only(is_other).matching(r'^\{.*"event_type"\s*:\s*"\w+".*\}$')
        yield from json_cells(lines.only(~is_other), _FIELDS)

    @staticmethod
    def flows(cells: Cells) -> Array:
        flows = np.zeros(len(cells), FLOW)
        connections = flows["connection"]
        connections["first"] = cells.time("flow.start")
        connections["last"] = np.maximum(cells.time("flow.end"), connections["first"])
        connections["src_high"], connections["src_low"] = cells.address("src_ip")
        connections["dst_high"], connections["dst_low"] = cells.address("dest_ip")
        protocol = cells.choice("proto", _PROTOCOLS)
        # Any keyword may be a rare protocol's, but only those that are known here have ports.
        cells.require(
            "proto", protocol, cells.is_unset("proto") | (cells.count("dest_port") > 0), "TCP or UDP"
        )
        connections["protocol"] = np.where(protocol == ABSENT, _OTHER_PROTOCOL, protocol)
        has_ports, is_icmp = np.isin(protocol, (TCP, UDP)), np.isin(protocol, (ICMP, ICMPV6))
        for field, name, most, rows in (
            ("src_port", "src_port", 65535, has_ports),
            ("dst_port", "dest_port", 65535, has_ports),
            ("icmp_type", "icmp_type", 255, is_icmp),
            ("icmp_code", "icmp_code", 255, is_icmp),
        ):
            connections[field] = cells.require(name, cells.count(name, most), rows) * rows

        src, dst = connections["src"], connections["dst"]
        for side, way, short in ((src, "toserver", "ts"), (dst, "toclient", "tc")):
            packets, size = (
                cells.require(name, cells.count(name)) for name in (f"flow.pkts_{way}", f"flow.bytes_{way}")
            )
            side["packets"], side["ip_bytes"] = packets, (size - _ETHERNET * packets).clip(0)
            side["flags"] = cells.choice(f"tcp.tcp_flags_{short}", _HEXADECIMAL).clip(0)
        # Suricata keeps flags only for the sessions that it tracks: by default, those that it saw open.
        is_midstream = (protocol == TCP) & (src["flags"] | dst["flags"] == 0)
        for side in (src, dst):
            side["flags"][is_midstream & (side["packets"] > 0)] = ACK
            side["bytes"] = payload_of(connections, side, header_bytes(connections))
        return flows
