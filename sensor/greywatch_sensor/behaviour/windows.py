"""Counts each report into seven tallies, and reads the `live` features off them.

Constant time for each report.
"""

from typing import NamedTuple

import numpy as np

from greywatch import live
from greywatch.jit import Array, Row, inline, jit
from greywatch.live import LONG_SECONDS, SHORT_SECONDS
from greywatch.machine import copy, prefetch
from greywatch_sensor.behaviour import tallies as t
from greywatch_sensor.behaviour import traits
from greywatch_sensor.behaviour.tallies import Single, Tallies, fading, new_tallies, touch
from greywatch_sensor.connections import OPEN
from greywatch_sensor.packets import MILLISECOND, SECOND
from greywatch_sensor.services import PORT_RANKS
from greywatch_sensor.table import Table, digest, expect, tag_of

MAX_TALLIES = 1 << 18

_TYPES = {"category": np.int8, "boolean": np.uint8, "number": np.float32}
OWN = np.dtype([(field.name, _TYPES[field.kind]) for field in live.OWN], align=True)
AROUND = np.dtype([(field.name, np.float32) for field in live.AROUND])

# What each tally is keyed by, and the one whose novelty makes a distinct peer or port of it.
REPEATS, PAIR, SWEEP, SUBNET, SOURCE, SERVICE, TARGET = range(7)
_VIEWS = 7
_AHEAD = 2  # reports that take as long as a read from memory
_RING = 8  # more than the reports in hand, which are two reads apart

# A failed connection with no more packets than this is one try, and its retries. Its later reports keep the
# windows it began in: by the time it is given up on, its flood or scan may be long over.
_RETRIES = 8
_LIKE_SIZE, _LIKE_SLACK = 0.1, 32  # a share, and bytes

# What a connection has added to its tallies so far.
_NOTE = np.dtype(
    [
        ("around", AROUND),
        ("entered", np.int64),  # the clock at its first report
        ("reported", np.int64),
        ("packets", np.int64),
        ("ip_bytes", np.int64),
        ("logins", np.int32),
        *((name, np.bool_) for name in ("failed", "half_open", "stalled", "proven")),
    ],
    align=True,
)
_VIEW = np.dtype(
    [(name, np.int64) for name in ("first", "second", "tag", "slot")]
    + [("new", np.float32), ("new_long", np.float32)]
)
_SIGHT = np.dtype([("clock", np.int64), ("proven", np.float64), ("both_ways", np.float64)])


class Windows(NamedTuple):
    tallies: Tallies
    notes: Array  # by the connection table's slot, and one more for those that end at their first report
    turned: Array  # by slot: whether the responder is the sender
    views: Array  # [report in hand, view]
    added: Array  # what a report adds to each of its views
    sight: Row
    uses: Array
    ranks: Array


def new_windows(max_connections: int, max_tallies: int = MAX_TALLIES) -> Windows:
    return Windows(
        new_tallies(max_tallies),
        np.zeros(max_connections + 1, _NOTE),
        np.zeros(max_connections + 1, np.bool_),
        np.zeros((_RING, _VIEWS), _VIEW),
        np.zeros(t.SUMS, np.float32),
        np.zeros(1, _SIGHT)[0],
        traits.USES_BY_PORT,
        PORT_RANKS,
    )


@jit
def measure(windows: Windows, reports: Array, own: Array, around: Array, news: Array) -> None:
    """Write each report's features to the same row of `own` and `around`.

    `news` is False where they are sure to be those of the connection's previous report.
    """
    _measure(windows, reports, own, around, news)


@inline
def _measure(windows: Windows, reports: Array, own: Array, around: Array, news: Array) -> None:
    for row in range(len(reports)):
        report, slot = reports[row], _slot_of(windows, reports[row])
        if report.revision == 0:
            windows.turned[slot] = traits.is_reversed(report)
        traits.describe(report, windows.turned[slot], windows.uses, own[row])
        news[row] = _has_changed(report, own[row]) or report.unreachable
    # The tallies are far larger than the processor's cache, so each report passes three steps, rows apart.
    for row in range(-2 * _AHEAD, len(reports)):
        far, near = row + 2 * _AHEAD, row + _AHEAD
        if far < len(reports):
            prefetch(windows.notes, _slot_of(windows, reports[far]))
            if news[far]:
                _name_tallies(windows.tallies.table, reports[far], own[far], windows.views[far % _RING])
        if 0 <= near < len(reports) and news[near]:
            for view in range(_VIEWS):
                t.fetch(windows.tallies, windows.views[near % _RING, view].tag)
        if row >= 0:
            note = windows.notes[_slot_of(windows, reports[row])]
            _enter(windows, reports[row], own[row], note, windows.views[row % _RING])
            copy(around[row], note.around)


