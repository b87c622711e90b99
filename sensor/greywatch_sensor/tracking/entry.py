"""One connection's life: who opened it, what each packet adds, and when it is over."""

import numpy as np

from greywatch.jit import Array, Row, inline
from greywatch.machine import clear
from greywatch_sensor.connections import CONNECTION, is_established
from greywatch_sensor.content.dialogue import DIALOGUE
from greywatch_sensor.packets import (
    ACK,
    FIN,
    MAX_COUNT,
    RST,
    SECOND,
    SYN,
    TCP,
    UDP,
    URG,
    add_faults,
    is_group,
)
from greywatch_sensor.services import KNOWN

# How long a connection may be silent before it is over.
AFTER_CLOSE = 6 * SECOND // 10  # outlasts the half second after which Windows retries a refused SYN
AFTER_ABORT = 3 * SECOND  # data may still be on its way
AFTER_SYN = 10 * SECOND  # grows with the retries, whose gaps double
AFTER_DATAGRAM = 60 * SECOND
AFTER_SEGMENT = 300 * SECOND

DNS_PORT = 53

ENTRY = np.dtype(
    [
        ("connection", CONNECTION),
        ("seen", np.int64),  # the clock at its latest packet
        ("next_revision", np.int64),  # the clock from which growth alone is worth a report
        ("tag", np.int32),
        ("src_initial", np.uint32),  # sequence numbers of the SYNs
        ("dst_initial", np.uint32),
        ("dialogue", DIALOGUE),
        ("src_is_lower", np.bool_),  # which end of the table's key the originator is
        ("settled", np.bool_),  # the last FIN has been answered
        ("reused", np.bool_),  # a newer connection has its ports
        ("news", np.bool_),  # something has happened that should not wait for the next revision
        ("quiet", np.bool_),  # its falling silent has been reported
    ],
    align=True,
)


@inline
def begin(entry: Row, packet: Row, from_lower: bool, ranks: Array) -> None:
    clear(entry)
    connection = entry.connection
    connection.first, connection.began = packet.time, packet.clock
    connection.protocol = packet.protocol
    connection.icmp_type, connection.icmp_code = packet.icmp_type, packet.icmp_code
    has_ports = packet.protocol in (TCP, UDP)
    src = (packet.src_high, packet.src_low, packet.src_port if has_ports else 0)
    dst = (packet.dst_high, packet.dst_low, packet.dst_port if has_ports else 0)
    entry.src_is_lower = from_lower
    if has_ports and is_reply(packet, packet.flags, ranks) and src != dst:
        src, dst = dst, src
        entry.src_is_lower = not from_lower
    connection.src_high, connection.src_low, connection.src_port = src
    connection.dst_high, connection.dst_low, connection.dst_port = dst


@inline
def is_reply(packet: Row, flags: int, ranks: Array) -> bool:
    """Whether a connection's first packet came from its responder: by the handshake, or else by the ports."""
    src_rank, dst_rank = ranks[packet.src_port], ranks[packet.dst_port]
    if packet.protocol == UDP:
        return bool(src_rank >= KNOWN > dst_rank >= 0 and not is_group(packet.dst_high, packet.dst_low))
    if flags & SYN:
        return bool(flags & ACK)
    # With neither ACK nor RST it belongs to no conversation: a FIN, NULL or Xmas probe.
    return bool(flags & (ACK | RST) and src_rank > dst_rank)


@inline
def starts_anew(entry: Row, packet: Row, from_src: bool) -> bool:
    """Whether a packet opens another connection on the same ports. A retry keeps its sequence number."""
    if packet.flags & (SYN | RST) != SYN:
        return False
    connection = entry.connection
    sender = connection.src if from_src else connection.dst
    if (connection.src.flags | connection.dst.flags) & FIN and connection.established:
        return True
    if sender.flags & SYN:
        if packet.flags & ACK and connection.src.packets:
            return False  # SYN cookies give each retry's answer a new number
        return bool(packet.sequence != (entry.src_initial if from_src else entry.dst_initial))
    if packet.flags & ACK:
        return False
    # A first SYN belongs here only if the other side's came just before: reordered, or both opening at once.
    other = connection.dst if from_src else connection.src
    return bool(sender.packets or not other.flags & SYN)


@inline
def add(entry: Row, packet: Row, from_src: bool) -> None:
    connection = entry.connection
    sender = connection.src if from_src else connection.dst
    if from_src and not sender.packets:
        connection.first_flags = packet.flags
    entry.seen = packet.clock
    sender.packets += packet.count
    sender.bytes += packet.payload
    sender.ip_bytes += packet.ip_bytes
    connection.new_packets += packet.count
    connection.new_ip_bytes += packet.ip_bytes
    if packet.faults.total:
        entry.news |= connection.faults.total == 0
        add_faults(connection.faults, packet.faults)
    if packet.protocol == TCP:
        _add_flags(entry, sender, packet, from_src)


@inline
def _add_flags(entry: Row, sender: Row, packet: Row, from_src: bool) -> None:
    connection, flags = entry.connection, packet.flags
    if connection.src.flags & connection.dst.flags & FIN:
        entry.settled = not flags & FIN
    elif flags & RST:
        sender.reset = True
    if flags & SYN:
        if from_src:
            entry.src_initial = packet.sequence
        else:
            entry.dst_initial = packet.sequence
    if flags & URG:
        connection.urgent = min(connection.urgent + 1, MAX_COUNT)
    sender.flags |= flags
    sender.acked |= flags & (SYN | FIN | RST | ACK) == ACK
    if not connection.established:
        connection.established = is_established(connection)


@inline
def is_half_open(connection: Row) -> bool:
    """Whether one forged packet could have made it."""
    if connection.protocol == TCP:
        return not connection.established
    return bool(connection.src.packets + connection.dst.packets == 1)


@inline
def silence_allowed(entry: Row) -> int:
    connection = entry.connection
    src, dst = connection.src, connection.dst
    if connection.protocol != TCP:
        is_answered_lookup = connection.dst_port == DNS_PORT and dst.packets >= src.packets > 0
        return AFTER_CLOSE if is_answered_lookup else AFTER_DATAGRAM
    if entry.settled:
        return AFTER_CLOSE
    if src.reset or dst.reset:
        return AFTER_ABORT if connection.established else AFTER_CLOSE
    if src.flags & dst.flags & FIN:
        return AFTER_ABORT
    if connection.established:
        closed_one_way = (src.flags | dst.flags) & FIN and not (src.packets and dst.packets)
        return AFTER_SYN if closed_one_way else AFTER_SEGMENT
    if (src.flags | dst.flags) & SYN:
        return int(min(AFTER_SYN + 2 * (entry.seen - connection.began), AFTER_SEGMENT))
    return AFTER_DATAGRAM
