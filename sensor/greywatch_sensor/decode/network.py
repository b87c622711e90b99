"""IPv4, IPv6 and the transport headers. Sizes come from the headers, never from how much was captured."""

from greywatch.jit import Array, Row, inline
from greywatch.machine import be16, be32, be64, u8
from greywatch_sensor.decode.links import IPV4, MALFORMED
from greywatch_sensor.packets import ICMP, IPV4_MAPPED, TCP, UDP, is_icmp
from greywatch_sensor.table import Secret, digest

MAX_EXTENSIONS = 16

_FRAGMENT_HEADER, _AUTHENTICATION, _NOTHING = 44, 51, 59
_EXTENSIONS = (0, 43, _FRAGMENT_HEADER, _AUTHENTICATION, 60)  # also hop-by-hop, routing, destination options
_TCP_FLAGS_END = 14
_ICMP_QUERIES = ((8, 0), (13, 14), (15, 16), (17, 18))  # echo, timestamp, information, address mask
_ICMPV6_ECHO, _ICMPV6_ECHO_REPLY = 128, 129


@inline
def read_ip(frame: Array, layer: int, at: int, wire_length: int, packet: Row, secret: Secret) -> int:
    """Fill in what the IP header says. Gives the position of what it carries, or MALFORMED."""
    if layer == IPV4:
        return _ipv4(frame, at, wire_length, packet, secret)
    return _ipv6(frame, at, wire_length, packet, secret)


@inline
def _ipv4(frame: Array, at: int, wire_length: int, packet: Row, secret: Secret) -> int:
    if len(frame) - at < 20 or u8(frame, at) >> 4 != 4:
        return MALFORMED
    header = 4 * (u8(frame, at) & 15)
    total = be16(frame, at + 2) or wire_length - at  # segmentation offload leaves the length 0
    if header < 20 or total < header:
        return MALFORMED
    packet.ip_bytes = total
    packet.ip_id = be16(frame, at + 4)
    packet.protocol = u8(frame, at + 9)
    packet.src_low = IPV4_MAPPED | be32(frame, at + 12)
    packet.dst_low = IPV4_MAPPED | be32(frame, at + 16)
    bits = be16(frame, at + 6)
    if bits & 0x3FFF:
        identity = u8(frame, at + 9) << 16 | packet.ip_id
        _note_fragment(packet, identity, 8 * (bits & 0x1FFF), total - header, bits & 0x2000 != 0, secret)
    return at + header


@inline
def _ipv6(frame: Array, at: int, wire_length: int, packet: Row, secret: Secret) -> int:
    if len(frame) - at < 40 or u8(frame, at) >> 4 != 6:
        return MALFORMED
    protocol, carried = u8(frame, at + 6), be16(frame, at + 4)
    # Jumbograms and segmentation offload leave the length 0.
    end = at + 40 + carried if carried or protocol == _NOTHING else wire_length
    packet.ip_bytes = end - at
    packet.src_high, packet.src_low = be64(frame, at + 8), be64(frame, at + 16)
    packet.dst_high, packet.dst_low = be64(frame, at + 24), be64(frame, at + 32)
    at += 40
    for _ in range(MAX_EXTENSIONS + 1):
        if protocol not in _EXTENSIONS or packet.fragment.offset or at == end:
            packet.protocol = protocol
            return at if at <= end else MALFORMED
        if min(len(frame), end) - at < 8:
            break
        size = 4 * (u8(frame, at + 1) + 2) if protocol == _AUTHENTICATION else 8 * (u8(frame, at + 1) + 1)
        if protocol == _FRAGMENT_HEADER:
            size, bits = 8, be16(frame, at + 2)
            if bits & 0xFFF9:
                _note_fragment(
                    packet, be32(frame, at + 4), bits & 0xFFF8, end - at - 8, bits & 1 != 0, secret
                )
        protocol = u8(frame, at)
        at += size
    return MALFORMED


@inline
def _note_fragment(packet: Row, identity: int, offset: int, length: int, more: bool, secret: Secret) -> None:
    key = (packet.src_high, packet.src_low, packet.dst_high, packet.dst_low, packet.scope, identity)
    packet.fragment.datagram = digest(secret, key) | 1
    packet.fragment.offset = offset
    packet.fragment.length = min(length, 0xFFFF)
    packet.fragment.more = more


@inline
def read_transport(frame: Array, at: int, end: int, packet: Row) -> int:
    """Fill in what the transport header says. Gives the payload's position, or MALFORMED.

    `end` is where the IP packet ends by its header; `frame` stops there or sooner.
    """
    header = 0
    if packet.fragment.offset:
        # A first fragment of 8 bytes pushes the TCP flags into the second.
        if packet.protocol == TCP and packet.fragment.offset == 8 and len(frame) - at >= _TCP_FLAGS_END - 8:
            packet.fragment.header = _tcp_flags(frame, at - 8, packet)
    elif packet.protocol in (TCP, UDP) or is_icmp(packet.protocol):
        if len(frame) - at < 8:
            return MALFORMED
        read_ports(frame, at, packet)
        header = 8
        if packet.protocol == TCP:
            header = _tcp(frame, at, end, packet)
            if header == MALFORMED:
                return MALFORMED
        elif packet.protocol == UDP and not packet.fragment.datagram and be16(frame, at + 4) >= 8:
            end = min(end, at + be16(frame, at + 4))
        if packet.fragment.datagram and header:
            packet.fragment.header = min(packet.fragment.length - (end - at) + header, 0x7FFF)
    packet.payload = max(end - at - header, 0)
    return at + header


@inline
def _tcp(frame: Array, at: int, end: int, packet: Row) -> int:
    """The header's size; 0 if a later fragment holds it."""
    packet.sequence = be32(frame, at + 4)
    if len(frame) - at < _TCP_FLAGS_END:
        return 0 if packet.fragment.more and end - at < _TCP_FLAGS_END else MALFORMED
    header = _tcp_flags(frame, at, packet)
    return header if header >= 20 and (header <= end - at or packet.fragment.more) else MALFORMED


@inline
def _tcp_flags(frame: Array, at: int, packet: Row) -> int:
    packet.flags = u8(frame, at + 13)
    return 4 * (u8(frame, at + 12) >> 4)


@inline
def read_ports(frame: Array, at: int, packet: Row) -> None:
    """Read what names a connection from the first 8 bytes of a transport header."""
    if packet.protocol in (TCP, UDP):
        packet.src_port, packet.dst_port = be16(frame, at), be16(frame, at + 2)
    elif is_icmp(packet.protocol):
        kind, code = u8(frame, at), u8(frame, at + 1)
        packet.icmp_type, packet.icmp_code = kind, code
        counterpart = counterpart_of(packet.protocol, kind)
        packet.src_port = kind
        if counterpart < 0:
            packet.dst_port = 256 + code  # matches no type, so nothing passes for its reply
        else:
            packet.dst_port, packet.icmp_id = counterpart, be16(frame, at + 4)


@inline
def counterpart_of(protocol: int, kind: int) -> int:
    """The ICMP type that answers this one or that it answers; -1 if there is none."""
    if protocol != ICMP:
        return kind ^ 1 if kind in (_ICMPV6_ECHO, _ICMPV6_ECHO_REPLY) else -1
    for query, reply in _ICMP_QUERIES:
        if kind in (query, reply):
            return query + reply - kind
    return -1
