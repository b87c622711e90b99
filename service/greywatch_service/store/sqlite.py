"""What is particular to SQLite: a file that the workers of one machine share."""

import shutil
import sqlite3
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, create_engine, event

BUSY_SECONDS = 10.0
LOG_BYTES = 16 << 20  # what the write-ahead log is cut back to after a large batch
CHECKPOINT_PAGES = 3000  # of 4 KB in that log. A checkpoint syncs twice, and a batch's answer waits for it.


class Sqlite:
    def __init__(self, url: URL) -> None:
        self.name = str(url.database)
        self.engine = create_engine(url, connect_args={"timeout": BUSY_SECONDS})
        event.listen(self.engine, "connect", _prepare)

    def begin_reading(self, connection: Connection) -> None:
        connection.exec_driver_sql("BEGIN")

    def begin_writing(self, connection: Connection, parts: Sequence[str] | None) -> None:
        connection.exec_driver_sql("BEGIN IMMEDIATE")

    def is_down(self) -> bool:
        """A file has no server to wait for."""
        return False

    def is_busy(self, error: BaseException | None) -> bool:
        return _is_busy(error)

    def has_room(self, size: int) -> bool:
        try:
            return shutil.disk_usage(Path(self.name).parent).free >= size
        except OSError:
            return False

    def size(self, connection: Connection) -> int:
        """Free pages are not counted: they stay in the file, and are filled before it grows."""
        query = (
            "SELECT (page_count - freelist_count) * page_size "
            "FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
        )
        return int(connection.exec_driver_sql(query).scalar_one())


def _prepare(connection: Any, _: object) -> None:
    connection.isolation_level = None  # transactions begin where we say, and not where the driver guesses
    _use_write_ahead_log(connection)
    connection.execute(f"PRAGMA journal_size_limit = {LOG_BYTES}")
    connection.execute(f"PRAGMA wal_autocheckpoint = {CHECKPOINT_PAGES}")
    # A commit survives the death of the process. A power cut may undo the last few, and damages nothing.
    connection.execute("PRAGMA synchronous = NORMAL")


def _use_write_ahead_log(connection: Any) -> None:
    """Of processes that switch a new file together, SQLite refuses all but one without its usual wait."""
    deadline = time.monotonic() + BUSY_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if not _is_busy(error) or time.monotonic() > deadline:
                raise
            time.sleep(0.01)


def _is_busy(error: BaseException | None) -> bool:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF == sqlite3.SQLITE_BUSY
