"""Finds each packet's connection, and decides when each connection is reported.

Every connection is first reported a fixed time after its first packet, so first reports are in start order.
One that is not over by then is looked at again from time to time, and reported when it has news or has ended.
"""

from typing import NamedTuple

import numpy as np

from greywatch.jit import Array, Row, inline, jit
from greywatch.machine import copy, prefetch
from greywatch_sensor.connections import CLOSED, CONNECTION, EVICTED, FLUSHED, IDLE, OPEN, REUSED, state_of
from greywatch_sensor.content import ssh
from greywatch_sensor.content.dialogue import CLIENT, SERVER, listen
from greywatch_sensor.content.phrases import Automaton, build_automaton
from greywatch_sensor.packets import END, SECOND, SYN, TCP, TICK, TRAFFIC, UNREACHABLE
from greywatch_sensor.queues import NEVER, Queues, new_queues, peek, pop, push, soonest
from greywatch_sensor.services import PORT_RANKS
from greywatch_sensor.table import (
    ABSENT,
    Key,
    Table,
    expect,
    find,
    guess,
    insert,
    is_full,
    new_table,
    remove,
    tag_of,
    unlink,
    upcoming,
)
from greywatch_sensor.tracking.entry import (
    AFTER_ABORT,
    ENTRY,
    add,
    begin,
    is_half_open,
    silence_allowed,
    starts_anew,
)

# The queues, and how long a connection waits in each before it is looked at.
YOUNG, HALF_OPEN, ACTIVE, QUIET = range(4)
FIRST_REPORT = SECOND
DELAYS = (FIRST_REPORT, 5 * SECOND, 2 * SECOND, 10 * SECOND)

QUIET_AFTER = 5 * SECOND
LONGEST_REVISION_GAP = 60 * SECOND

_AHEAD = 4  # packets or visits that take as long as a read from memory


class Tracker(NamedTuple):
    table: Table
    timers: Queues
    entries: Array  # by slot
    calm: Array  # by slot: the clock until which, unless a packet comes, a visit would change nothing
    reports: Array  # the output
    automaton: Automaton
    port_ranks: Array
    max_half_open: int
    first_flow_id: int
    counters: Row


def new_tracker(capacity: int, max_half_open: int, first_flow_id: int, rows: int, counters: Row) -> Tracker:
    return Tracker(
        new_table(capacity, 6),
        new_queues(capacity, DELAYS),
        np.zeros(capacity, ENTRY),
        np.zeros(capacity, np.int64),
        np.zeros(rows, CONNECTION),
        build_automaton(),
        PORT_RANKS,
        max_half_open,
        first_flow_id,
        counters,
    )


@jit
def track(tracker: Tracker, packets: Array, data: Array, position: int, rows: int) -> tuple[int, int]:
    """Take packets from `position`, and write reports after the `rows` already there, until either runs out.

    Gives the new position and number of rows.
    """
    return _track(tracker, packets, data, position, rows)


@inline
def _track(tracker: Tracker, packets: Array, data: Array, position: int, rows: int) -> tuple[int, int]:
    for number in range(position, len(packets)):
        packets[number].tag = tag_of(tracker.table, _key_of(packets[number])[0])
    while position < len(packets) and rows < len(tracker.reports):
        packet = packets[position]
        number = soonest(tracker.timers)
        clock, pressure = tracker.timers.queues[number].due, OPEN
        if clock > packet.clock:
            clock = packet.clock
            if packet.kind == END and tracker.table.usage.size:
                pressure = FLUSHED
            elif packet.kind == TRAFFIC and is_full(tracker.table):
                number, pressure = _most_expendable(tracker), EVICTED
            else:
                if position + 2 * _AHEAD < len(packets):
                    expect(tracker.table, packets[position + 2 * _AHEAD].tag)
                    prefetch(tracker.entries, guess(tracker.table, packets[position + _AHEAD].tag))
                if packet.kind != TICK and packet.kind != END:
                    _take(tracker, packet, data)
                position += 1
                continue
        _look_ahead(tracker, number, clock, pressure)
        slot = pop(tracker.timers, number)
        if pressure == OPEN and clock < tracker.calm[slot]:
            push(tracker.timers, number, slot, clock)
        else:
            rows = _visit(tracker, slot, number, clock, pressure, rows)
    return position, rows


@inline
def _look_ahead(tracker: Tracker, number: int, clock: int, pressure: int) -> None:
    """Fetch what the next visits to a queue will read. The table is far larger than the processor's cache."""
    prefetch(tracker.calm, peek(tracker.timers, number, 3 * _AHEAD))
    slot = peek(tracker.timers, number, 2 * _AHEAD)
    if pressure != OPEN or clock >= tracker.calm[slot]:
        prefetch(tracker.entries, slot)
    slot = peek(tracker.timers, number, _AHEAD)
    if pressure != OPEN or clock >= tracker.calm[slot]:
        expect(tracker.table, tracker.entries[slot].tag)


@inline
def _key_of(packet: Row) -> tuple[Key, bool]:
    """A key that both directions share, and whether the packet comes from its first end."""
    src = (packet.src_low, packet.src_high, packet.src_port + 0)
    dst = (packet.dst_low, packet.dst_high, packet.dst_port + 0)
    from_lower = src <= dst
    lower, upper = (src, dst) if from_lower else (dst, src)
    ports = packet.icmp_id << 40 | packet.protocol << 32 | lower[2] << 16 | upper[2]
    return (lower[0], lower[1], upper[0], upper[1], ports, packet.scope), from_lower


