"""KDD99's 19 traffic features, in constant time for each connection.

As in the data set, both windows run over all connections in order of start: the time window holds the last
511 that began within 2 s, and the host window the last 255. A connection enters them at its first report, and
its later reports repeat the features it got then.
"""

from typing import NamedTuple

import numpy as np

from greywatch.jit import Array, Row, inline, jit
from greywatch.kdd99 import HOST_WINDOW_CAP, TIME_WINDOW_CAP
from greywatch_sensor.connections import OPEN, REJ, RSTO, RSTOS0, RSTR, S0, S1, S2, S3, SH
from greywatch_sensor.packets import SECOND
from greywatch_sensor.services import SERVICES, service_of
from greywatch_sensor.table import ABSENT, Key, Table, find, insert, new_table, remove, tag_of

TIME_WINDOW = 2 * SECOND

_COUNTS = ("count", "srv_count", "dst_host_count", "dst_host_srv_count")
RATES = (
    *("serror_rate", "srv_serror_rate", "rerror_rate", "srv_rerror_rate"),
    *("same_srv_rate", "diff_srv_rate", "srv_diff_host_rate"),
    *("dst_host_same_srv_rate", "dst_host_diff_srv_rate", "dst_host_same_src_port_rate"),
    *("dst_host_srv_diff_host_rate", "dst_host_serror_rate", "dst_host_srv_serror_rate"),
    *("dst_host_rerror_rate", "dst_host_srv_rerror_rate"),
)
# Rates are in hundredths.
FEATURES = np.dtype(
    [*((name, np.int16) for name in _COUNTS), *((name, np.uint8) for name in RATES), ("service", np.int8)]
)

_BY_TIME, _BY_HOST = 0, 1
_RING = 512
_WHOLE_HOST, _SERVICE, _SOURCE_PORT = range(3)  # what a key names besides a host

# What one window holds of a host, a service, or a host with a service or source port.
_TALLY = np.dtype([(name, np.int16) for name in ("size", "syn_errors", "rejects", "distinct")])
_MEMBER = np.dtype(
    [("began", np.int64)]
    + [(name, np.int32) for name in ("service", "host", "pair", "port", "syn_error", "reject")]
)
_SPAN = np.dtype([("entered", np.int64), ("left_time_window", np.int64)])


class Windows(NamedTuple):
    table: Table
    tags: Array  # by slot
    tallies: Array  # by window, then by slot; the services follow the table's slots
    members: Array  # a ring of the latest connections
    span: Row
    notes: Array  # the features of open connections, by their slot in the connection table


def new_windows(max_connections: int) -> Windows:
    slots = 3 * _RING
    return Windows(
        new_table(4 * slots, 4),  # sparse, since a probe that hits at once is a branch well predicted
        np.zeros(slots, np.int64),
        np.zeros((2, slots + len(SERVICES)), _TALLY),
        np.zeros(_RING, _MEMBER),
        np.zeros(1, _SPAN)[0],
        np.zeros(max_connections, FEATURES),
    )


@jit
def measure(windows: Windows, reports: Array, features: Array) -> None:
    """Write each report's features to the same row of `features`."""
    _measure(windows, reports, features)


@inline
def _measure(windows: Windows, reports: Array, features: Array) -> None:
    for row in range(len(reports)):
        report = reports[row]
        if report.revision:
            features[row] = windows.notes[report.slot]
            continue
        _make_room(windows, report.began)
        member = _enter(windows, report)
        _read(windows, member, features[row])
        if report.ending == OPEN:
            windows.notes[report.slot] = features[row]


@inline
def _make_room(windows: Windows, now: int) -> None:
    span = windows.span
    if span.entered >= HOST_WINDOW_CAP:
        number = span.entered - HOST_WINDOW_CAP
        member = windows.members[number % _RING]
        _tally(windows.tallies[_BY_HOST], member, -1)
        windows.tallies[_BY_HOST, member.port].size -= 1
        _release(windows, member.port)
        _release(windows, member.pair)
        _release(windows, member.host)
    while span.left_time_window < span.entered:
        member = windows.members[span.left_time_window % _RING]
        if span.entered - span.left_time_window < TIME_WINDOW_CAP and now - member.began <= TIME_WINDOW:
            break
        _tally(windows.tallies[_BY_TIME], member, -1)
        _release(windows, member.pair)
        _release(windows, member.host)
        span.left_time_window += 1


