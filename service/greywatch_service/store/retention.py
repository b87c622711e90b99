"""Deletes what is old, and what does not fit. Age is by time of arrival, so an old capture's is new."""

import logging
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, LargeBinary, Table, Text, delete, exists, func, select, true

from greywatch_service.settings import MB, Settings
from greywatch_service.store import episodes, tables
from greywatch_service.store.database import Database
from greywatch_service.store.scoped import remove
from greywatch_service.store.traffic import KEPT_MINUTES

log = logging.getLogger(__name__)

DAY = 86400
CELL_SECONDS = 3600  # since a cell last changed; after that it stays in the episode that it is in
EPISODE_SECONDS = DAY  # after that an incident is final
MARK_SECONDS = DAY
KEY_SECONDS = 7 * DAY  # a spool may wait this long for the answer to its last batch
RECORD_SECONDS = 14 * DAY  # unless their incident is marked false

ROWS_AT_ONCE = 500  # in a transaction, which batches wait for
ROWS_WEIGHED = 500
ENTRY_BYTES = 110  # a row's short columns take about this much, and so does each entry of an index
PARTY_BYTES = 150  # with its indexes


class _Part(NamedTuple):
    """A table that traffic fills. When room is short, the one that is furthest over its share gives way."""

    table: Table
    share: float
    tiers: Sequence[ColumnElement[bool]] = (true(),)  # each goes before the next, oldest first


def _of_kinds(*conditions: ColumnElement[bool]) -> ColumnElement[bool]:
    """Adding 0 keeps a planner from gathering all of these kinds to sort them by age."""
    return (tables.incidents.c.kind + 0).in_(select(tables.kinds.c.id).where(*conditions))


_NOT_FALSE = ~exists().where(
    tables.incidents.c.id == tables.records.c.incident, tables.incidents.c.status == "false"
)
_CHEAPEST_FIRST = (
    _of_kinds(tables.kinds.c.status == "closed"),
    *(_of_kinds(tables.kinds.c.severity == severity) for severity in ("low", "medium", "high")),
    true(),
)
PARTS = (
    _Part(tables.incidents, 0.6, _CHEAPEST_FIRST),
    _Part(tables.records, 0.1, (_NOT_FALSE, true())),
    _Part(tables.cells, 0.1),
    _Part(tables.episodes, 0.1, (tables.episodes.c.incident.is_(None), true())),
    _Part(tables.batches, 0.04),
    _Part(tables.flow_marks, 0.04),
    _Part(tables.traffic, 0.01),
    _Part(tables.aliases, 0.01),
)


class _Weight(NamedTuple):
    rows: int
    each: float  # bytes


class Retention:
    """Each call does a bounded amount, and returns False while there is more to do."""

    def __init__(self, database: Database, settings: Settings) -> None:
        self._database = database
        self._seconds, self._limit = round(settings.retention_days * DAY), settings.max_database_mb * MB
        self._has_warned = False

    def expire(self, now: int) -> bool:
        lives = (
            (tables.cells, CELL_SECONDS, true()),  # before the episodes that they settle in
            (tables.episodes, EPISODE_SECONDS, true()),
            (tables.flow_marks, MARK_SECONDS, true()),
            (tables.batches, KEY_SECONDS, true()),
            (tables.traffic, 60 * KEPT_MINUTES, true()),
            (tables.incidents, self._seconds, true()),
            (tables.aliases, self._seconds, true()),
            (tables.sensors, self._seconds, true()),
            (tables.records, min(RECORD_SECONDS, self._seconds), _NOT_FALSE),
        )
        for table, seconds, condition in lives:
            if self._delete(table, condition & (table.c.received < now - seconds)) == ROWS_AT_ONCE:
                return False
        unused = ~exists().where(tables.incidents.c.kind == tables.kinds.c.id)
        with self._database.reading() as connection:
            has_unused = connection.scalar(select(exists(select(tables.kinds).where(unused))))
        if has_unused:
            with self._database.writing() as connection:
                connection.execute(delete(tables.kinds).where(unused))
        return True

    def make_room(self) -> bool:
        size = self._database.size()
        if size <= self._limit:
            return True
        with self._database.reading() as connection:
            weights = [_weigh(connection, part.table) for part in PARTS]
            if connection.dialect.name == "postgresql":  # its files do not shrink as rows go
                size = round(sum(rows * each for rows, each in weights))
        part, weight = max(
            zip(PARTS, weights, strict=True), key=lambda pair: math.prod(pair[1]) / pair[0].share
        )
        if size <= self._limit or not weight.rows:
            return True
        if not self._has_warned:
            self._has_warned = True
            log.warning("the database has reached --max-database-mb; the least needed of it is being deleted")
        # At most a tenth at a time, since another part may then be further over.
        count = math.ceil(min((size - self._limit) / weight.each, weight.rows / 10, ROWS_AT_ONCE))
        return not any(self._delete(part.table, tier, count) for tier in part.tiers)

    def _delete(self, table: Table, condition: ColumnElement[bool], count: int = ROWS_AT_ONCE) -> int:
        """Looks before it locks, since there is mostly nothing."""
        columns: Any = table.c if table is tables.cells else table.primary_key.columns
        query = select(*columns).where(condition)
        with self._database.reading() as connection:
            if not connection.scalar(select(exists(query))):
                return 0
        with self._database.writing() as connection:
            due = connection.execute(query.order_by(table.c.received).limit(count)).all()
            if table is tables.cells:
                episodes.settle(connection, due)
            elif table is tables.incidents:
                own = tables.parties.c.incident.in_([row.id for row in due])
                connection.execute(delete(tables.parties).where(own))
            remove(connection, table, [row._asdict() for row in due])
        return len(due)


def _weigh(connection: Connection, table: Table) -> _Weight:
    """An estimate, from the newest rows."""
    long = (column for column in table.c if isinstance(column.type, LargeBinary | Text))
    length = sum((func.coalesce(func.length(column), 0) for column in long), func.abs(0))
    newest = select(length.label("length")).select_from(table).order_by(table.c.received.desc())
    mean = connection.scalar(select(func.avg(newest.limit(ROWS_WEIGHED).subquery().c.length)))
    rows, each = _count(connection, table), float(mean or 0) + ENTRY_BYTES * (2 + len(table.indexes))
    if table is tables.incidents and rows:
        each += PARTY_BYTES * _count(connection, tables.parties) / rows
    return _Weight(rows, each)


def _count(connection: Connection, table: Table) -> int:
    return connection.execute(select(func.count()).select_from(table)).scalar_one()
