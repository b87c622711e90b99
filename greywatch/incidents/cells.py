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
from greywatch.incidents.alerts import SECOND, Alerts, Judged, Mask, Trait
from greywatch.incidents.classes import DOS, kind_of
from greywatch.incidents.evidence import Evidence, add_up, gather
from greywatch.incidents.runs import Numbers, numbered

MINUTE = 60 * SECOND
MANY = 32  # in a minute and class: the most sources or targets of a network, and networks of a source
MOST_CELLS = 1024  # in a minute and class; past this, new ones share the cell of any source and any target
GLANCE = 64  # one alert in this many

# The columns in which places are worked on. An address is two words and its size in bytes.
SHEET, SOURCE, TARGET = slice(0, 3), slice(3, 6), slice(6, 9)
SOURCE_SIZE, TARGET_SIZE = 5, 8

Table = NDArray[np.uint64]  # [column, place]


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
    minutes: list[int] = numbered(alerts.first // MINUTE)[0][:, 0].tolist()
    return minutes


def file_alerts(
    judged: Judged, alerts: Alerts, fresh: NDArray[np.bool_], earlier: Collection[Place]
) -> Filing:
    """`earlier` are the cells that the alerts' minutes have so far."""
    places, numbers, folded = place_alerts(alerts, judged.verdicts.classes, earlier)
    return Filing(dict(zip(places, gather(judged, alerts, fresh, numbers), strict=True)), numbers, folded)


def place_alerts(alerts: Alerts, classes: Sequence[str], earlier: Collection[Place]) -> Placing:
    known = [place for place in earlier if place.label in classes]
    table = np.zeros((TARGET.stop, len(known) + len(alerts)), np.uint64)
    old, new = table[:, : len(known)], table[:, len(known) :]
    _enter_places(old, known, classes)
    _enter_alerts(new, alerts, classes)
    sizes = old[[SOURCE_SIZE, TARGET_SIZE]]
    _coarsen(table)
    distinct, cells = numbered(*new)
    if len(known) + len(distinct) > MOST_CELLS:
        _cap(table, len(known))
        distinct, cells = numbered(*new)
    changed = np.flatnonzero((old[[SOURCE_SIZE, TARGET_SIZE]] != sizes).any(axis=0))
    folded = dict(zip((known[row] for row in changed), _places(old.T[changed], classes), strict=True))
    return Placing(_places(distinct, classes), cells, folded)


def _enter_alerts(table: Table, alerts: Alerts, classes: Sequence[str]) -> None:
    # A flood's forged sources fall inside and outside by chance.
    is_flood = np.array([kind_of(name) == DOS for name in classes]).take(alerts.labels)
    inside = alerts.have(Trait.FROM_HOME) & ~is_flood
    columns = (alerts.first // MINUTE, alerts.labels, inside, *alerts.source.T, SIZE, *alerts.target.T, SIZE)
    for place, column in enumerate(columns):
        table[place] = column


def _enter_places(table: Table, places: Sequence[Place], classes: Sequence[str]) -> None:
    if places:
        minutes, labels, inside, sources, targets = zip(*places, strict=True)
        table[SHEET] = [minutes, list(map(classes.index, labels)), inside]
        for columns, addresses in ((SOURCE, sources), (TARGET, targets)):
            table[columns][:2] = to_words(addresses).T
            table[columns][2] = list(map(len, addresses))


def _places(rows: NDArray[np.uint64], classes: Sequence[str]) -> list[Place]:
    sources, targets = (to_bytes(rows[:, columns][:, :2]) for columns in (SOURCE, TARGET))
    return [
        Place(row[0], classes[row[1]], bool(row[2]), source[: row[SOURCE_SIZE]], target[: row[TARGET_SIZE]])
        for row, source, target in zip(rows.tolist(), sources, targets, strict=True)
    ]


def _too_many(owners: Numbers, members: NDArray[Any], already: Mask) -> Mask:
    """For each row, whether its owner has over MANY distinct members, or a row that says it had."""
    crowded = np.zeros(owners.max() + 1, bool)
    crowded[owners[already]] = True
    for step in (GLANCE, 1):  # a few of a flood's rows settle it, and spare numbering the rest
        if len(rows := step * np.flatnonzero(~crowded.take(owners[::step]))):
            pairs, _ = numbered(*(column.take(rows) for column in (owners, *members)))
            crowded |= np.bincount(pairs[:, 0].astype(np.intp), minlength=len(crowded)) > MANY
    return crowded.take(owners)


def _coarsen(table: Table) -> None:
    named, aimed = table[SOURCE_SIZE] > 0, table[TARGET_SIZE] > 0
    aims, aim = numbered(*table[SHEET], *table[TARGET])
    network = np.vstack([*map(np.transpose, networks_of(aims[:, SHEET.stop :][:, :2]))])  # of each aim
    distinct, networks = numbered(*aims.T[SHEET], *network)
    networks = networks.take(aim)

    # Numbering a flood's sources is the dearest step, and it takes many networks for one to have too many.
    if len(distinct) > MANY or not aimed.all():
        _, sources = numbered(*table[SHEET], *table[SOURCE])
        aimed &= ~(named & _too_many(sources, networks[None], ~aimed))
    networks = (networks + 1) * aimed
    many_sources = aimed & _too_many(networks, table[SOURCE], ~named)
    many_targets = aimed & _too_many(networks, aim[None], table[TARGET_SIZE] < SIZE)
    for columns, gone in ((TARGET, ~aimed), (SOURCE, many_sources)):
        if gone.any():
            table[columns] *= (~gone).astype(np.uint64)
    table[TARGET, many_targets] = network[:, aim[many_targets]]


def _cap(table: Table, known: int) -> None:
    """Where both ends are forged no network is crowded. Earlier cells stay, then the busiest of the new."""
    distinct, cells = numbered(*table)
    claims, sure = np.bincount(cells), len(cells) + 1
    claims[cells[:known]] = sure
    _, sheets = numbered(*distinct.T[SHEET])
    order = np.lexsort((-claims, sheets))
    ranks = np.empty(len(order), np.intp)
    ranks[order] = np.arange(len(order)) - np.searchsorted(sheets[order], sheets[order])
    table[SOURCE.start :, ((ranks >= MOST_CELLS) & (claims < sure))[cells]] = 0
