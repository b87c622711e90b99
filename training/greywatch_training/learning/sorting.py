"""Decides which of a network's records are left out, which are learnt as normal and which are held out."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from greywatch.drift import Codes
from greywatch.errors import GreywatchError
from greywatch.incidents import Incident
from greywatch.incidents.alerts import SECOND
from greywatch.incidents.classes import QUIET_SECONDS
from greywatch.incidents.incident import microseconds_of
from greywatch.records.arrays import from_strings
from greywatch_training.learning.intake import Rows, Traffic, hosts_of

Mask = NDArray[np.bool_]

ALL = "all"
LEFT_OUT, ORDINARY = -1, 0  # a record's group; the false incidents count from 1
FEWEST_RECORDS = 200
MOST_ORDINARY = MOST_FALSE = 200_000  # records in memory; the false incidents share theirs
VICTIM_SECONDS = 30  # a flood from many sources marks its target's other records for about this long

# The stretch of each group that is held out, in shares of its records by time. An incident's counts peak at
# its end, and a bundle that never met the peak would go on raising it.
HELD_ORDINARY, HELD_FALSE = (0.75, 1.0), (0.5, 0.75)


def split_incidents(
    incidents: list[Incident], false: Collection[str]
) -> tuple[list[Incident], list[Incident]]:
    """The attacks, and those said to be false."""
    if unknown := sorted(set(false) - {ALL, *(incident.id for incident in incidents)}):
        raise GreywatchError(
            f"--false names {unknown[0][:40]!r}, which is no incident in these files with this model; "
            f"give an id that `learn` lists, or {ALL}"
        )
    is_false = {incident.id: ALL in false or incident.id in false for incident in incidents}
    return [i for i in incidents if not is_false[i.id]], [i for i in incidents if is_false[i.id]]


class _Extent:
    """An incident in the terms of a traffic's rows."""

    def __init__(self, incident: Incident, classes: tuple[str, ...], normal: int) -> None:
        self._label, self._normal = classes.index(incident.label), normal
        self._first, self._last = (
            microseconds_of(time) for time in (incident.first_seen, incident.last_seen)
        )
        self._source, self._target = (
            None if end is None else hosts_of(from_strings([end]))[0]
            for end in (incident.source, incident.target)
        )

    def is_near(self, first: int, last: int) -> bool:
        return first - QUIET_SECONDS * SECOND <= self._last and self._first <= last + QUIET_SECONDS * SECOND

    def own(self, rows: Rows) -> Mask:
        """The records that raised it."""
        end = self._target if self._source is None else self._source
        own: Mask = self._within(rows, 0) & (rows["verdict"] == self._label)
        return own if end is None else own & _involve(rows, end)

    def touched(self, rows: Rows) -> Mask:
        """Also those that may be part of it unnoticed, as a scan's first probes and the replies are."""
        flagged = rows["verdict"] != self._normal
        touched = self._within(rows, VICTIM_SECONDS)
        if self._target is None:
            touched &= flagged & (self._source is None)
        else:
            touched &= _involve(rows, self._target) & (flagged | (self._source is None))
        if self._source is not None:
            touched |= _involve(rows, self._source) & self._within(rows, QUIET_SECONDS)
        return touched

    def _within(self, rows: Rows, seconds: int) -> Mask:
        margin = seconds * SECOND
        return np.asarray((rows["ts"] >= self._first - margin) & (rows["ts"] <= self._last + margin))


def _involve(rows: Rows, host: np.uint64) -> Mask:
    return np.asarray((rows["src_ip"] == host) | (rows["dst_ip"] == host))


