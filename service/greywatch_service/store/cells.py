"""Files alerts in the stored cells, and says what each group gained and lost by it."""

from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray
from sqlalchemy import bindparam, select, update

from greywatch.incidents.alerts import Alerts, Judged
from greywatch.incidents.cells import Place, file_alerts, minutes_of, place_alerts
from greywatch.incidents.evidence import Evidence, decode, encode
from greywatch.incidents.groups import Group, assign
from greywatch.incidents.marks import first_alerts, flow_ids
from greywatch.incidents.runs import Numbers
from greywatch_service.store.ledger import StoredMarks
from greywatch_service.store.scoped import AMONG, Scoped, query
from greywatch_service.store.tables import cells

_HEADS = query(cells, "place", "flows", "traits", "sealed", "group_key").where(cells.c.minute.in_(AMONG))
_EVIDENCE = query(cells, "place", "evidence").where(
    cells.c.minute.between(bindparam("start"), bindparam("end")), cells.c.place.in_(AMONG)
)

_place_of = msgspec.msgpack.Decoder(Place).decode


class _Head(NamedTuple):
    """A stored cell without its evidence."""

    flows: int = 0
    traits: int = 0
    sealed: int = 0
    group: Group | None = None

    def plus(self, flows: int, traits: int, sealed: int = 0) -> _Head:
        return _Head(self.flows + flows, self.traits | traits, max(self.sealed, sealed), self.group)


@dataclass
class Change:
    """What a batch did to one group. Evidence moves when its minute turns out to be a crowd's, for one."""

    gained: list[Evidence] = field(default_factory=list)
    lost: list[Evidence] = field(default_factory=list)
    taken_from: set[Group] = field(default_factory=set)


class Filed(NamedTuple):
    changes: dict[Group, Change]
    alerts: Alerts  # those that are evidence
    numbers: Numbers  # for each of them, which of `owners` is its own
    owners: list[tuple[int, Group] | None]  # a minute and a group
    flows: Counter[tuple[int, Group]]  # since any seal


def file(rows: Scoped, judged: Judged, alerts: Alerts, fresh: NDArray[np.bool_]) -> Filed | None:
    """None if every alert only repeats what a closed incident had."""
    before = {
        _place_of(place): _Head(flows, traits, sealed, key and Group.of(key))
        for place, flows, traits, sealed, key in rows.among(_HEADS, minutes_of(alerts))
    }
    if any(head.sealed for head in before.values()):
        alerts, fresh = _after_seals(rows, judged, alerts, fresh, before)
        if not len(alerts):
            return None
    filing = file_alerts(judged, alerts, fresh, before)
    heads = _folded(before, filing.folded)
    for place, evidence in filing.added.items():
        heads[place] = heads[place].plus(evidence.flows, evidence.traits)

    minutes: defaultdict[int, dict[Place, _Head]] = defaultdict(dict)
    for place, head in heads.items():
        minutes[place.minute][place] = head
    groups = {place: group for minute in minutes.values() for place, group in assign(minute).items()}
    moved = [
        place for place, head in before.items() if groups.get(filing.folded.get(place, place)) != head.group
    ]
    touched = {*filing.added, *filing.folded, *filing.folded.values(), *moved}
    stored = _load(rows, before.keys() & touched)
    written = stored | filing.cells(stored)

    rows.remove(cells, list(map(_key, filing.folded)))
    kept = touched - filing.folded.keys()
    rows.put(cells, [_row(place, heads[place], groups.get(place), written.get(place)) for place in kept])

    changes: defaultdict[Group, Change] = defaultdict(Change)
    flows: Counter[tuple[int, Group]] = Counter()
    for place, evidence in filing.added.items():
        if place in groups:
            changes[groups[place]].gained.append(evidence)
            flows[place.minute, groups[place]] += written[place].flows
    for place in filter(stored.__contains__, moved):
        old, new = before[place].group, groups.get(filing.folded.get(place, place))
        if old:
            changes[old].lost.append(stored[place])
        if new:
            changes[new].gained.append(stored[place])
            changes[new].taken_from.update([old] if old else [])
    owners = [(place.minute, groups[place]) if place in groups else None for place in filing.added]
    return Filed(changes, alerts, filing.numbers, owners, flows)


def of_group(rows: Scoped, group: Group, first: int, last: int) -> list[Evidence]:
    """The evidence of a group's cells between two times."""
    own = select(cells.c.evidence).where(*rows.during(cells, group.key, first, last))
    return list(map(decode, filter(None, rows.connection.scalars(own))))


def seal(rows: Scoped, group_key: bytes, first: int, last: int) -> None:
    """Empties a closed incident's cells. They stay, since they decide the groups of their minutes' others."""
    own = rows.during(cells, group_key, first, last)
    rows.connection.execute(update(cells).where(*own).values(evidence=None, sealed=last, received=rows.now))


def _folded(heads: dict[Place, _Head], folded: dict[Place, Place]) -> defaultdict[Place, _Head]:
    left = defaultdict(_Head, {place: head for place, head in heads.items() if place not in folded})
    for place, coarser in folded.items():
        left[coarser] = left[coarser].plus(*heads[place][:3])
    return left


def _after_seals(
    rows: Scoped, judged: Judged, alerts: Alerts, fresh: NDArray[np.bool_], heads: dict[Place, _Head]
) -> tuple[Alerts, NDArray[np.bool_]]:
    """A flow of a closed incident is evidence again, and counts once more, if it went on after the end."""
    places, numbers, folded = place_alerts(alerts, judged.verdicts.classes, heads)
    heads = _folded(heads, folded)
    seals = np.array([heads[place].sealed for place in places])[numbers]
    is_news = fresh | (alerts.last > seals) | (seals == 0)
    counts = np.zeros(len(judged.verdicts), bool)
    for sealed in set(np.unique(seals).tolist()) - {0}:
        marks_of = partial(StoredMarks, rows, since=sealed)
        own = alerts.rows[is_news & (seals == sealed)]
        counts[first_alerts(marks_of, judged.verdicts, flow_ids(judged.context), own)] = True
    return alerts[is_news], np.where(seals == 0, fresh, counts[alerts.rows])[is_news]


def _load(rows: Scoped, places: Collection[Place]) -> dict[Place, Evidence]:
    minutes = [place.minute for place in places] or [0]
    found = rows.among(_EVIDENCE, list(map(encode, places)), start=min(minutes), end=max(minutes))
    return {_place_of(place): decode(evidence) for place, evidence in found if evidence}


def _key(place: Place) -> dict[str, Any]:
    return {"minute": place.minute, "place": encode(place)}


def _row(place: Place, head: _Head, group: Group | None, evidence: Evidence | None) -> dict[str, Any]:
    row = _key(place) | {"flows": head.flows, "traits": head.traits, "sealed": head.sealed}
    return row | {"group_key": group and group.key, "evidence": evidence and encode(evidence)}
