"""Writes generated packets as a pcap file: real headers, cut short after any text."""

import struct
from pathlib import Path

import numpy as np

from greywatch.jit import Array, Row, inline, jit
from greywatch_sensor.packets import ICMP, ICMPV6, TCP, UDP

# A host is a 32-bit number: its IPv4 address, or the end of its IPv6 address.
IPV6_PREFIX, IPV6_MULTICAST = 0x2001_0DB8 << 32, (0xFF02 << 48) - (1 << 64)
FIRST_MULTICAST = 224 << 24

# ICMP types, as IPv4 numbers them
ECHO_REPLY, UNREACHABLE, ECHO, TIME_EXCEEDED, TIMESTAMP, INFORMATION, MASK = 0, 3, 8, 11, 13, 15, 17
MORE_FRAGMENTS = 0x2000

PACKET = np.dtype(
    [
        ("time", np.float64),  # seconds
        ("src", np.uint32),
        ("dst", np.uint32),
        ("sequence", np.uint32),
        ("acknowledged", np.uint32),
        ("reporter", np.uint32),  # with `error`, the host that reports this packet back to `src`
        ("src_port", np.uint16),  # for ICMP, the identifier
        ("dst_port", np.uint16),  # for ICMP, the type
        ("size", np.uint16),  # of the payload
        ("text", np.uint16),  # the payload's place in the list of texts; the first is empty
        ("ip_id", np.uint16),
        ("fragment", np.uint16),  # IPv4's flags and offset
        ("protocol", np.uint8),
        ("flags", np.uint8),
        ("error", np.uint8),  # an ICMP type: this row is the error that quotes it, not the packet itself
        ("ipv6", np.bool_),
    ],
    align=True,
)

PCAP_HEADER = struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 65535, 1)  # microseconds, Ethernet
_RECORD_HEADER, _ETHERNET = 16, 14
_LONGEST_HEADERS = _RECORD_HEADER + _ETHERNET + 40 + 8 + 40 + 20
_PACKETS_A_WRITE = 1 << 16


def write_pcap(path: Path, packets: Array, texts: list[bytes], epoch: float) -> None:
    joined = np.frombuffer(b"".join(texts) + b"\0", np.uint8)
    starts = np.cumsum([0, *map(len, texts)])
    out = np.empty(min(len(packets), _PACKETS_A_WRITE) * (_LONGEST_HEADERS + max(map(len, texts))), np.uint8)
    with path.open("wb") as file:
        file.write(PCAP_HEADER)
        for start in range(0, len(packets), _PACKETS_A_WRITE):
            file.write(
                out[: _write(out, packets[start : start + _PACKETS_A_WRITE], joined, starts, epoch)].data
            )


@jit
def _write(out: Array, packets: Array, texts: Array, starts: Array, epoch: float) -> int:
    at = 0
    for packet in packets:
        frame = at + _RECORD_HEADER
        end = _put(out, _put(out, frame, 0x02_0000_0000_01, 6), 0x02_0000_0000_02, 6)
        end = _put(out, end, 0x86DD if packet.ipv6 else 0x0800, 2)
        end = _headers(out, end, packet)
        length = end - frame + (0 if packet.error else packet.size)
        if not packet.error:
            for place in range(starts[packet.text], starts[packet.text + 1]):
                end = _put(out, end, texts[place], 1)
        micros = int(np.rint((epoch + packet.time) * 1e6))
        for value in (micros // 10**6, micros % 10**6, end - frame, length):
            for shift in range(4):
                at = _put(out, at, value >> 8 * shift, 1)
        at = end
    return at


@inline
def _put(out: Array, at: int, value: int, size: int) -> int:
    for place in range(size):
        out[at + place] = np.int64(value) >> 8 * (size - 1 - place) & 0xFF
    return at + size


@inline
def _headers(out: Array, at: int, packet: Row) -> int:
    later_fragment = packet.fragment & (MORE_FRAGMENTS - 1)
    transport = (
        0 if later_fragment else 20 if packet.protocol == TCP else 8 * (packet.protocol in (UDP, ICMP))
    )
    if packet.error:
        quoted = (40 if packet.ipv6 else 20) + transport
        at = _ip(out, at, packet, packet.reporter, packet.src, ICMP, 8 + quoted)
        if packet.error == UNREACHABLE:
            at = _put(out, at, 0x0104 if packet.ipv6 else 0x0303, 2)  # no such port
        else:
            at = _put(out, at, 0x0300 if packet.ipv6 else TIME_EXCEEDED << 8, 2)
        at = _put(out, at, 0, 6)
    at = _ip(out, at, packet, packet.src, packet.dst, packet.protocol + 0, transport + packet.size)
    if not transport:
        return at
    if packet.protocol == ICMP:
        kind = packet.dst_port + 0
        if packet.ipv6 and kind in (ECHO, ECHO_REPLY):
            kind = 128 if kind == ECHO else 129
        return _put(out, _put(out, at, kind << 24, 4), np.int64(packet.src_port) << 16 | packet.ip_id, 4)
    at = _put(out, at, np.int64(packet.src_port) << 16 | packet.dst_port, 4)
    if packet.protocol == UDP:
        return _put(out, at, (8 + packet.size) << 16, 4)
    at = _put(out, _put(out, at, packet.sequence, 4), packet.acknowledged, 4)
    return _put(out, at, 5 << 60 | int(np.int64(packet.flags)) << 48 | 0xFFFF << 32, 8)


@inline
def _ip(out: Array, at: int, packet: Row, src: int, dst: int, protocol: int, length: int) -> int:
    if packet.ipv6:
        at = _put(out, at, 6 << 60 | length << 16 | (ICMPV6 if protocol == ICMP else protocol) << 8 | 64, 8)
        for host in (src, dst):
            at = _put(
                out, _put(out, at, IPV6_MULTICAST if host >= FIRST_MULTICAST else IPV6_PREFIX, 8), host, 8
            )
        return at
    total = 0x4500 + 20 + length + packet.ip_id + packet.fragment + (64 << 8 | protocol)
    total += (src >> 16) + (src & 0xFFFF) + (dst >> 16) + (dst & 0xFFFF)
    total = (total & 0xFFFF) + (total >> 16)
    checksum = ~(total + (total >> 16)) & 0xFFFF
    at = _put(out, at, 0x4500 << 48 | (20 + length) << 32 | np.int64(packet.ip_id) << 16 | packet.fragment, 8)
    return _put(out, _put(out, _put(out, at, 64 << 24 | protocol << 16 | checksum, 4), src, 4), dst, 4)