class _Reservoir:
    """A fair sample of bounded size: the rows that drew the smallest lots."""

    def __init__(self, row: np.dtype, most: int) -> None:
        self.rows, self._lots, self._most = np.empty(0, row), np.empty(0), most

    def add(self, rows: Rows, rng: np.random.Generator) -> None:
        self.rows = np.concatenate([self.rows, rows])
        self._lots = np.concatenate([self._lots, rng.random(len(rows))])
        if len(self.rows) > self._most:
            kept = np.sort(np.argpartition(self._lots, self._most)[: self._most])
            self.rows, self._lots = self.rows[kept], self._lots[kept]


class Counts(NamedTuple):
    records: int
    left_out: int
    strays: int  # flagged, in no incident, and so taken for false alarms


class Sorted:
    """`ordinary`, and each of `false`, are a sample of the codes to learn from."""

    def __init__(self, traffic: Traffic, attacks: list[Incident], false: list[Incident], seed: int) -> None:
        self._traffic, classes = traffic, traffic.detector.classes
        normal = classes.index(traffic.detector.manifest.normal_class)
        self._attacks, self._false = (
            [_Extent(i, classes, normal) for i in some] for some in (attacks, false)
        )

        rng, left_out, strays = np.random.default_rng([seed, 5]), 0, 0
        sizes = [MOST_ORDINARY, *(max(MOST_FALSE // len(false), 1) for _ in false)]
        samples = [_Reservoir(traffic.row, size) for size in sizes]
        for rows in traffic:
            groups = self._groups(rows)
            left_out += int((groups == LEFT_OUT).sum())
            strays += int(((groups == ORDINARY) & (rows["verdict"] != normal)).sum())
            for group in np.unique(groups[groups != LEFT_OUT]):
                samples[group].add(rows[groups == group], rng)
        self.counts = Counts(traffic.records, left_out, strays)
        if (usable := traffic.records - left_out) < FEWEST_RECORDS:
            beside = f", beside {left_out:,} that were left out with incidents" if left_out else ""
            raise GreywatchError(
                f"there are {usable:,} records to learn from{beside}; it takes {FEWEST_RECORDS} or more"
            )

        self._held = np.array([_stretch(sample.rows["ts"], group) for group, sample in enumerate(samples)])
        # The sample need not have the latest record.
        self._held[ORDINARY, 1] = np.iinfo(np.int64).max
        held = [self._is_held(sample.rows, group) for group, sample in enumerate(samples)]
        if not any(map(np.any, held)):
            raise GreywatchError("the records have too few distinct times to hold some out; check their ts")
        self.ordinary, *self.false = (s.rows["codes"][~out] for s, out in zip(samples, held, strict=True))

    def held_out(self) -> Iterator[tuple[Codes, Mask]]:
        """Every held-out record, in blocks, and whether it is of a false incident."""
        for rows in self._traffic:
            groups = self._groups(rows)
            held = (groups != LEFT_OUT) & self._is_held(rows, groups)
            yield rows["codes"][held], groups[held] != ORDINARY

    def _is_held(self, rows: Rows, groups: int | NDArray[np.intp]) -> Mask:
        return np.asarray((rows["ts"] > self._held[groups, 0]) & (rows["ts"] <= self._held[groups, 1]))

    def _groups(self, rows: Rows) -> NDArray[np.intp]:
        """A host may be in an attack and in a false incident at once. Each keeps its own records."""
        span = int(rows["ts"].min()), int(rows["ts"].max())
        attacks = [attack for attack in self._attacks if attack.is_near(*span)]
        groups = np.full(len(rows), ORDINARY)
        for attack in attacks:
            groups[attack.touched(rows)] = LEFT_OUT
        for group, incident in enumerate(self._false, 1):
            if incident.is_near(*span):
                groups[incident.own(rows)] = group
        for attack in attacks if self._false else ():
            groups[attack.own(rows)] = LEFT_OUT
        return groups


def _stretch(times: NDArray[np.int64], group: int) -> NDArray[np.int64]:
    shares = HELD_ORDINARY if group == ORDINARY else HELD_FALSE
    return np.asarray(np.quantile(times, shares, method="lower") if len(times) else (0, 0), np.int64)