@inline
def _release(windows: Windows, slot: int) -> None:
    if not (windows.tallies[_BY_TIME, slot].size | windows.tallies[_BY_HOST, slot].size):
        remove(windows.table, slot, windows.tags[slot])


@inline
def _slot(windows: Windows, key: Key) -> int:
    tag = tag_of(windows.table, key)
    slot = find(windows.table, key, tag)
    if slot == ABSENT:
        slot = insert(windows.table, key, tag)
        windows.tags[slot] = tag
    return slot


@inline
def _enter(windows: Windows, report: Row) -> Row:
    member = windows.members[windows.span.entered % _RING]
    windows.span.entered += 1
    service = service_of(report)
    member.began = report.began
    member.service = len(windows.tags) + service
    member.host = _slot(windows, (report.dst_high, report.dst_low, _WHOLE_HOST, 0))
    member.pair = _slot(windows, (report.dst_high, report.dst_low, _SERVICE, service + 0))
    member.port = _slot(windows, (report.dst_high, report.dst_low, _SOURCE_PORT, report.src_port + 0))
    # The data set saw connections after their end. Here a healthy one may merely be still open.
    member.syn_error = report.state in (S0, S1, S2, S3, SH) and not report.established
    member.reject = report.state in (REJ, RSTO, RSTR, RSTOS0)
    for window in (_BY_TIME, _BY_HOST):
        _tally(windows.tallies[window], member, 1)
    windows.tallies[_BY_HOST, member.port].size += 1
    return member


@inline
def _tally(tallies: Array, member: Row, step: int) -> None:
    pair = tallies[member.pair]
    distinct = step if pair.size == (step < 0) else 0  # the first of its pair to come, or the last to go
    pair.size += step
    for slot in (member.host, member.service):
        tally = tallies[slot]
        tally.size += step
        tally.syn_errors += step * member.syn_error
        tally.rejects += step * member.reject
        tally.distinct += distinct


@inline
def _share(part: int, tally: Row) -> int:
    """In hundredths, with halves rounded up."""
    return int(np.uint32(200 * part + tally.size) // np.uint32(2 * tally.size))


@inline
def _variety(tally: Row) -> int:
    return _share(tally.distinct if tally.distinct > 1 else 0, tally)


@inline
def _read(windows: Windows, member: Row, out: Row) -> None:
    out.service = member.service - len(windows.tags)

    tallies = windows.tallies[_BY_TIME]
    host, service = tallies[member.host], tallies[member.service]
    out.count, out.srv_count = host.size, service.size
    out.serror_rate, out.srv_serror_rate = _share(host.syn_errors, host), _share(service.syn_errors, service)
    out.rerror_rate, out.srv_rerror_rate = _share(host.rejects, host), _share(service.rejects, service)
    out.same_srv_rate = _share(tallies[member.pair].size, host)
    out.diff_srv_rate, out.srv_diff_host_rate = _variety(host), _variety(service)

    tallies = windows.tallies[_BY_HOST]
    host, service = tallies[member.host], tallies[member.service]
    out.dst_host_count, out.dst_host_srv_count = host.size, service.size
    out.dst_host_serror_rate = _share(host.syn_errors, host)
    out.dst_host_srv_serror_rate = _share(service.syn_errors, service)
    out.dst_host_rerror_rate = _share(host.rejects, host)
    out.dst_host_srv_rerror_rate = _share(service.rejects, service)
    out.dst_host_same_srv_rate = _share(tallies[member.pair].size, host)
    out.dst_host_same_src_port_rate = _share(tallies[member.port].size, host)
    out.dst_host_diff_srv_rate, out.dst_host_srv_diff_host_rate = _variety(host), _variety(service)
