"""One model's and one sensor's rows of a table, read and written in bulk.

SQLAlchemy takes several times as long to build a statement as to run it, so those that every batch needs are
built once, with named parameters.
"""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

from sqlalchemy import (
    BindParameter,
    ColumnElement,
    Connection,
    Delete,
    Select,
    Table,
    bindparam,
    delete,
    select,
)
from sqlalchemy.dialects import postgresql, sqlite

from greywatch.incidents.cells import MINUTE
from greywatch.incidents.incident import Scope

VALUES_A_QUERY = 900
AMONG: BindParameter[Any] = bindparam("among", expanding=True)  # what `Scoped.among` is given

Values = dict[str, Any]
type Insert = sqlite.Insert | postgresql.Insert
type Query = Select[*tuple[Any, ...]]


def query(table: Table, *names: str, equal: Sequence[str] = ()) -> Query:
    """These columns or all, of the rows that equal the parameters of the scope and those named in `equal`."""
    own = (table.c[name] == bindparam(name) for name in (*Scope._fields, *equal))
    return select(*(table.c[name] for name in names) if names else table.c).where(*own)


class Scoped:
    """Within one transaction. `now` is in seconds since 1970."""

    def __init__(self, connection: Connection, scope: Scope, now: int) -> None:
        self.connection, self.scope, self.now = connection, scope, now
        self._owner = scope._asdict()

    def read(self, query: Query, **parameters: Any) -> Sequence[Any]:
        return self.connection.execute(query, self._owner | parameters).all()

    def among(self, query: Query, values: Sequence[Any], **parameters: Any) -> Iterator[Any]:
        for start in range(0, len(values), VALUES_A_QUERY):
            yield from self.read(query, among=values[start : start + VALUES_A_QUERY], **parameters)

    def during(self, table: Table, group_key: bytes, first: int, last: int) -> list[ColumnElement[bool]]:
        """The conditions for a group's rows between two times."""
        equal = self._owner | {"group_key": group_key}
        minutes = table.c.minute.between(first // MINUTE, last // MINUTE)
        return [*(table.c[name] == value for name, value in equal.items()), minutes]

    def put(self, table: Table, rows: list[Values]) -> None:
        shared = self._owner | {"received": self.now}
        put(self.connection, table, [shared | row for row in rows])

    def remove(self, table: Table, keys: list[Values]) -> None:
        remove(self.connection, table, [self._owner | key for key in keys])


def put(connection: Connection, table: Table, rows: list[Values]) -> None:
    """Inserts rows, or overwrites those that have their keys."""
    if rows:
        connection.execute(_upsert(connection.dialect.name, table), rows)


def remove(connection: Connection, table: Table, keys: list[Values]) -> None:
    if keys:
        connection.execute(_removal(table), keys)


def insert(dialect: str, table: Table) -> Insert:
    """One that can be told what to do on a conflict."""
    return sqlite.insert(table) if dialect == "sqlite" else postgresql.insert(table)


@cache
def _removal(table: Table) -> Delete:
    return delete(table).where(*(key == bindparam(key.name) for key in table.primary_key))


@cache
def _upsert(dialect: str, table: Table) -> Insert:
    entry = insert(dialect, table)
    changes = {column.name: entry.excluded[column.name] for column in table.c if not column.primary_key}
    if not changes:
        return entry.on_conflict_do_nothing()
    return entry.on_conflict_do_update(index_elements=table.primary_key, set_=changes)
