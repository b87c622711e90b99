"""Joins the pieces of a connection: its two directions, and the parts that timeouts cut it into."""

from greywatch.jit import Array, Row, inline, jit
from greywatch_sensor.decode.network import counterpart_of
from greywatch_sensor.flowlogs.flow import ENDED, GONE, GROWN, MAX_AMOUNT, REPORTED
from greywatch_sensor.packets import ACK, FIN, RST, SECOND, SYN, TCP, is_icmp
from greywatch_sensor.table import ABSENT, Key, Table, find, insert, tag_of
from greywatch_sensor.tracking.entry import AFTER_DATAGRAM, AFTER_SEGMENT, DNS_PORT

KEY_WORDS = 6

_JITTER = SECOND  # NetFlow v9 and IPFIX give the time of export in whole seconds


@jit
def pair(flows: Array, order: Array, table: Table, latest: Array) -> int:
    """Add each piece to the connection it belongs to, and mark it GONE. Gives the number that were copies.

    `order` has the reported flows and then the others by start. `table` is empty; `latest` is by slot.
    """
    copies = 0
    for row in order:
        piece = flows[row]
        key = _key_of(piece.connection)
        tag = tag_of(table, key)
        slot = find(table, key, tag)
        if slot == ABSENT:
            slot = insert(table, key, tag)
        elif _belongs(flows[latest[slot]], piece):
            copies += not _absorb(flows[latest[slot]], piece)
            piece.stage = GONE
            continue
        latest[slot] = row
    return copies


@inline
def _key_of(connection: Row) -> Key:
    """The same for both directions. An ICMP query has its reply's."""
    src_port, dst_port = connection.src_port + 0, connection.dst_port + 0
    if is_icmp(connection.protocol):
        src_port, dst_port = (
            connection.icmp_type + 0,
            counterpart_of(connection.protocol, connection.icmp_type + 0),
        )
        if dst_port < 0:
            dst_port = 256 + connection.icmp_code
    src, dst = (
        (connection.src_low, connection.src_high, src_port),
        (connection.dst_low, connection.dst_high, dst_port),
    )
    lower, upper = (src, dst) if src <= dst else (dst, src)
    return lower[0], lower[1], upper[0], upper[1], lower[2] << 16 | upper[2], connection.protocol + 0


@inline
def _sides(flow: Row, piece: Row) -> tuple[tuple[Row, Row, Row, Row], tuple[Row, Row, Row, Row]]:
    """For each direction: the flow's side and witness, and the piece's."""
    old, new = flow.connection, piece.connection
    if (old.src_low, old.src_high, old.src_port) == (new.src_low, new.src_high, new.src_port):
        return (old.src, flow.src_witness, new.src, piece.src_witness), (
            old.dst,
            flow.dst_witness,
            new.dst,
            piece.dst_witness,
        )
    return (old.dst, flow.dst_witness, new.src, piece.src_witness), (
        old.src,
        flow.src_witness,
        new.dst,
        piece.dst_witness,
    )


@inline
def _overlaps(side: Row, witness: Row, more: Row, other: Row, piece: Row) -> bool:
    """Whether a side's time is already told of, as when a flow passes two exporters or interfaces."""
    if other.exporter != witness.exporter:
        return bool(side.packets and piece.connection.first < witness.last + _JITTER)
    is_alike = more.packets == side.packets and more.ip_bytes == side.ip_bytes and not piece.rate
    is_twin = is_alike and abs(piece.connection.last - witness.last) < _JITTER
    return bool(side.packets and (is_twin or piece.connection.first < witness.last - _JITTER))


@inline
def _belongs(flow: Row, piece: Row) -> bool:
    old, new = flow.connection, piece.connection
    silence = max(new.first - old.last, old.first - new.last)
    is_session = old.protocol == TCP and old.src.bytes + old.dst.bytes > 0
    if piece.stage or silence > (AFTER_SEGMENT if is_session else AFTER_DATAGRAM):
        return False
    for side, witness, more, other in _sides(flow, piece):
        if not more.packets or _overlaps(side, witness, more, other, piece):
            continue
        if flow.stage == ENDED and (more.flags & SYN or more.bytes):
            return False
        if more.flags & SYN and (side.flags & (FIN | RST) or side.bytes or side.flags & (SYN | ACK) == ACK):
            return False  # the ports are used again
        if (
            side.packets
            and old.protocol != TCP
            and DNS_PORT in (old.src_port, old.dst_port)
            and old.dst.packets
        ):
            return False  # another lookup
    return True


@inline
def _absorb(flow: Row, piece: Row) -> bool:
    """False if it told nothing new."""
    old, new, grew = flow.connection, piece.connection, False
    for side, witness, more, other in _sides(flow, piece):
        is_earlier = new.last + _JITTER <= old.first
        goes_on = (
            other.exporter == witness.exporter and new.last >= witness.last + _JITTER
        )  # some repeat the start
        if more.packets and (is_earlier or goes_on or not _overlaps(side, witness, more, other, piece)):
            side.packets = min(side.packets + more.packets, MAX_AMOUNT)
            side.bytes = min(side.bytes + more.bytes, MAX_AMOUNT)
            side.ip_bytes = min(side.ip_bytes + more.ip_bytes, MAX_AMOUNT)
            side.flags |= more.flags
            witness.exporter, witness.last = other.exporter, max(witness.last, new.last)
            old.new_packets += more.packets
            grew = True
    if grew:
        old.first, old.last = min(old.first, new.first), max(old.last, new.last)
        flow.flagless &= piece.flagless
        flow.uncounted |= piece.uncounted
        flow.rate = max(flow.rate, piece.rate)
        if flow.stage == REPORTED:
            flow.stage = GROWN
    return grew
