"""A flow record, as every reader gives it, and what sets the sources apart."""

from typing import NamedTuple

import numpy as np

from greywatch.jit import Array
from greywatch_sensor.connections import CONNECTION
from greywatch_sensor.packets import ACK, ICMP, ICMPV6, IPV4_MAPPED, PSH, SECOND, TCP, UDP

MINUTE = 60 * SECOND
MAX_AMOUNT = 1 << 50  # packets or bytes; sums of them cannot overflow


class Kind(NamedTuple):
    name: str
    lateness: int  # how long after a later flow's end a record may still come; past its source's timeouts
    together: int  # records that one wrong clock reading can spoil
    one_way: bool = False  # a connection comes in pieces, which do not say who opened it
    flags_in_order: bool = False  # otherwise there is only each side's union of TCP flags


ZEEK = Kind("Zeek", 10 * MINUTE, together=1, flags_in_order=True)
EVE = Kind("Suricata", 20 * MINUTE, together=1)
NETFLOW = Kind("NetFlow", 65 * MINUTE, together=64, one_way=True)
LOGS = {kind.name: kind for kind in (ZEEK, EVE)}

# A record's stages.
WAITING = 0  # not yet reported
REPORTED = 1  # and still open
GROWN = 2  # a piece has joined it since
ENDED = 3  # kept only to take in the last ACKs
GONE = 4

_WITNESS = np.dtype([("exporter", np.int64), ("last", np.int64)])
FLOW = np.dtype(
    [
        ("connection", CONNECTION),  # `src` is the end that spoke first, as far as the source tells
        ("src_witness", _WITNESS),  # who told of each side, and up to when
        ("dst_witness", _WITNESS),
        ("round", np.int32),  # in which it arrived
        ("rate", np.int32),  # one packet in so many was sampled, and the counts are of those; 0 if all were
        ("stage", np.int8),
        ("flagless", np.bool_),  # the source gives no TCP flags
        ("uncounted", np.bool_),  # nor packets, so their number is the least that the rest implies
    ],
    align=True,
)

_OPTIONS = 40  # the most that a TCP header has
_FULL_SEGMENT = 1460


def kept(flows: Array, rows: Array) -> Array:
    """`flows[rows]` for a mask. NumPy copies bytes far faster than fields."""
    return flows if rows.all() else flows.view(f"V{FLOW.itemsize}")[rows].view(FLOW)


def joined(parts: list[Array]) -> Array:
    return np.concatenate([part.view(f"V{FLOW.itemsize}") for part in parts]).view(FLOW)


def header_bytes(connections: Array) -> Array:
    """Of the IP and transport headers in each packet, with no options."""
    is_ipv4 = (connections["src_high"] == 0) & (connections["src_low"] >> 32 == IPV4_MAPPED >> 32)
    protocol = connections["protocol"]
    transport = np.select([protocol == TCP, np.isin(protocol, (UDP, ICMP, ICMPV6))], [20, 8])
    return np.asarray(np.where(is_ipv4, 20, 40) + transport)


def payload_of(connections: Array, side: Array, headers: Array) -> Array:
    """Estimated from a side's IP bytes. TCP options and padding pass for payload only beside real data."""
    excess = np.maximum(side["ip_bytes"] - headers * side["packets"], 0)
    has_data = (side["flags"] & (PSH | ACK) == PSH | ACK) | (excess > _OPTIONS * side["packets"])
    return np.asarray(excess * (has_data | (connections["protocol"] != TCP)))


def fewest_packets(payload: Array) -> Array:
    return -(-payload // _FULL_SEGMENT)
