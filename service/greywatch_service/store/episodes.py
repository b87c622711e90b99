"""Updates the stored episodes, and the incidents among them, by what their groups gained and lost."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import Connection, Row, bindparam, select, update

from greywatch.detector import Detector
from greywatch.incidents.cells import MINUTE
from greywatch.incidents.evidence import Evidence, add_up, decode, encode
from greywatch.incidents.groups import QUIET, Group, is_incident, split_at_quiet
from greywatch.incidents.incident import id_of
from greywatch_service.store import cells, incidents, tables
from greywatch_service.store.scoped import AMONG, Scoped, query

Stored = Row[Any]

_NEAR = (
    query(tables.episodes)
    .where(tables.episodes.c.group_key.in_(AMONG))
    .where(tables.episodes.c.first <= bindparam("end"), tables.episodes.c.last >= bindparam("start"))
    .order_by(tables.episodes.c.first)
)


@dataclass
class _Episode:
    group: Group
    evidence: Evidence
    settled: list[Evidence]
    incident: str | None = None
    counted: list[str] = field(default_factory=list)

    def take_over(self, row: Stored) -> None:
        self.incident, self.counted = row.incident, list(row.counted)

    def meets(self, row: Stored) -> bool:
        return bool(row.first <= self.evidence.last + MINUTE and row.last >= self.evidence.first - MINUTE)


def apply(rows: Scoped, changes: dict[Group, cells.Change], detector: Detector) -> list[str]:
    """Returns the class of each incident that is new, or new to its class."""
    standing: list[_Episode] = []
    slight: list[_Episode] = []
    replaced: list[Stored] = []
    vacant: defaultdict[Group, list[Stored]] = defaultdict(list)  # incidents that no episode has taken over
    for group, before in _near(rows, changes).items():
        before, after = _recut(rows, group, changes[group], before)
        replaced += before
        vacant[group] = [row for row in before if row.incident]
        for episode in after:
            (standing if is_incident(group, episode.evidence) else slight).append(episode)

    # An incident keeps its id as it grows, and hands it on when its evidence moves to another group.
    for episode in standing:
        _inherit(episode, vacant[episode.group])
    opened, current = [], []
    for episode in standing:
        for group in sorted(changes[episode.group].taken_from):
            _inherit(episode, vacant[group])
        if episode.incident is None:
            episode.incident = incidents.free_id(
                rows.connection, id_of(rows.scope, episode.group, episode.evidence)
            )
        if episode.group.label not in episode.counted:
            episode.counted.append(episode.group.label)
            opened.append(episode.group.label)
        current.append(incidents.Entry(episode.incident, episode.group, episode.evidence))

    heirs: dict[str, str | None] = {row.incident: None for left in vacant.values() for row in left}
    for episode in standing if heirs else ():
        for group in (episode.group, *changes[episode.group].taken_from):
            heirs |= {row.incident: episode.incident for row in vacant[group] if episode.meets(row)}
    incidents.replace(rows, heirs, current, detector)
    written = {(one.group.key, one.evidence.first): _row(one) for one in standing + slight}
    gone = [row for row in replaced if (row.group_key, row.first) not in written]
    rows.remove(tables.episodes, [{"group_key": row.group_key, "first": row.first} for row in gone])
    rows.put(tables.episodes, list(written.values()))
    return opened


def _near(rows: Scoped, changes: dict[Group, cells.Change]) -> dict[Group, list[Stored]]:
    """Each changed group's episodes from about the time of the batch, oldest first."""
    near: dict[Group, list[Stored]] = {group: [] for group in changes}
    if parts := [part for change in changes.values() for part in change.gained + change.lost]:
        start, end = min(part.first for part in parts) - QUIET, max(part.last for part in parts) + QUIET
        for row in rows.among(_NEAR, [group.key for group in changes], start=start, end=end):
            near[Group.of(row.group_key)].append(row)
    return near


def _recut(
    rows: Scoped, group: Group, change: cells.Change, near: list[Stored]
) -> tuple[list[Stored], list[_Episode]]:
    """The stored episodes that a change touches, and those that take their place."""
    before: list[Stored] = []
    after: list[_Episode] = []
    losses = set(map(id, change.lost))
    items: list[Any] = [*near, *change.gained, *change.lost]
    for run in split_at_quiet(items):
        stored = [item for item in run if not isinstance(item, Evidence)]
        parts = [item for item in run if isinstance(item, Evidence)]
        if not parts:
            continue
        before += stored
        settled = [decode(row.settled) for row in stored if row.settled]
        if losses.isdisjoint(map(id, parts)):
            parts += [decode(row.evidence) for row in stored]
        else:  # evidence can be added to but not taken from
            parts = settled + cells.of_group(rows, group, run[0].first, max(item.last for item in run))
        for evidence in map(add_up, split_at_quiet(parts)):
            own = [part for part in settled if evidence.first <= part.first <= evidence.last]
            after.append(_Episode(group, evidence, own))
    return before, after


def _inherit(episode: _Episode, vacant: list[Stored]) -> None:
    for place, row in enumerate(vacant):
        if episode.incident is None and episode.meets(row):
            episode.take_over(vacant.pop(place))
            return


def _row(episode: _Episode) -> dict[str, Any]:
    return {
        "group_key": episode.group.key,
        "first": episode.evidence.first,
        "last": episode.evidence.last,
        "incident": episode.incident,
        "counted": episode.counted,
        "evidence": encode(episode.evidence),
        "settled": encode(add_up(episode.settled)) if episode.settled else None,
    }


def end(rows: Scoped, group_key: bytes, incident: str) -> None:
    """Leaves a closed incident as it is. What its group does from now on is another episode."""
    own = query(tables.episodes, "group_key", "first", "last", equal=["group_key", "incident"])
    for row in rows.read(own, group_key=group_key, incident=incident):
        cells.seal(rows, group_key, row.first, row.last)
        rows.remove(tables.episodes, [row._asdict()])


def settle(connection: Connection, due: Sequence[Stored]) -> None:
    """Moves these cells' evidence into their episodes for good. The caller deletes the cells."""
    table = tables.episodes
    for cell in due:
        if not (cell.group_key and cell.evidence):
            continue
        evidence = decode(cell.evidence)
        own = (
            *(table.c[name] == getattr(cell, name) for name in ("model", "sensor", "group_key")),
            table.c.first <= evidence.first,
            table.c.last >= evidence.first,
        )
        if episode := connection.execute(select(table.c.settled).where(*own)).first():
            settled = add_up([decode(episode.settled), evidence]) if episode.settled else evidence
            connection.execute(update(table).where(*own).values(settled=encode(settled)))
