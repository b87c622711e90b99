"""Gives each IP fragment the ports of its datagram, and finds the faulty ones. No payload is reassembled.

Fragments that come before the transport header wait for it. If it does not come they pass with ports of 0.
"""

from typing import NamedTuple

import numpy as np

from greywatch.jit import Array, Row, inline, jit
from greywatch.machine import clear, copy
from greywatch_sensor.packets import END, FAULTS, PACKET, SECOND, TCP, TRAFFIC, add_faults
from greywatch_sensor.queues import Queues, new_queues, pop, push
from greywatch_sensor.table import ABSENT, Table, find, insert, is_full, new_table, remove, tag_of, unlink

WAIT = SECOND // 2
LIFETIME = 5 * SECOND  # short, because a busy sender soon reuses a 16-bit identifier
MAX_DATAGRAM = 65_535

_PIECES = 48  # the latest fragments compared for overlap; a full datagram on Ethernet has 45
_DATAGRAM = np.dtype(
    [
        ("packet", PACKET),  # the headers to pass on, and the sums that have not been passed on yet
        ("began", np.int64),
        ("tag", np.int64),
        ("pieces", np.int64),
        ("covered", np.int64),  # bytes in distinct fragments
        ("size", np.int64),  # 0 until the last fragment is seen
        ("header", np.int64),  # bytes that are not payload
        ("header_taken", np.int64),  # how many of them have been taken off the sums
        ("flags", np.uint8),
        ("has_first", np.bool_),
        ("faults", FAULTS),  # scratch, for the fragment in hand
    ],
    align=True,
)


class Fragments(NamedTuple):
    table: Table
    timers: Queues
    datagrams: Array  # by slot
    ranges: Array  # by slot and piece: offset above length
    packets: Array  # the output
    counters: Row


def new_fragments(capacity: int, rows: int, counters: Row) -> Fragments:
    """`rows` is the most that one call is given. Each row, and each datagram held, adds one row at most."""
    return Fragments(
        new_table(capacity, 2),
        new_queues(capacity, [WAIT]),
        np.zeros(capacity, _DATAGRAM),
        np.zeros((capacity, _PIECES), np.uint32),
        np.zeros(2 * rows + capacity, PACKET),
        counters,
    )


@jit
def join_fragments(held: Fragments, packets: Array) -> int:
    """Copy packets to the output, with their fragments resolved. Gives the rows written."""
    return _join_fragments(held, packets)


@inline
def _join_fragments(held: Fragments, packets: Array) -> int:
    rows, queue = 0, held.timers.queues[0]
    for number in range(len(packets)):
        packet = packets[number]
        is_fragment = packet.kind == TRAFFIC and packet.fragment.datagram != 0
        while queue.length:
            forced = packet.kind == END or (is_fragment and is_full(held.table))
            if queue.due > packet.clock and not forced:
                break
            rows = _visit(
                held, min(queue.due, packet.clock), queue.due > packet.clock, packet.kind == END, rows
            )
        if is_fragment:
            rows = _add(held, packet, rows)
        else:
            copy(held.packets[rows], packet)
            rows += 1
    return rows


@inline
def _is_whole(datagram: Row) -> bool:
    return bool(datagram.has_first and 0 < datagram.size <= datagram.covered)


@inline
def _visit(held: Fragments, clock: int, early: bool, ending: bool, rows: int) -> int:
    slot = pop(held.timers, 0)
    datagram = held.datagrams[slot]
    if datagram.packet.count:
        datagram.packet.payload_captured = 0  # the block that held it is gone
        rows = _pass_on(held, datagram, clock, rows)
    if early and not ending and not _is_whole(datagram):
        held.counters.fragment_evictions += 1
    if early or _is_whole(datagram) or clock - datagram.began >= LIFETIME:
        remove(held.table, slot, datagram.tag)
    else:
        push(held.timers, 0, slot, clock)
    return rows


@inline
def _add(held: Fragments, packet: Row, rows: int) -> int:
    key = (packet.fragment.datagram, packet.fragment.datagram)
    tag = tag_of(held.table, key)
    slot = find(held.table, key, tag)
    if slot == ABSENT:
        slot = insert(held.table, key, tag)
        push(held.timers, 0, slot, packet.clock)
        clear(held.datagrams[slot])
        held.datagrams[slot].began, held.datagrams[slot].tag = packet.clock, tag
    datagram = held.datagrams[slot]
    _gather(datagram, packet)
    _check(datagram, held.ranges[slot], packet)
    if datagram.has_first and (datagram.header or datagram.packet.protocol != TCP):
        rows = _pass_on(held, datagram, packet.clock, rows)
    if _is_whole(datagram) and not datagram.packet.count:
        unlink(held.table, slot, tag)  # its identifier is free for another datagram
    return rows


@inline
def _gather(datagram: Row, packet: Row) -> None:
    """Add a fragment to the sums, and take from it whatever it tells of the headers."""
    fragment, sums = packet.fragment, datagram.packet
    count, payload, ip_bytes = sums.count + 1, sums.payload + fragment.length, sums.ip_bytes + packet.ip_bytes
    is_first = fragment.offset == 0 and not datagram.has_first
    if is_first or not datagram.pieces:
        packet.faults = sums.faults
        datagram.packet = packet
        datagram.has_first = is_first
    else:
        sums.payload_captured = 0
    if count == 1:
        sums.time = packet.time
    if is_first and fragment.tunnel:
        payload, ip_bytes, datagram.header, datagram.header_taken = packet.payload, packet.ip_bytes, 1, 1
        datagram.flags = packet.flags
    elif sums.fragment.tunnel:
        payload, ip_bytes = 0, 0
    elif fragment.header and not datagram.header:
        datagram.header, datagram.flags = fragment.header, packet.flags
    sums.count, sums.payload, sums.ip_bytes = count, payload, ip_bytes


@inline
def _check(datagram: Row, ranges: Array, packet: Row) -> None:
    fragment, faults = packet.fragment, datagram.faults
    start, end = fragment.offset + 0, fragment.offset + fragment.length
    overlaps = repeats = False
    for piece in range(min(datagram.pieces, _PIECES)):
        other_start = np.int64(ranges[piece]) >> 16
        other_end = other_start + (ranges[piece] & 0xFFFF)
        if other_start == start and other_end == end:
            repeats = True  # networks do repeat packets
        elif other_start < end and start < other_end:
            overlaps = True
    if not repeats:
        ranges[datagram.pieces % _PIECES] = start << 16 | fragment.length
        datagram.pieces += 1
        datagram.covered += 0 if overlaps else fragment.length
    if not fragment.more:
        datagram.size = end
    too_short = start == 0 and packet.protocol == TCP and fragment.length < 20
    faults.overlap = overlaps
    faults.oversize = end + (20 if packet.src_high == 0 else 0) > MAX_DATAGRAM  # IPv4 counts its own header
    faults.misshapen = fragment.more and (fragment.length % 8 != 0 or too_short)
    faults.total = faults.overlap | faults.oversize | faults.misshapen
    add_faults(datagram.packet.faults, faults)


@inline
def _pass_on(held: Fragments, datagram: Row, clock: int, rows: int) -> int:
    sums = datagram.packet
    if datagram.has_first:
        header = min(datagram.header - datagram.header_taken, sums.payload)
        datagram.header_taken += header
        sums.payload -= header
    sums.clock, sums.flags = clock, datagram.flags
    held.packets[rows] = sums
    if datagram.has_first:
        datagram.flags = 0  # one segment's flags count once
    sums.count = sums.payload = sums.ip_bytes = sums.payload_captured = 0
    clear(sums.faults)
    return rows + 1
