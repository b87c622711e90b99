"""Finds the incidents that match some filters, newest first and a page at a time.

The order is by `first_seen`, which holds still while an incident grows. No one index suits every filter, and
a planner cannot know which do match, so a search first looks through the newest incidents. If those do not
fill the page then matches are rare or old, and it goes to them by their kinds.
"""

import re
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, Field, model_validator
from sqlalchemy import ColumnElement, Connection, LargeBinary, Row, bindparam, cast, func, select, tuple_

from greywatch.errors import GreywatchError
from greywatch.incidents.addresses import span_of
from greywatch.incidents.incident import microseconds_of
from greywatch_service.store.database import Database
from greywatch_service.store.incidents import Status
from greywatch_service.store.tables import incidents, kinds

CURSOR = re.compile(r"([0-9]{1,18})-([0-9a-f]{16})")
LARGEST_PAGE = 1000
NEWEST = 10_000  # incidents that are looked through first
MOST_VALUES = 100

Conditions = list[ColumnElement[bool]]


class Filters(BaseModel):
    """An incident must match each that is given. One that is repeated matches any of its values."""

    label: list[str] = Field([], max_length=MOST_VALUES)
    severity: list[Literal["low", "medium", "high", "critical"]] = Field([], max_length=MOST_VALUES)
    direction: list[Literal["external", "inbound", "outbound", "internal"]] = Field(
        [], max_length=MOST_VALUES
    )
    status: list[Status] = Field([], max_length=MOST_VALUES)
    sensor: list[str] = Field([], max_length=MOST_VALUES)
    model: list[str] = Field([], max_length=MOST_VALUES)
    source: str | None = Field(None, description="An address, or a network such as 192.0.2.0/24.")
    target: str | None = Field(None, description="An address or a network.")
    since: datetime | None = Field(None, description="The earliest `first_seen`. With no zone it is UTC.")
    until: datetime | None = Field(None, description="`first_seen` is before this.")

    model_config = {"extra": "forbid"}  # a misspelt filter would match everything, in silence

    @model_validator(mode="before")
    @classmethod
    def _without_blanks(cls, given: dict[str, Any]) -> dict[str, Any]:
        """A form sends the fields that were left empty too."""
        return {name: value for name, value in given.items() if value not in ("", [""])}


class Found(NamedTuple):
    rows: Sequence[Row[Any]]  # `id`, `status` and `document`
    next: str | None


def page(connection: Connection, filters: Filters, cursor: str | None, limit: int) -> Found:
    found = _Search(connection, filters, cursor, limit + 1).run()
    following = "{}-{}".format(*found[limit - 1]) if len(found) > limit else None
    query = select(incidents.c["id", "status", "document"])
    query = query.where(incidents.c.id.in_([row.id for row in found[:limit]]))
    return Found(connection.execute(query.order_by(*_newest_first(incidents.c))).all(), following)


def every(database: Database, filters: Filters) -> Iterator[Sequence[Row[Any]]]:
    """Each page is a transaction of its own, so a slow reader holds nothing."""
    cursor = None
    while True:
        with database.reading() as connection:
            rows, cursor = page(connection, filters, cursor, LARGEST_PAGE)
        yield rows
        if cursor is None:
            return


class _Search:
    def __init__(self, connection: Connection, filters: Filters, cursor: str | None, count: int) -> None:
        self._connection, self._count = connection, count
        self._times = _times(filters, cursor)
        self._facets = [
            column.in_(values) for column in kinds.c if (values := getattr(filters, column.name, None))
        ]
        spans = {
            end: span_of(text, f'"{end}"') for end in ("source", "target") if (text := getattr(filters, end))
        }
        self._spans = dict(sorted(spans.items(), key=lambda item: _width(*item[1])))

    def run(self) -> Sequence[Row[Any]]:
        newest = select(incidents.c["first_seen", "id", "kind", "source", "target"]).where(*self._times)
        newest = newest.order_by(*_newest_first(incidents.c))
        if not (self._facets or self._spans):
            return self._first(newest.limit(self._count).subquery().c, [])
        numbers = self._connection.scalars(select(kinds.c.id).where(*self._facets)).all()
        if not numbers:
            return []
        wanted = bindparam("kinds", numbers, expanding=True, literal_execute=True)
        columns = newest.limit(NEWEST).subquery().c
        within = [columns[end].between(*span) for end, span in self._spans.items()]
        found = self._first(columns, [columns.kind.in_(wanted), *within])
        if len(found) == self._count:
            return found
        narrowing = self._by_address() if self._spans else self._by_time()
        return self._first(incidents.c, [incidents.c.kind.in_(wanted), *narrowing, *self._times])

    def _by_address(self) -> Conditions:
        """The narrower network chooses the index. SQLite uses none for a column that is cast."""
        (narrow, span), *wide = self._spans.items()
        others = (cast(incidents.c[end], LargeBinary).between(*span) for end, span in wide)
        return [incidents.c[narrow].between(*span), *others]

    def _by_time(self) -> Conditions:
        """The page reaches no further back than any one kind takes to fill it."""
        own = select(incidents.c.first_seen).where(incidents.c.kind == kinds.c.id, *self._times)
        last = own.order_by(*_newest_first(incidents.c)).limit(1).offset(self._count - 1).scalar_subquery()
        floor = self._connection.scalar(select(func.max(last)).select_from(kinds).where(*self._facets))
        return [] if floor is None else [incidents.c.first_seen >= floor]

    def _first(self, columns: Any, conditions: Conditions) -> Sequence[Row[Any]]:
        # Adding 0 keeps a planner from walking all incidents in order, in the hope of early matches.
        query = select(columns.first_seen, columns.id).where(*conditions)
        query = query.order_by((columns.first_seen + 0).desc(), columns.id.desc())
        return self._connection.execute(query.limit(self._count)).all()


def _times(filters: Filters, cursor: str | None) -> Conditions:
    since, until = (
        time and microseconds_of(time.replace(tzinfo=time.tzinfo or UTC))
        for time in (filters.since, filters.until)
    )
    conditions = []
    if since is not None:
        conditions.append(incidents.c.first_seen >= since)
    if until is not None:
        conditions.append(incidents.c.first_seen < until)
    if cursor is not None:
        if not (after := CURSOR.fullmatch(cursor)):
            raise GreywatchError('"cursor" must be the "next" of an earlier page')
        conditions.append(tuple_(incidents.c.first_seen, incidents.c.id) < (int(after[1]), after[2]))
    return conditions


def _newest_first(columns: Any) -> tuple[Any, Any]:
    return columns.first_seen.desc(), columns.id.desc()


def _width(first: bytes, last: bytes) -> int:
    return int.from_bytes(last) - int.from_bytes(first)
