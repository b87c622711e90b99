"""One model's and one sensor's rows of a table, read and written in bulk."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any, TypeAlias

from sqlalchemy import Column, ColumnElement, Connection, Select, Table, bindparam, delete, select
from sqlalchemy.dialects import postgresql, sqlite

from greywatch.incidents.cells import MINUTE
from greywatch.incidents.incident import Scope

VALUES_A_QUERY = 900

Values = dict[str, Any]
Insert: TypeAlias = sqlite.Insert | postgresql.Insert
Query: TypeAlias = "Select[*tuple[Any, ...]]"


class Scoped:
    """Within one transaction. `now` is in seconds since 1970."""

    def __init__(self, connection: Connection, scope: Scope, now: int) -> None:
        self.connection, self.scope, self.now = connection, scope, now
        self._owner = scope._asdict()

    def query(self, table: Table, *names: str) -> Query:
        return select(*(table.c[name] for name in names) if names else table.c).filter_by(**self._owner)

    def during(self, table: Table, group_key: bytes, first: int, last: int) -> list[ColumnElement[bool]]:
        """The conditions for a group's rows between two times."""
        equal = self._owner | {"group_key": group_key}
        minutes = table.c.minute.between(first // MINUTE, last // MINUTE)
        return [*(table.c[name] == value for name, value in equal.items()), minutes]

    def among(self, query: Query, column: Column[Any], values: Sequence[Any]) -> Iterator[Any]:
        for start in range(0, len(values), VALUES_A_QUERY):
            yield from self.connection.execute(
                query.where(column.in_(values[start : start + VALUES_A_QUERY]))
            )

    def put(self, table: Table, rows: list[Values]) -> None:
        put(self.connection, table, [self._owner | {"received": self.now} | row for row in rows])

    def remove(self, table: Table, keys: list[Values]) -> None:
        remove(self.connection, table, [self._owner | key for key in keys])


def put(connection: Connection, table: Table, rows: list[Values]) -> None:
    """Inserts rows, or overwrites those that have their keys."""
    if rows:
        connection.execute(_upsert(connection.dialect.name, table), rows)


def remove(connection: Connection, table: Table, keys: list[Values]) -> None:
    if keys:
        connection.execute(
            delete(table).where(*(key == bindparam(key.name) for key in table.primary_key)), keys
        )


def insert(dialect: str, table: Table) -> Insert:
    """One that can be told what to do on a conflict."""
    return sqlite.insert(table) if dialect == "sqlite" else postgresql.insert(table)


@cache
def _upsert(dialect: str, table: Table) -> Insert:
    entry = insert(dialect, table)
    changes = {column.name: entry.excluded[column.name] for column in table.c if not column.primary_key}
    return entry.on_conflict_do_update(index_elements=table.primary_key, set_=changes)
