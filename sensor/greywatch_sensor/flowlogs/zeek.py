"""Zeek's conn.log, as TSV under its own header or as JSON."""

import re
from collections.abc import Iterator
from itertools import pairwise

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from greywatch.jit import Array, jit
from greywatch.records.arrays import from_numpy, from_strings
from greywatch_sensor.addresses import bytes_of
from greywatch_sensor.flowlogs.cells import ABSENT, Cells
from greywatch_sensor.flowlogs.flow import FLOW, fewest_packets, header_bytes, payload_of
from greywatch_sensor.flowlogs.lines import Lines, json_cells, refused, tsv_cells
from greywatch_sensor.packets import ACK, FIN, ICMP, ICMPV6, IPV4_MAPPED, PSH, RST, SYN, TCP, UDP

_TEXTS = ("id.orig_h", "id.resp_h", "proto", "conn_state", "history")
_NUMBERS = (
    *("ts", "id.orig_p", "id.resp_p", "ip_proto", "duration"),
    *(f"{end}_{amount}" for end in ("orig", "resp") for amount in ("bytes", "pkts", "ip_bytes")),
)
_UNKNOWN = 255
_PROTOCOLS = {"tcp": TCP, "udp": UDP, "icmp": ICMP, "unknown_transport": _UNKNOWN}

# What each letter of `history` says of a packet's flags. Upper case is the originator's.
_LETTERS = {
    "s": SYN,
    "h": SYN | ACK,
    "a": ACK,
    "d": PSH | ACK,
    "f": FIN | ACK,
    "r": RST,
    "i": FIN | RST,
    "q": SYN | FIN,
}
_FLAGS = np.array([_LETTERS.get(chr(byte).lower(), 0) for byte in range(256)], np.uint8)
_LOWER_CASE = ord("a")

# For a log with no `history`: the shortest that ends in each `conn_state`.
# fmt: off
_HISTORIES = {
    "S0": "S", "S1": "ShA", "SF": "ShAFf", "REJ": "Sr", "S2": "ShAF", "S3": "ShAf", "RSTO": "ShAR",
    "RSTR": "ShAr", "RSTOS0": "SR", "RSTRH": "hr", "SH": "SF", "SHR": "hf", "OTH": "A",
}
# fmt: on


class Header(msgspec.Struct, frozen=True):
    separator: str = "\t"
    unset_field: str = "-"
    empty_field: str = "(empty)"
    path: str = "conn"
    fields: tuple[str, ...] = ()


class Zeek:
    def __init__(self, header: Header) -> None:
        self.header = header

    def cells(self, lines: Lines) -> Iterator[Cells]:
        """A header may come again anywhere, as where logs were joined. It holds for the lines after it."""
        is_json = lines.starting("{") | lines.starting("[")
        if is_json.any():
            yield from self._json(lines.only(is_json))
            lines = lines.only(~is_json)
        is_header = lines.starting("#") | lines.starting("ts")
        if not self.header.fields:
            is_header |= lines.matching("id[._]orig_h")
        for before, row in pairwise([-1, *np.flatnonzero(is_header).tolist(), len(lines)]):
            if row > before + 1:
                yield self._tsv(lines.part(before + 1, row))
            if row < len(lines):
                self._read_header(lines.line(row))

    def _read_header(self, line: str) -> None:
        header = self.header
        if line.startswith("#separator "):
            separator = re.sub(r"\\x([0-7][0-9a-fA-F])", lambda code: chr(int(code[1], 16)), line[11:])
            self.header = Header(separator=separator.strip("\t,") or separator[:1])
            return
        key, *values = (cell.strip() for cell in line.split(header.separator))
        if key in ("#unset_field", "#empty_field", "#path") and values:
            self.header = msgspec.structs.replace(header, **{key[1:]: values[0]})
        elif key == "#fields":
            self.header = msgspec.structs.replace(header, fields=_names(values))
        elif not key.startswith("#") and "id.orig_h" in _names([key, *values]):  # as `zeek-cut -m` writes it
            self.header = msgspec.structs.replace(header, fields=_names([key, *values]))

    def _tsv(self, lines: Lines) -> Cells:
        header = self.header
        if not header.fields or not {"conn_state", "history"} & set(header.fields):
            problem = f"it is from Zeek's {header.path[:40]!r} log, with no conn_state or history"
            return refused(lines, problem if header.fields else "no #fields line comes before it")
        cells = tsv_cells(lines, header.separator, header.fields, _TEXTS + _NUMBERS)
        cells.unset = ["", header.unset_field, header.empty_field]
        return cells

    def _json(self, lines: Lines) -> Iterator[Cells]:
        """The first line tells how names and times are spelled."""
        if '"_path"' in lines.line(0):  # several logs in one stream
            lines = lines.only(
                ~lines.matching(r'"_path"\s*:.*\}$') | lines.matching(r'"_path"\s*:\s*"conn(_red)?"')
            )
            if not len(lines):
                return
        is_dotted = lines.matching(r'"id\.orig_h"')
        for scope, part in ((".", lines.only(is_dotted)), ("_", lines.only(~is_dotted))):
            if len(part):
                kinds = dict.fromkeys(_TEXTS, pa.string()) | dict.fromkeys(_NUMBERS, pa.float64())
                if re.search(r'"ts"\s*:\s*"', part.line(0)):
                    kinds["ts"] = pa.string()
                yield from json_cells(
                    part, {name: ((name.replace(".", scope),), kind) for name, kind in kinds.items()}
                )

    @staticmethod
    def flows(cells: Cells) -> Array:
        flows = np.zeros(len(cells), FLOW)
        connections = flows["connection"]
        connections["first"] = cells.time("ts")
        connections["last"] = connections["first"] + cells.duration("duration")
        connections["src_high"], connections["src_low"] = cells.address("id.orig_h")
        connections["dst_high"], connections["dst_low"] = cells.address("id.resp_h")
        _read_protocol(cells, connections)
        _read_amounts(cells, flows)
        return flows