@inline
def _slot_of(windows: Windows, report: Row) -> int:
    only = report.revision == 0 and report.ending != OPEN
    return len(windows.notes) - 1 if only else int(report.slot + 0)


@inline
def _has_changed(report: Row, own: Row) -> bool:
    return bool(report.revision == 0 or report.new_packets or traits.is_short_session(report, own))


@inline
def _enter(windows: Windows, report: Row, own: Row, note: Row, views: Array) -> None:
    """Count a report, unless it tells nothing new, and leave its features in the note."""
    failed = traits.has_failed(own)
    if report.revision == 0:
        _begin(note, report)
    elif not _has_changed(report, own) or (failed and note.failed and own.sent_packets <= _RETRIES):
        return
    _touch_tallies(windows.tallies, report, views)
    _gather(windows.added, report, note, own, failed)
    _add(windows, report, own, views)
    _watch_directions(windows.sight, report, note)
    _read(windows, views, note.around)


@inline
def _begin(note: Row, report: Row) -> None:
    note.entered = note.reported = report.clock
    note.packets = note.ip_bytes = note.logins = 0
    note.failed = note.half_open = note.stalled = note.proven = False


@inline
def _name_tallies(table: Table, report: Row, own: Row, views: Array) -> None:
    src, dst = (report.src_high, report.src_low), (report.dst_high, report.dst_low)
    sender, target = (dst, src) if own.reversed else (src, dst)
    # Addresses go into the keys as 64-bit keyed digests, which keeps a key to two words.
    who, whom = digest(table.secret, sender), digest(table.secret, target)
    subnet = digest(table.secret, (target[0], target[1] >> 8))
    port = traits.port_of(report, own) << 3  # the low bits are for the view
    keys = ((who, whom + port), (who, whom), (who, port), (who, subnet), (who, 0), (whom, port), (whom, 0))
    for number in range(_VIEWS):
        view = views[number]
        view.first, view.second = keys[number][0], keys[number][1] + number
        view.tag = tag_of(table, (view.first, view.second))
        expect(table, view.tag)


@inline
def _touch_tallies(tallies: Tallies, report: Row, views: Array) -> None:
    tallies.hand.turn += 1
    moment = report.clock - report.behind * MILLISECOND
    for number in range(_VIEWS):
        view = views[number]
        view.slot, view.new, view.new_long = touch(
            tallies, (view.first, view.second), view.tag, report.clock, moment
        )


@inline
def _gather(added: Array, report: Row, note: Row, own: Row, failed: bool) -> None:
    """What this report adds to all seven tallies. A change of outcome is dated to the connection's start."""
    age, half_open = report.clock - note.entered, own.outcome in (traits.HALF_OPEN, traits.EMPTY)
    short, long = fading(age, SHORT_SECONDS), fading(age, LONG_SECONDS)
    stalled = traits.is_stalled(report) or note.stalled
    added[t.FLOWS] = added[t.FLOWS_LONG] = report.revision == 0
    added[t.FAILED] = (int(failed) - int(note.failed)) * short
    added[t.FAILED_LONG] = (int(failed) - int(note.failed)) * long
    added[t.HALF_OPEN] = (int(half_open) - int(note.half_open)) * short
    added[t.ODD_LONG] = report.revision == 0 and own.opening == traits.ODD
    added[t.LOGINS_LONG] = report.content.num_failed_logins - note.logins
    added[t.STALLED_LONG] = stalled and not note.stalled

    # Packets come spread over the time since the last report, and only the latest are in the window.
    sender = report.dst if own.reversed else report.src
    spread = (report.clock - note.reported if report.revision else report.last - report.first) / SECOND
    within = 0.0 if report.established else SHORT_SECONDS / max(spread, SHORT_SECONDS)
    added[t.PACKETS] = (sender.packets - note.packets) * within
    added[t.BYTES] = (sender.ip_bytes - note.ip_bytes) * within

    note.failed, note.half_open, note.stalled = failed, half_open, stalled
    note.reported, note.packets, note.ip_bytes = report.clock, sender.packets, sender.ip_bytes
    note.logins = report.content.num_failed_logins