@inline
def _take(tracker: Tracker, packet: Row, data: Array) -> None:
    key, from_lower = _key_of(packet)
    tag = packet.tag + 0
    slot = find(tracker.table, key, tag)
    if slot != ABSENT:
        tracker.calm[slot] = 0
    if packet.kind == UNREACHABLE:
        if slot != ABSENT and not tracker.entries[slot].connection.unreachable:
            tracker.entries[slot].connection.unreachable = tracker.entries[slot].news = True
        return
    if slot != ABSENT:
        entry = tracker.entries[slot]
        if starts_anew(entry, packet, from_lower == entry.src_is_lower):
            entry.reused = True
            unlink(tracker.table, slot, tag)
            slot = ABSENT
    if slot == ABSENT:
        slot = insert(tracker.table, key, tag)
        _open(tracker, slot, tag, packet, from_lower)
    entry = tracker.entries[slot]
    from_src = from_lower == entry.src_is_lower
    add(entry, packet, from_src)
    if packet.payload and packet.protocol == TCP:
        ssh.hear(entry, packet, from_src, data)
    if entry.dialogue.dialect and packet.payload_captured and not packet.flags & SYN:
        content = entry.connection.content
        before = _gravity(content)
        listen(tracker.automaton, entry.dialogue, content, CLIENT if from_src else SERVER, packet, data)
        entry.news |= _gravity(content) != before


@inline
def _gravity(content: Row) -> int:
    """Grows with each event in the content that is worth a prompt report."""
    return int(
        content.num_failed_logins
        + content.root_shell
        + content.escalations
        + content.su_attempted
        + content.hot
    )


@inline
def _open(tracker: Tracker, slot: int, tag: int, packet: Row, from_lower: bool) -> None:
    entry = tracker.entries[slot]
    begin(entry, packet, from_lower, tracker.port_ranks)
    prefetch(tracker.entries, upcoming(tracker.table, _AHEAD))
    tracker.calm[slot] = 0
    entry.tag = tag
    entry.connection.slot = slot
    entry.connection.flow_id = tracker.first_flow_id + tracker.counters.connections
    tracker.counters.connections += 1
    if packet.protocol == TCP:
        entry.dialogue.dialect = tracker.automaton.dialects[entry.connection.dst_port]
    push(tracker.timers, YOUNG, slot, packet.clock)


@inline
def _most_expendable(tracker: Tracker) -> int:
    """The queue to make room from. The young keep a share, or no new handshake could finish."""
    queues = tracker.timers.queues
    if queues[HALF_OPEN].length:
        return HALF_OPEN
    if 4 * queues[YOUNG].length > len(tracker.entries):
        return YOUNG
    return QUIET if queues[QUIET].length else ACTIVE


@inline
def _visit(tracker: Tracker, slot: int, number: int, clock: int, pressure: int, rows: int) -> int:
    """End a connection taken from a queue, or queue it again, and report it if there is cause."""
    entry = tracker.entries[slot]
    ending = _ending(tracker, entry, number, clock, pressure)
    if ending != OPEN or number == YOUNG or _has_news(entry, clock):
        _report(tracker.reports, rows, entry, clock, ending)
        tracker.counters.reports += 1
        rows += 1
    if ending != OPEN:
        tracker.counters.evictions += ending == EVICTED
        remove(tracker.table, slot, entry.tag)
    else:
        number = ACTIVE if clock - entry.seen < QUIET_AFTER else QUIET
        number = HALF_OPEN if _waits_half_open(entry) else number
        push(tracker.timers, number, slot, clock)
        calm = min(silence_allowed(entry), QUIET_AFTER) if number == ACTIVE else silence_allowed(entry)
        tracker.calm[slot] = min(
            entry.seen + calm, entry.next_revision if entry.connection.new_packets else NEVER
        )
    return rows


@inline
def _waits_half_open(entry: Row) -> bool:
    return is_half_open(entry.connection) and silence_allowed(entry) > AFTER_ABORT


@inline
def _ending(tracker: Tracker, entry: Row, number: int, clock: int, pressure: int) -> int:
    if entry.reused:
        return REUSED
    allowed = silence_allowed(entry)
    closed = allowed <= AFTER_ABORT
    if clock - entry.seen >= allowed or (closed and pressure != OPEN):
        return CLOSED if closed else IDLE
    if pressure == FLUSHED:
        return FLUSHED
    if not closed and is_half_open(entry.connection):
        crowded = tracker.timers.queues[HALF_OPEN].length >= tracker.max_half_open
        return EVICTED if crowded else pressure
    # A connection that has proved itself since it was queued moves on to where it is evicted last.
    return pressure if number in (ACTIVE, QUIET) else OPEN


@inline
def _has_news(entry: Row, clock: int) -> bool:
    connection = entry.connection
    if silence_allowed(entry) <= AFTER_ABORT:
        return False  # its final report is near
    if entry.news or (connection.new_packets and clock >= entry.next_revision):
        return True
    return bool(connection.established and not entry.quiet and clock - entry.seen >= QUIET_AFTER)


@inline
def _report(reports: Array, row: int, entry: Row, clock: int, ending: int) -> None:
    connection = entry.connection
    age = clock - connection.began
    connection.last = connection.first + entry.seen - connection.began
    connection.time, connection.clock = connection.first + age, clock
    connection.state, connection.ending = state_of(connection), ending
    copy(reports[row], connection)
    connection.revision += 1
    connection.new_packets = connection.new_ip_bytes = 0
    entry.news = False
    entry.quiet |= clock - entry.seen >= QUIET_AFTER
    entry.next_revision = clock + min(age, LONGEST_REVISION_GAP)