def _names(cells: list[str]) -> tuple[str, ...]:
    return tuple(re.sub("^id_", "id.", cell.lower()) for cell in cells)


def _read_protocol(cells: Cells, connections: Array) -> None:
    protocol = cells.require("proto", cells.choice("proto", _PROTOCOLS), expected="tcp, udp or icmp")
    src_port, dst_port = (
        cells.require(name, cells.count(name, 65535)) for name in ("id.orig_p", "id.resp_p")
    )
    number = cells.count("ip_proto", 65535)
    is_icmp, has_ports = protocol == ICMP, (protocol == TCP) | (protocol == UDP)
    is_ipv6 = (connections["src_high"] != 0) | (connections["src_low"] >> 32 != IPV4_MAPPED >> 32)
    protocol = np.where((protocol == _UNKNOWN) & (number >= 0), number.clip(0, _UNKNOWN), protocol)
    connections["protocol"] = np.where(is_icmp & is_ipv6, ICMPV6, protocol)
    connections["src_port"], connections["dst_port"] = src_port * has_ports, dst_port * has_ports
    # For ICMP the ports are the type, and the code or else the type that answers it.
    connections["icmp_type"], connections["icmp_code"] = src_port * is_icmp, dst_port * is_icmp


def _read_amounts(cells: Cells, flows: Array) -> None:
    connections = flows["connection"]
    state = cells.choice("conn_state", {name: place for place, name in enumerate(_HISTORIES)})
    history = cells.text("history")
    cells.require("conn_state", state, cells.is_unset("history"), "one of Zeek's states")
    usual = from_strings([*_HISTORIES.values(), ""]).take(from_numpy(state % (len(_HISTORIES) + 1)))
    _read_histories(*bytes_of(pc.coalesce(history, usual)), _FLAGS, flows)

    headers = header_bytes(connections)
    for end, side in (("orig", connections["src"]), ("resp", connections["dst"])):
        packets, payload, ip_bytes = (
            cells.count(f"{end}_{amount}") for amount in ("pkts", "bytes", "ip_bytes")
        )
        flows["uncounted"] |= packets == ABSENT
        side["packets"] = np.where(
            packets == ABSENT, np.maximum(side["packets"], fewest_packets(payload)), packets
        )
        side["ip_bytes"] = np.where(ip_bytes == ABSENT, payload.clip(0) + headers * side["packets"], ip_bytes)
        # Zeek reads TCP's payload off the sequence numbers, which a stray segment makes far too large.
        most = np.maximum(side["ip_bytes"] - headers * side["packets"], 0)
        side["bytes"] = np.where(
            payload == ABSENT, payload_of(connections, side, headers), np.minimum(payload, most)
        )


@jit
def _read_histories(text: Array, bounds: Array, letters: Array, flows: Array) -> None:
    """Sets the TCP flags, and counts a packet for each letter."""
    for row in range(len(flows)):
        connection = flows[row].connection
        for letter in text[bounds[row] : bounds[row + 1]]:
            flags, is_src = letters[letter], letter < _LOWER_CASE
            side = connection.src if is_src else connection.dst
            side.packets += flags != 0
            if connection.protocol == TCP:
                if is_src and not side.flags:
                    connection.first_flags = flags
                side.reset |= flags & RST != 0 and not connection.src.flags & connection.dst.flags & FIN
                side.acked |= flags & (SYN | FIN | RST | ACK) == ACK
                side.flags |= flags
