"""Walks each frame of a block down to its innermost packet, and sets aside those not to be metered."""

from typing import NamedTuple

from greywatch.jit import Array, Row, inline, jit
from greywatch.machine import be16, clear
from greywatch_sensor.decode.links import DONE, IPV4, IPV6, MALFORMED, NOT_IP, VLANS, first_layer, next_layer
from greywatch_sensor.decode.network import read_ip, read_ports, read_transport
from greywatch_sensor.decode.tunnels import open_tunnel
from greywatch_sensor.duplicates import Recent, expect_copy, fingerprint, is_copy
from greywatch_sensor.packets import ICMP, ICMPV6, TCP, TICK, TRAFFIC, UNREACHABLE
from greywatch_sensor.table import Secret, digest
from greywatch_sensor.timeline import BREAK, UNKNOWN, bounded, is_jump, move, stamp

MAX_LAYERS = 32  # headers of any kind in one frame

_UNREACHABLE_V4, _UNREACHABLE_V6 = 3, 1
_AHEAD = 12  # packets that take as long as a read from memory


class Decoder(NamedTuple):
    packets: Array  # the output
    timeline: Row
    recent: Recent
    ignored: Array  # rows of address (high, low) and TCP port
    key_by_vlan: bool
    secret: Secret
    counters: Row


@jit
def decode_block(decoder: Decoder, data: Array, index: Array, start: int, following: int) -> tuple[int, int]:
    """Decode frames from `start` until the output is full. Gives the next frame and the rows written.

    `following` is the time that comes after the block. While it is UNKNOWN, a last frame whose time jumps is
    left undecoded, since only what follows can tell whether to believe it.
    """
    position, rows = _decode_block(decoder, data, index, start, following)
    _drop_copies(decoder, rows)
    return position, rows


@jit
def pass_time(timeline: Row, time: int) -> None:
    """Move the clock on by the wall. A wall a little behind the frames says nothing."""
    if not timeline.time - BREAK <= time <= timeline.time:
        move(timeline, time)


@inline
def _decode_block(decoder: Decoder, data: Array, index: Array, start: int, following: int) -> tuple[int, int]:
    packets, rows = decoder.packets, 0
    for number in range(start, len(index)):
        entry = index[number]
        time = bounded(entry.time)
        then = bounded(index[number + 1].time) if number + 1 < len(index) else following
        if rows + 2 > len(packets) or (then == UNKNOWN and is_jump(decoder.timeline, time)):
            return number, rows
        inside = 0 <= entry.offset <= len(data) - entry.captured
        frame = data[entry.offset : entry.offset + (entry.captured if inside else 0)]
        outcome = _decode_frame(decoder, frame, max(entry.length + 0, len(frame)), entry.link + 0, rows)
        packet = packets[rows]
        stamp(decoder.timeline, packet, time, then, decoder.counters)
        packet.kind = TRAFFIC if _admit(decoder, packet, outcome) else TICK
        rows += 1
        if packet.kind == TRAFFIC and _read_quote(frame, packet, packets[rows], decoder.secret):
            rows += 1
        packet.payload_at += entry.offset
    return len(index), rows


@inline
def _decode_frame(decoder: Decoder, frame: Array, wire_length: int, link: int, row: int) -> int:
    """Write the innermost packet to `row`, using the row after it as scratch. Gives the outcome."""
    layer, at = first_layer(frame, link)
    scope, depth = 0, 0
    for _ in range(MAX_LAYERS):
        if layer < 0:
            break
        if layer != IPV4 and layer != IPV6:
            if decoder.key_by_vlan and layer in VLANS and len(frame) - at >= 2 and be16(frame, at) & 0xFFF:
                scope = digest(decoder.secret, (scope, be16(frame, at) & 0xFFF))
            layer, at = next_layer(frame, layer, at)
            continue
        packet = decoder.packets[row + min(depth, 1)]
        clear(packet)
        packet.scope = scope
        if not _read_packet(frame, layer, at, wire_length, packet, decoder.secret):
            break
        if depth:
            _unwrap(decoder.packets, row)
        depth += 1
        if packet.fragment.offset:
            return DONE
        frame = frame[: at + packet.ip_bytes]
        layer, at, tunnel = open_tunnel(frame, packet.payload_at, packet)
        if layer == DONE:
            return DONE
        # Sums, so that both directions of a tunnel get one scope.
        src, dst = (packet.src_high, packet.src_low), (packet.dst_high, packet.dst_low)
        ends = digest(decoder.secret, src) + digest(decoder.secret, dst)
        scope = digest(decoder.secret, (scope, ends, tunnel, packet.protocol + 0))
    if layer == NOT_IP:
        return NOT_IP
    return DONE if depth else MALFORMED  # a tunnel with nonsense inside is still a packet between its ends


