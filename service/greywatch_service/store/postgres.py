"""What is particular to PostgreSQL: a server that replicas share, and that may die or hang."""

import zlib
from collections.abc import Sequence
from typing import Any

import psycopg
from psycopg.pq import PGconn, Ping
from sqlalchemy import URL, Connection, create_engine, event, text

from greywatch_service.store.tables import metadata

CONNECT_SECONDS = 3
ANSWER_SECONDS = 7.0  # a server that is alive gives up first, by the limits below
SESSION = {
    "lock_timeout": "5s",
    "statement_timeout": "6s",
    "idle_in_transaction_session_timeout": "30s",  # frees the locks of a replica that froze or was cut off
    "default_transaction_isolation": "read committed",  # so that a writer sees what the last one committed
    "jit": "off",  # compiling a query takes longer than any of ours
    "max_parallel_workers_per_gather": "0",  # and so does starting a worker
}
BUSY = (psycopg.errors.LockNotAvailable, psycopg.errors.QueryCanceled, psycopg.errors.DeadlockDetected)

# Advisory locks are two numbers. The first is ours; the second is 0 for the whole store, or a part's.
LOCKS = int.from_bytes(b"grey")


class _Impatient(psycopg.Connection[Any]):
    """A hung server still acknowledges packets, so no option of the socket would notice it."""

    def wait(self, gen: Any, interval: float = 0.1, timeout: float | None = None) -> Any:
        try:
            return super().wait(gen, interval, timeout or ANSWER_SECONDS)
        except psycopg.errors._WaitTimeout:
            self.close()
            raise psycopg.OperationalError(f"it gave no answer in {ANSWER_SECONDS:g} s") from None


class Postgres:
    def __init__(self, url: URL) -> None:
        self.name = url.set(query={}).render_as_string(hide_password=True)
        self.engine = create_engine(url.set(drivername="postgresql+psycopg"), pool_timeout=CONNECT_SECONDS)
        event.listen(self.engine, "do_connect", _connect)

    def begin_reading(self, connection: Connection) -> None:
        """A repeated search would be given one plan for any network, however wide or narrow."""
        connection.exec_driver_sql("SET LOCAL plan_cache_mode = force_custom_plan")

    def begin_writing(self, connection: Connection, parts: Sequence[str] | None) -> None:
        """Writers of different parts go on together. They lock in one order, so they cannot deadlock."""
        numbers = sorted({zlib.crc32(part.encode()) >> 1 | 1 for part in parts or ()})
        locks = [f"pg_advisory_xact_lock{'' if parts is None else '_shared'}({LOCKS}, 0)"]
        locks += [f"pg_advisory_xact_lock({LOCKS}, {number})" for number in numbers]
        connection.exec_driver_sql(f"SELECT {', '.join(locks)}")

    def is_down(self) -> bool:
        """Whether no server answers, or one does that is starting or stopping. It does not log in."""
        url = self.engine.url.set(drivername="postgresql")
        url = url.set(query={"connect_timeout": str(CONNECT_SECONDS), **url.query})
        return PGconn.ping(url.render_as_string(hide_password=False).encode()) in (
            Ping.NO_RESPONSE,
            Ping.REJECT,
        )

    def is_busy(self, error: BaseException | None) -> bool:
        return isinstance(error, BUSY)

    def has_room(self, size: int) -> bool:
        """Only a failed write tells of the server's disk."""
        return True

    def size(self, connection: Connection) -> int:
        """This includes the room of deleted rows, which is filled again once the server has vacuumed."""
        query = text("SELECT sum(pg_total_relation_size(name)) FROM unnest(CAST(:names AS text[])) AS name")
        return int(connection.execute(query, {"names": list(metadata.tables)}).scalar_one())


def _connect(_dialect: object, _record: object, arguments: list[Any], options: dict[str, Any]) -> _Impatient:
    defaults: dict[str, Any] = {
        "connect_timeout": CONNECT_SECONDS,
        "application_name": "greywatch",
        "client_encoding": "utf8",
    }
    connection = _Impatient.connect(*arguments, **defaults | options)
    connection.execute("; ".join(f"SET {name} = '{value}'" for name, value in SESSION.items()))
    connection.commit()
    return connection
