"""Opens the database, brings it to the current shape, and knows whether it works."""

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy import URL, Connection, delete, exc, insert, make_url

from greywatch.errors import GreywatchError
from greywatch.paths import data_dir
from greywatch_service.settings import MB, Settings
from greywatch_service.store.sqlite import Sqlite
from greywatch_service.store.tables import probes

if TYPE_CHECKING:
    from greywatch_service.store.postgres import Postgres

FILE_NAME = "greywatch.db"
PAUSE_SECONDS = 0.5  # after a failure; those who queued behind it are refused without a wait of their own
PROBE_BYTES = MB  # more than a batch writes, so that a disk with a few free blocks still counts as full


class StoreError(GreywatchError):
    """The database cannot be reached or written just now."""


class Database:
    """`trouble` is set by a failure, and stays until `check` has written to the database again.

    A server that is down at the start is such a failure. Any other fault then is an error in the settings.
    """

    def __init__(self, settings: Settings) -> None:
        self._backend = _backend(settings)
        self.trouble: str | None = None
        self._paused_until = 0.0
        self._is_migrated = False
        is_down = self._backend.is_down()  # asked first, since it may come up at any moment
        try:
            self._migrate()
        except StoreError:
            if not is_down:
                self.close()
                raise

    @contextmanager
    def writing(self, parts: Sequence[str] | None = None) -> Iterator[Connection]:
        """A transaction that holds the write lock from its start, so that what it reads stays true.

        One that names `parts` may run beside others that name none of the same.
        """
        if not self._is_migrated or time.monotonic() < self._paused_until:
            raise StoreError(self.trouble)
        with self._transaction() as connection:
            self._backend.begin_writing(connection, parts)
            yield connection

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        """A transaction that waits for no writer."""
        if not self._is_migrated:
            raise StoreError(self.trouble)
        with self._transaction() as connection:
            self._backend.begin_reading(connection)
            yield connection

    def size(self) -> int:
        """In bytes."""
        with self.reading() as connection:
            return self._backend.size(connection)

    def check(self) -> None:
        """Notices a full disk, and the end of any trouble."""
        if not self._backend.has_room(PROBE_BYTES):
            self.trouble = f"database {self._backend.name} cannot be used: its disk is full"
        elif self.trouble:
            with suppress(StoreError):
                if not self._is_migrated:
                    self._migrate()
                with self.writing() as connection:
                    connection.execute(insert(probes).values(filler=os.urandom(PROBE_BYTES)))
                with self.writing() as connection:
                    connection.execute(delete(probes))
                self.trouble = None

    def close(self) -> None:
        self._backend.engine.dispose()

    @contextmanager
    def _transaction(self) -> Iterator[Connection]:
        try:
            with self._backend.engine.begin() as connection:
                yield connection
        except exc.TimeoutError:
            raise StoreError(f"database {self._backend.name} has no free connection") from None
        except exc.DBAPIError as error:
            problem = f"database {self._backend.name} cannot be used: {' '.join(str(error.orig).split())}"
            if not self._backend.is_busy(error.orig):
                self.trouble, self._paused_until = problem, time.monotonic() + PAUSE_SECONDS
            raise StoreError(problem) from None

    def _migrate(self) -> None:
        """Under the write lock, so that of replicas that start together one does it."""
        config = Config()
        config.set_main_option(
            "script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%")
        )
        try:
            with self._transaction() as connection:
                self._backend.begin_writing(connection, None)
                config.attributes["connection"] = connection
                command.upgrade(config, "head")
        except CommandError as error:
            self.trouble = f"database {self._backend.name} is from a newer Greywatch ({error}); upgrade"
            raise StoreError(self.trouble) from None
        except StoreError as error:
            self.trouble = str(error)  # a lock that was not had, too
            raise
        self._is_migrated = True


def _backend(settings: Settings) -> Sqlite | Postgres:
    if settings.database is None:
        folder = settings.data_dir or data_dir()
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            cause = "it is a file" if folder.is_file() else error.strerror
            raise StoreError(f"the folder {folder} cannot be made ({cause}); choose a --data-dir") from None
        return Sqlite(URL.create("sqlite", database=str(folder / FILE_NAME)))
    with suppress(exc.ArgumentError, ValueError):  # their messages may quote the password
        url = make_url(settings.database)
        if url.drivername == "sqlite" and url.database not in (None, "", ":memory:"):
            return Sqlite(url)
        if url.drivername in ("postgresql", "postgres", "postgresql+psycopg"):
            return _postgres(url)
    raise StoreError(
        "--database must name an SQLite file, as in sqlite:////var/lib/greywatch/greywatch.db, "
        "or a PostgreSQL database, as in postgresql://greywatch@db.example.org/greywatch"
    )


def _postgres(url: URL) -> Postgres:
    if "@" in f"{url.host}{url.database}":  # the rest of the password, which errors would print
        raise StoreError("--database has more than one @; write one in a password as %40")
    if not find_spec("psycopg"):
        raise StoreError(
            'PostgreSQL needs the "postgres" extra: run `pip install ".[postgres]"` in a Greywatch checkout'
        )
    from greywatch_service.store.postgres import Postgres

    return Postgres(url)