@inline
def _read_packet(frame: Array, layer: int, at: int, wire_length: int, packet: Row, secret: Secret) -> bool:
    transport_at = read_ip(frame, layer, at, wire_length, packet, secret)
    if transport_at == MALFORMED:
        return False
    end = at + packet.ip_bytes
    unpadded = frame[:end]
    packet.payload_at = read_transport(unpadded, transport_at, end, packet)
    packet.payload_captured = max(min(len(unpadded) - packet.payload_at, packet.payload), 0)
    packet.fingerprint = fingerprint(unpadded, transport_at, packet, secret)
    packet.count = 1
    return bool(packet.payload_at != MALFORMED)


@inline
def _unwrap(packets: Array, row: int) -> None:
    """Replace a tunnel's packet by the one inside it, which the tunnel's other fragments then follow."""
    outer, inner = packets[row], packets[row + 1]
    if outer.fragment.datagram and not inner.fragment.datagram:
        inner.fragment = outer.fragment
        inner.fragment.tunnel = True
    packets[row] = inner


@inline
def _admit(decoder: Decoder, packet: Row, outcome: int) -> bool:
    counters = decoder.counters
    counters.packets += 1
    if outcome == NOT_IP:
        counters.non_ip += 1
    elif outcome == MALFORMED:
        counters.undecodable += 1
    elif _is_ignored(decoder.ignored, packet):
        counters.ignored += 1
    else:
        return True
    return False


@inline
def _drop_copies(decoder: Decoder, rows: int) -> None:
    for row in range(rows):
        expect_copy(decoder.recent, decoder.packets[min(row + _AHEAD, rows - 1)])
        packet = decoder.packets[row]
        if packet.kind != TRAFFIC:
            continue
        if is_copy(decoder.recent, packet):
            packet.kind = TICK
            decoder.counters.duplicates += 1
        else:
            decoder.counters.metered += 1


@inline
def _is_ignored(ignored: Array, packet: Row) -> bool:
    if packet.protocol == TCP:
        for row in range(len(ignored)):
            high, low, port = ignored[row, 0], ignored[row, 1], ignored[row, 2]
            if port == packet.dst_port and low == packet.dst_low and high == packet.dst_high:
                return True
            if port == packet.src_port and low == packet.src_low and high == packet.src_high:
                return True
    return False


@inline
def _read_quote(frame: Array, error: Row, quoted: Row, secret: Secret) -> bool:
    """If `error` is a "destination unreachable", write the packet that it quotes."""
    if error.protocol == ICMP and error.icmp_type == _UNREACHABLE_V4:
        layer = IPV4
    elif error.protocol == ICMPV6 and error.icmp_type == _UNREACHABLE_V6:
        layer = IPV6
    else:
        return False
    clear(quoted)
    quote = frame[error.payload_at : error.payload_at + error.payload_captured]
    at = read_ip(quote, layer, 0, len(quote), quoted, secret)
    if at == MALFORMED or quoted.fragment.offset:
        return False
    if len(quote) - at >= 8:
        read_ports(quote, at, quoted)
    quoted.kind, quoted.scope, quoted.time, quoted.clock = UNREACHABLE, error.scope, error.time, error.clock
    return True
