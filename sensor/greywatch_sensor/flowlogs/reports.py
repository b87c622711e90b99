"""Makes of a flow record the report that the connection table would have made of its packets."""

import numpy as np

from greywatch.jit import Array, Row, inline, jit
from greywatch.machine import copy
from greywatch_sensor.connections import is_established, state_of
from greywatch_sensor.decode.network import counterpart_of
from greywatch_sensor.flowlogs.flow import MAX_AMOUNT, WAITING
from greywatch_sensor.packets import ACK, FIN, PSH, RST, SYN, TCP, UDP, is_group, is_icmp
from greywatch_sensor.tracking.entry import is_reply

_FLAGS = 0x3F  # without those of ECN


@jit
def make_reports(
    flows: Array, rows: Array, one_way: bool, flags_in_order: bool, ranks: Array, reports: Array
) -> None:
    """Write a report for each of these rows. A flow is turned round, if need be, before its first."""
    for number in range(len(rows)):
        flow, report = flows[rows[number]], reports[number]
        if flow.stage == WAITING:
            _orient(flow, one_way, flags_in_order, ranks, report)
        copy(report, flow.connection)
        if report.protocol == TCP:
            if flow.flagless:
                _assume_flags(report)
            if not flags_in_order:
                _read_unions(report)
            # A sample holds stray packets of sessions, and seldom their handshakes.
            report.established = is_established(report) or (
                flow.rate > 0 and (report.src.acked or report.dst.acked)
            )
        report.state = state_of(report)
        if flow.rate:
            _scale(report.src, flow.rate)
            _scale(report.dst, flow.rate)
        flow.connection.new_packets = 0


@inline
def _orient(flow: Row, one_way: bool, flags_in_order: bool, ranks: Array, spare: Row) -> None:
    connection = flow.connection
    src, dst = connection.src, connection.dst
    if one_way and dst.packets and (not src.packets or _dst_spoke_first(connection, ranks)):
        _turn(flow, spare)
    if connection.protocol in (TCP, UDP) and src.packets:
        flags = connection.first_flags + 0
        if not flags_in_order:
            flags = ACK if flow.flagless else _first_of(connection, ranks)
        if is_reply(connection, flags, ranks):
            _turn(flow, spare)
            connection.first_flags = connection.src.flags


@inline
def _dst_spoke_first(connection: Row, ranks: Array) -> bool:
    """By the flags, then the ports, and last the times, which an exporter may give both sides alike."""
    if is_icmp(connection.protocol):
        kind = connection.icmp_type + 0
        other = counterpart_of(connection.protocol, kind)
        return other > 0 and (kind == 0 or kind > other)  # a reply has its query's type plus one, or 0
    src, dst = _initiative(connection.src), _initiative(connection.dst)
    if src == dst:
        src, dst = -ranks[connection.src_port], -ranks[connection.dst_port]
    return bool(dst > src and not is_group(connection.dst_high, connection.dst_low))


@inline
def _initiative(side: Row) -> int:
    """How surely its TCP flags show that a side began."""
    if side.flags & SYN:
        return 2 if side.flags & ACK else 3
    return 0 if side.flags & RST and not (side.flags & FIN or side.bytes) else 1


@inline
def _first_of(connection: Row, ranks: Array) -> int:
    """The likely flags of the first packet from `src`."""
    src = connection.src
    if src.flags & (SYN | ACK) != SYN | ACK:
        return int(src.flags + 0)
    if connection.dst.packets:
        return SYN
    src_rank, dst_rank = ranks[connection.src_port], ranks[connection.dst_port]
    is_bare = not (src.flags & FIN or src.bytes)
    return SYN | ACK if src.packets == 1 or src_rank > dst_rank or (is_bare and src_rank == dst_rank) else SYN


@inline
def _turn(flow: Row, spare: Row) -> None:
    now = flow.connection
    copy(spare, now)
    now.src_high, now.src_low, now.src_port = spare.dst_high, spare.dst_low, spare.dst_port
    now.dst_high, now.dst_low, now.dst_port = spare.src_high, spare.src_low, spare.src_port
    copy(now.src, spare.dst)
    copy(now.dst, spare.src)
    src, dst = flow.src_witness, flow.dst_witness
    src.exporter, src.last, dst.exporter, dst.last = dst.exporter, dst.last, src.exporter, src.last
    counterpart = counterpart_of(now.protocol, now.icmp_type + 0)
    if is_icmp(now.protocol) and counterpart >= 0:
        now.icmp_type = counterpart


@inline
def _scale(side: Row, rate: int) -> None:
    """The first packet sampled stands for itself alone, or every DNS lookup would be a burst of `rate`."""
    factor = (max(side.packets - 1.0, 0.0) * rate + 1) / max(side.packets, 1)
    side.packets = min(np.rint(side.packets * factor), MAX_AMOUNT)
    side.bytes = min(np.rint(side.bytes * factor), MAX_AMOUNT)
    side.ip_bytes = min(np.rint(side.ip_bytes * factor), MAX_AMOUNT)


@inline
def _assume_flags(report: Row) -> None:
    """With no flags, the sizes tell an ordinary session, a refusal and an unanswered SYN apart."""
    src, dst = report.src, report.dst
    if src.bytes or dst.bytes or not src.packets:
        src.flags, dst.flags = (SYN | ACK) * (src.packets > 0), (SYN | ACK) * (dst.packets > 0)
    elif not dst.packets:
        src.flags = SYN
    elif dst.ip_bytes // dst.packets < src.ip_bytes // src.packets:  # a reset has no options, and a SYN has
        src.flags, dst.flags = SYN, RST | ACK
    else:
        src.flags = dst.flags = ACK


@inline
def _read_unions(report: Row) -> None:
    src, dst = report.src, report.dst
    flags = src.flags & _FLAGS
    report.first_flags = SYN if flags & SYN and (flags & ACK or src.packets > 1) else flags
    closed = src.flags & dst.flags & FIN
    src.reset, dst.reset = src.flags & RST != 0 and not closed, dst.flags & RST != 0 and not closed
    src.acked = _has_plain_ack(src)
    # A responder repeats a SYN-ACK that is ignored.
    dst.acked = _has_plain_ack(dst) and (dst.flags & (SYN | FIN | PSH) != SYN or dst.bytes > 0)


@inline
def _has_plain_ack(side: Row) -> bool:
    """Whether it sent more than its SYN, FIN and RST. Resets alone, however many, are no session."""
    controls = int(side.flags & SYN != 0) + int(side.flags & FIN != 0) + int(side.flags & RST != 0)
    more = side.packets > controls and side.flags & (SYN | FIN | RST) != RST
    return bool(side.flags & ACK and (more or side.bytes))
