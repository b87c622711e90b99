"""Turns the numbers read from exports into flow records: times, addresses, and counts without headers."""

import numpy as np

from greywatch.jit import Array
from greywatch_sensor.flowlogs.flow import FLOW, MAX_AMOUNT, fewest_packets, header_bytes, kept, payload_of
from greywatch_sensor.netflow.fields import ABSENT
from greywatch_sensor.netflow.templates import Clock, Column
from greywatch_sensor.packets import ICMP, ICMPV6, IPV4_MAPPED, MILLISECOND, SECOND, TCP, UDP
from greywatch_sensor.timeline import LATEST

# What a record's datagram, template and exporter say of it.
CONTEXT = np.dtype(
    [
        (name, np.int64)
        for name in (
            "exporter",
            "exported",  # nanoseconds since the epoch
            "uptime",  # in milliseconds, at that time; ABSENT if it is not known
            "clock",
            "rate",  # of sampling
            "has_flags",
        )
    ]
)

_MAX_RATE = 1 << 24
_NTP_EPOCH = 2_208_988_800  # seconds from 1900 to 1970
_MICROSECOND = 1000


def rates_of(table: Array) -> Array:
    """The sampling rate that each record states, or 0."""
    interval, taken, passed, population = table[:, Column.INTERVAL : Column.POPULATION + 1].T.clip(
        0, _MAX_RATE
    )
    share = np.rint(np.maximum(taken + passed, population) / taken.clip(1)).astype(np.int64)
    return np.asarray(np.where(taken > 0, share.clip(0, _MAX_RATE), interval))


def flows_of(table: Array, context: Array) -> Array:
    """Those records that tell of some packets, at a possible time."""
    columns = np.ascontiguousarray(table.T)
    flows = np.zeros(len(table), FLOW)
    connections = flows["connection"]
    first, last = _times(columns, context)
    connections["first"], connections["last"] = first, np.maximum(first, last)
    _read_ends(columns, connections)
    _read_amounts(columns, context, flows)
    for witness in (flows["src_witness"], flows["dst_witness"]):
        witness["exporter"], witness["last"] = context["exporter"], connections["last"]
    has_packets = connections["src"]["packets"] + connections["dst"]["packets"] > 0
    return kept(flows, has_packets & (first >= 0) & (connections["last"] < LATEST))


def _times(columns: Array, context: Array) -> tuple[Array, Array]:
    start, end, duration = columns[Column.START], columns[Column.END], columns[Column.MILLISECONDS]
    has_start, has_end = start != ABSENT, end != ABSENT
    duration = duration.clip(0, 1 << 32) * MILLISECOND
    first, last = _time(start, context), _time(end, context)
    last = np.where(has_end, last, np.where(has_start, first + duration, context["exported"]))
    return np.where(has_start, first, last - duration), last


def _time(values: Array, context: Array) -> Array:
    clock, exported = context["clock"], context["exported"]
    times = exported.copy()
    for way in np.unique(clock):
        if way == Clock.UPTIME:
            # As a signed 32-bit difference, which is right on both sides of the wrap after 49.7 days.
            found = exported - (context["uptime"] - values).astype(np.int32).astype(np.int64) * MILLISECOND
        elif way == Clock.NTP:
            seconds = ((values >> 32) - _NTP_EPOCH) % (1 << 32)
            found = seconds * SECOND + ((values & 0xFFFF_FFFF) * SECOND + (1 << 31) >> 32)
        elif way == Clock.BEFORE_EXPORT:
            found = exported - values.clip(0, 1 << 32) * _MICROSECOND
        else:
            unit = SECOND if way == Clock.SECONDS else MILLISECOND
            found = values.clip(ABSENT, LATEST // unit + 1) * unit
        times = np.where(clock == way, found, times)
    return times


def _read_ends(columns: Array, connections: Array) -> None:
    # A template may have both kinds of address, and leave one of them zero.
    ipv6 = columns[Column.SRC_HIGH : Column.DST_LOW + 1]
    has_ipv6 = ((ipv6 != ABSENT) & (ipv6 != 0)).any(axis=0)
    is_ipv4 = (columns[Column.SRC_IPV4] != ABSENT) & ~has_ipv6
    for end, ipv4, (high, low) in (("src", Column.SRC_IPV4, ipv6[:2]), ("dst", Column.DST_IPV4, ipv6[2:])):
        connections[f"{end}_high"] = high * ~is_ipv4
        connections[f"{end}_low"] = np.where(is_ipv4, IPV4_MAPPED | columns[ipv4], low)
    connections["protocol"] = protocol = columns[Column.PROTOCOL] & 0xFF
    has_ports, is_icmp = np.isin(protocol, (TCP, UDP)), np.isin(protocol, (ICMP, ICMPV6))
    src_port, dst_port = columns[Column.SRC_PORT].clip(0), columns[Column.DST_PORT].clip(0)
    connections["src_port"], connections["dst_port"] = src_port * has_ports, dst_port * has_ports
    # With no field of their own, the type and code stand in a port.
    in_source = np.where(src_port > 0xFF, src_port, src_port << 8)
    apart = columns[Column.ICMP_TYPE].clip(0) << 8 | columns[Column.ICMP_CODE].clip(0)
    message = np.where(columns[Column.ICMP] > 0, columns[Column.ICMP], apart)
    is_stated = (columns[Column.ICMP] != ABSENT) | (columns[Column.ICMP_TYPE] != ABSENT)
    message = np.where(is_stated, message, np.where(dst_port > 0, dst_port, in_source)) * is_icmp
    connections["icmp_type"], connections["icmp_code"] = message >> 8, message & 0xFF


def _read_amounts(columns: Array, context: Array, flows: Array) -> None:
    connections = flows["connection"]
    headers, is_tcp, rate = header_bytes(connections), connections["protocol"] == TCP, context["rate"]
    flows["flagless"] = is_tcp & ((columns[Column.FLAGS] == ABSENT) | (context["has_flags"] == 0))
    flows["uncounted"], flows["rate"] = columns[Column.PACKETS] == ABSENT, rate * (rate > 1)
    for side, wanted in (
        (connections["src"], [Column.PACKETS, Column.BYTES, Column.FLAGS, Column.PAYLOAD]),
        (
            connections["dst"],
            [Column.BACK_PACKETS, Column.BACK_BYTES, Column.BACK_FLAGS, Column.BACK_PAYLOAD],
        ),
    ):
        packets, size, flags, payload = columns[wanted].clip(ABSENT, MAX_AMOUNT)
        side["flags"] = flags.clip(0) * is_tcp
        side["packets"] = np.where(
            packets == ABSENT, fewest_packets(np.maximum(size, payload).clip(0)), packets
        )
        side["ip_bytes"] = np.where(size == ABSENT, payload.clip(0) + headers * side["packets"], size)
        side["bytes"] = np.where(payload == ABSENT, payload_of(connections, side, headers), payload)
