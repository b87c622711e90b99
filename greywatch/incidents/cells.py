"""Files alerts in cells: by minute, class, source and target, and more coarsely where those are too many.

A cell only ever gives way to a coarser one, on a count that only grows. So the cells come out the same in any
order, and a flood from forged addresses is one cell a minute.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from greywatch.incidents.addresses import SIZE, networks_of, to_bytes, to_words
from greywatch.incidents.alerts import SECOND, Alerts, Judged, Trait
from greywatch.incidents.classes import DOS, kind_of
from greywatch.incidents.evidence import Evidence, add_up, gather
from greywatch.records.arrays import distinct_rows

MINUTE = 60 * SECOND
MANY = 32  # in a minute and class: the most sources or targets of a network, and networks of a source
MOST_CELLS = 1024  # in a minute and class; past this, new ones share the cell of any source and any target

# The columns in which places are worked on. An address is two words and its size in bytes.
SHEET, SOURCE, TARGET = slice(0, 3), slice(3, 6), slice(6, 9)
SOURCE_SIZE, TARGET_SIZE = 5, 8

Numbers = NDArray[np.int32]
Table = NDArray[np.uint64]


class Place(NamedTuple):
    minute: int  # since 1970
    label: str
    inside: bool  # the source is at home, so that outsiders cannot crowd it out; never set for DoS
    source: bytes  # an address, or ANY
    target: bytes  # an address, a network, or ANY


class Placing(NamedTuple):
    places: list[Place]
    numbers: Numbers  # for each alert, which of the places is its own
    folded: dict[Place, Place]  # earlier cells that now belong to a coarser one


class Filing(NamedTuple):
    added: dict[Place, Evidence]
    numbers: Numbers
    folded: dict[Place, Place]

    def cells(self, earlier: Mapping[Place, Evidence]) -> dict[Place, Evidence]:
        """The whole evidence of each cell that this changes."""
        parts = defaultdict(list, {place: [evidence] for place, evidence in self.added.items()})
        for place, coarser in self.folded.items():
            if place in earlier:
                parts[coarser].append(earlier[place])
        return {
            place: add_up([earlier[place], *new] if place in earlier else new) for place, new in parts.items()
        }


def minutes_of(alerts: Alerts) -> list[int]:
    minutes: list[int] = distinct_rows(alerts.first // MINUTE)[0].tolist()
    return minutes


def file_alerts(
    judged: Judged, alerts: Alerts, fresh: NDArray[np.bool_], earlier: Collection[Place]
) -> Filing:
    """`earlier` are the cells that the alerts' minutes have so far."""
    places, numbers, folded = place_alerts(alerts, judged.verdicts.classes, earlier)
    return Filing(dict(zip(places, gather(judged, alerts, fresh, numbers), strict=True)), numbers, folded)


def place_alerts(alerts: Alerts, classes: Sequence[str], earlier: Collection[Place]) -> Placing:
    known = [place for place in earlier if place.label in classes]
    table = np.concatenate([_table_of_places(known, classes), _table_of_alerts(alerts, classes)])
    sizes = table[: len(known), [SOURCE_SIZE, TARGET_SIZE]]
    _coarsen(table)
    _cap(table, len(known))
    distinct, cells = distinct_rows(table[len(known) :])
    changed = np.flatnonzero((table[: len(known), [SOURCE_SIZE, TARGET_SIZE]] != sizes).any(axis=1))
    folded = dict(zip((known[row] for row in changed), _places(table[changed], classes), strict=True))
    return Placing(_places(distinct, classes), cells, folded)


def _table_of_alerts(alerts: Alerts, classes: Sequence[str]) -> Table:
    # A flood's forged sources fall inside and outside by chance.
    is_flood = np.array([kind_of(name) == DOS for name in classes])[alerts.labels]
    inside, size = alerts.have(Trait.FROM_HOME) & ~is_flood, np.full(len(alerts), SIZE)
    columns = (alerts.first // MINUTE, alerts.labels, inside, *alerts.source.T, size, *alerts.target.T, size)
    return np.stack(columns, axis=1, dtype=np.uint64, casting="unsafe")


def _table_of_places(places: Sequence[Place], classes: Sequence[str]) -> Table:
    table = np.zeros((len(places), TARGET.stop), np.uint64)
    if places:
        minutes, labels, inside, sources, targets = zip(*places, strict=True)
        table[:, SHEET] = np.array([minutes, list(map(classes.index, labels)), inside]).T
        for columns, addresses in ((SOURCE, sources), (TARGET, targets)):
            table[:, columns.start : columns.stop - 1] = to_words(addresses)
            table[:, columns.stop - 1] = list(map(len, addresses))
    return table


def _places(table: Table, classes: Sequence[str]) -> list[Place]:
    sources, targets = (to_bytes(table[:, columns][:, :2]) for columns in (SOURCE, TARGET))
    return [
        Place(row[0], classes[row[1]], bool(row[2]), source[: row[SOURCE_SIZE]], target[: row[TARGET_SIZE]])
        for row, source, target in zip(table.tolist(), sources, targets, strict=True)
    ]


def _numbered(*columns: NDArray[Any]) -> Numbers:
    """Equal rows get equal numbers, from 0 in order of first appearance."""
    parts = [column.reshape(len(column), -1) for column in columns]
    return distinct_rows(np.concatenate(parts, axis=1, dtype=np.uint64, casting="unsafe"))[1]


def _too_many(owners: Numbers, members: Numbers, already: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """For each row, whether its owner has over MANY distinct members, or a row that says it had."""
    pairs, _ = distinct_rows(np.stack([owners, members], axis=1))
    crowded = np.bincount(pairs[:, 0]) > MANY
    crowded[owners[already]] = True
    return np.asarray(crowded[owners])


def _coarsen(table: Table) -> None:
    sheets = _numbered(table[:, SHEET])
    named, aimed = table[:, SOURCE_SIZE] > 0, table[:, TARGET_SIZE] > 0
    network = np.column_stack(networks_of(table[:, TARGET][:, :2]))
    sources, networks = _numbered(sheets, table[:, SOURCE]), _numbered(sheets, network)

    aimed &= ~(named & _too_many(sources, networks, ~aimed))
    networks = np.where(aimed, networks + 1, 0)
    many_sources = aimed & _too_many(networks, sources, ~named)
    many_targets = aimed & _too_many(networks, _numbered(table[:, TARGET]), table[:, TARGET_SIZE] < SIZE)
    table[~aimed, TARGET] = 0
    table[many_sources, SOURCE] = 0
    table[many_targets, TARGET] = network[many_targets]


def _cap(table: Table, known: int) -> None:
    """Where both ends are forged no network is crowded. Earlier cells stay, then the busiest of the new."""
    if len(table) <= MOST_CELLS:
        return
    distinct, cells = distinct_rows(table)
    if len(distinct) <= MOST_CELLS:
        return
    claims = np.bincount(cells)
    claims[cells[:known]] = len(table) + 1
    sheets = _numbered(distinct[:, SHEET])
    order = np.lexsort((-claims, sheets))
    ranks = np.empty(len(order), np.intp)
    ranks[order] = np.arange(len(order)) - np.searchsorted(sheets[order], sheets[order])
    table[((ranks >= MOST_CELLS) & (claims <= len(table)))[cells], SOURCE.start :] = 0
