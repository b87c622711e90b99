"""Finds the incidents that match some filters, newest first and a page at a time.

The order is by `first_seen`, which holds still while an incident grows. No one index suits every filter, and
a planner cannot know where the matches lie. So a search looks through the newest incidents, then through the
newest of the wanted kinds, and last goes by address, by when the matches have proved to be few.

An address matches the one that an incident names, or where it names none, any of its `parties`.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, Field, model_validator
from sqlalchemy import (
    ColumnElement,
    Connection,
    LargeBinary,
    Row,
    and_,
    bindparam,
    case,
    exists,
    func,
    select,
    true,
    tuple_,
)

from greywatch.errors import GreywatchError
from greywatch.incidents.addresses import span_of
from greywatch.incidents.incident import microseconds_of
from greywatch_service.store.database import Database
from greywatch_service.store.incidents import Status
from greywatch_service.store.parties import SIDES
from greywatch_service.store.tables import IN_ORDER, incidents, kinds, parties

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
    query = select(*incidents.c["id", "status", "document"])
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
        spans = {end: span_of(text, f'"{end}"') for end in SIDES if (text := getattr(filters, end))}
        self._spans = dict(sorted(spans.items(), key=lambda item: _width(*item[1])))

    def run(self) -> Sequence[Row[Any]]:
        """Each try has all the matches back to some time, so the first that fills the page is right."""
        if not (self._facets or self._spans):
            return self._first(self._newest(self._count), [])
        numbers = self._connection.scalars(select(kinds.c.id).where(*self._facets)).all()
        found: set[Row[Any]] = set()
        for columns, *alternatives in self._tries() if numbers else ():
            wanted = columns.kind.in_(bindparam("kinds", numbers, expanding=True, literal_execute=True))
            found = {
                row for conditions in alternatives for row in self._first(columns, [wanted, *conditions])
            }
            if len(found) >= self._count:
                break
        return sorted(found, reverse=True)[: self._count]

    def _tries(self) -> Iterator[tuple[Any, *tuple[Conditions, ...]]]:
        """The columns to look in, and then conditions: a match meets any one list of them."""
        newest = self._newest(NEWEST)
        yield newest, self._within(newest, self._spans)
        floor = self._floor() if self._facets else None
        if not self._spans:
            yield incidents.c, self._since(floor)
            return
        if floor is not None:
            lower = select(func.min(self._newest(NEWEST, incidents.c.first_seen <= floor).first_seen))
            since = self._since(self._connection.scalar(lower))
            yield incidents.c, [*since, *self._within(incidents.c, self._spans)]
        yield incidents.c, *([*conditions, *self._times] for conditions in self._by_address(*self._spans))

    def _by_address(self, narrower: str, wider: str | None = None) -> list[Conditions]:
        """Each end is named or not. Apart, these cases can be tested within an index."""
        named = incidents.c[narrower].between(*self._spans[narrower])
        if wider is None:
            return [[named], self._unnamed(narrower, [])]
        other = self._within(incidents.c, [wider])
        # SQLite would choose blindly between two ranges. PostgreSQL knows better, and sees through the cast.
        both = incidents.c[wider].cast(LargeBinary).between(*self._spans[wider])
        return [[named, both], [named, incidents.c[wider].is_(None), *other], self._unnamed(narrower, other)]

    def _unnamed(self, end: str, other: Conditions) -> Conditions:
        """By the matching parties if those are few, or else by the incidents that name no address."""
        having = select(parties.c.incident).where(*self._party(end))
        if self._connection.scalar(having.offset(NEWEST).limit(1)) is None:
            return [incidents.c.id.in_(having), *other]
        # A CASE keeps a planner from looking parties up before it has tested the other end.
        (own,) = self._within(incidents.c, [end])
        return [incidents.c[end].is_(None), case((and_(true(), *other), own))]

    def _newest(self, count: int, *conditions: ColumnElement[bool]) -> Any:
        query = select(*incidents.c["first_seen", "id", "kind", "source", "target"])
        query = query.where(IN_ORDER, *self._times, *conditions).order_by(*_newest_first(incidents.c))
        return query.limit(count).subquery().c

    def _floor(self) -> int | None:
        """The latest time since which some one of the kinds has a page of incidents."""
        own = select(incidents.c.first_seen).where(incidents.c.kind == kinds.c.id, *self._times)
        last = own.order_by(*_newest_first(incidents.c)).limit(1).offset(self._count - 1).scalar_subquery()
        floor: int | None = self._connection.scalar(
            select(func.max(last)).select_from(kinds).where(*self._facets)
        )
        return floor

    def _since(self, floor: int | None) -> Conditions:
        return self._times if floor is None else [incidents.c.first_seen >= floor, *self._times]

    def _within(self, columns: Any, ends: Iterable[str]) -> Conditions:
        """As a CASE, so that a planner does not choose its index by these."""
        return [
            case(
                (columns[end].is_not(None), columns[end].between(*self._spans[end])),
                else_=exists().where(parties.c.incident == columns.id, *self._party(end)),
            )
            for end in ends
        ]

    def _party(self, end: str) -> Conditions:
        return [parties.c.side == end, parties.c.address.between(*self._spans[end])]

    def _first(self, columns: Any, conditions: Conditions) -> Sequence[Row[Any]]:
        # Adding 0 keeps a planner from choosing its index for the order rather than for the conditions.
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