@inline
def _add(windows: Windows, report: Row, own: Row, views: Array) -> None:
    sums = windows.tallies.sums
    for number in range(_VIEWS):
        t.add(sums[views[number].slot], windows.added)
    repeats, pair = views[REPEATS], views[PAIR]
    for number, member in (
        (SWEEP, REPEATS),
        (SERVICE, REPEATS),
        (SUBNET, PAIR),
        (SOURCE, PAIR),
        (TARGET, PAIR),
    ):
        sums[views[number].slot, t.PEERS] += views[member].new
        sums[views[number].slot, t.PEERS_LONG] += views[member].new_long
    sums[pair.slot, t.PORTS] += repeats.new
    sums[pair.slot, t.PORTS_LONG] += repeats.new_long
    sums[pair.slot, t.KNOWN_LONG] += repeats.new_long * traits.is_known_port(report, windows.ranks)
    sums[views[SOURCE].slot, t.PORTS_LONG] += views[SWEEP].new_long
    if traits.is_short_session(report, own):
        size = min(report.dst.bytes if own.reversed else report.src.bytes, 1 << 30)
        for slot in (repeats.slot, views[SWEEP].slot):
            stamp = windows.tallies.stamps[slot]
            alike = stamp.session_bytes and abs(size - stamp.session_bytes) <= _LIKE_SIZE * size + _LIKE_SLACK
            sums[slot, t.ALIKE_LONG] += bool(alike)
            stamp.session_bytes = size


@inline
def _watch_directions(sight: Row, report: Row, note: Row) -> None:
    both_ways = report.src.packets > 0 and report.dst.packets > 0
    fade = fading(report.clock - sight.clock, LONG_SECONDS)
    sight.clock, sight.proven, sight.both_ways = report.clock, sight.proven * fade, sight.both_ways * fade
    if (both_ways or report.established) and not note.proven:
        note.proven = True
        sight.proven += 1
        sight.both_ways += both_ways


@inline
def _count(value: Single) -> Single:
    return max(np.rint(value), np.float32(0))


@inline
def _share(part: Single, whole: Single) -> Single:
    least: Single = np.float32(1e-3)
    hundredths: Single = np.rint(np.float32(100) * part / max(whole, least))
    return min(max(hundredths, np.float32(0)), np.float32(100)) / np.float32(100)


@inline
def _read(windows: Windows, views: Array, out: Row) -> None:
    sums = windows.tallies.sums

    pair = sums[views[PAIR].slot]
    out.pair_ports_short, out.pair_ports_long = _count(pair[t.PORTS]), _count(pair[t.PORTS_LONG])
    out.pair_known_ports_long, out.pair_odd_long = _count(pair[t.KNOWN_LONG]), _count(pair[t.ODD_LONG])
    out.pair_failed_long = _share(pair[t.FAILED_LONG], pair[t.FLOWS_LONG])

    source = sums[views[SOURCE].slot]
    out.src_hosts_short, out.src_ports_long = _count(source[t.PEERS]), _count(source[t.PORTS_LONG])
    out.src_failed_long = _share(source[t.FAILED_LONG], source[t.FLOWS_LONG])

    sweep = sums[views[SWEEP].slot]
    out.sweep_hosts_short, out.sweep_hosts_long = _count(sweep[t.PEERS]), _count(sweep[t.PEERS_LONG])
    out.sweep_failed_long = _share(sweep[t.FAILED_LONG], sweep[t.FLOWS_LONG])
    out.sweep_alike_long, out.sweep_logins_long = _count(sweep[t.ALIKE_LONG]), _count(sweep[t.LOGINS_LONG])

    subnet = sums[views[SUBNET].slot]
    out.subnet_hosts_long = _count(subnet[t.PEERS_LONG])
    out.subnet_failed_long = _share(subnet[t.FAILED_LONG], subnet[t.FLOWS_LONG])

    repeats = sums[views[REPEATS].slot]
    out.repeats_short, out.repeats_long = _count(repeats[t.FLOWS]), _count(repeats[t.FLOWS_LONG])
    out.repeats_failed_long = _share(repeats[t.FAILED_LONG], repeats[t.FLOWS_LONG])
    out.repeats_alike_long = _count(repeats[t.ALIKE_LONG])
    out.repeats_stalled_long = _count(repeats[t.STALLED_LONG])

    service = sums[views[SERVICE].slot]
    out.service_flows_short, out.service_failed_short = _count(service[t.FLOWS]), _count(service[t.FAILED])
    out.service_half_open_short = _share(service[t.HALF_OPEN], service[t.FLOWS])
    out.service_newcomers_short = _share(service[t.PEERS], service[t.FLOWS])
    out.service_stalled_long = _count(service[t.STALLED_LONG])
    out.service_logins_long = _count(service[t.LOGINS_LONG])

    target = sums[views[TARGET].slot]
    out.dst_sources_short = _count(target[t.PEERS])
    out.dst_failed_short = _share(target[t.FAILED], target[t.FLOWS])
    out.dst_packet_rate = _count(target[t.PACKETS] / np.float32(SHORT_SECONDS))
    out.dst_byte_rate = _count(target[t.BYTES] / np.float32(SHORT_SECONDS))

    sight = windows.sight
    out.two_way = np.rint(10 * sight.both_ways / sight.proven) / 10 if sight.proven > 0.1 else np.nan
