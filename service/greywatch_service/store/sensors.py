"""The sensors that have been heard from, and when they were not listening."""

import threading
import time
from collections.abc import Iterable
from datetime import datetime
from typing import Annotated, Any

from pydantic import BaseModel, Field
from sqlalchemy import Connection, Row, case, delete, select

from greywatch_service.store.database import Database
from greywatch_service.store.scoped import insert, put
from greywatch_service.store.tables import sensors

MOST_SENSORS = 256
LONGEST_NAME = 64  # as `greywatch sensor --name` has it; a record's longer one is cut
MOST_GAPS = 20

Time = Annotated[float, Field(ge=0, lt=2**33, description="Seconds since 1970, by the sensor's clock.")]
Total = Annotated[int, Field(ge=0, lt=2**63)]


class Totals(BaseModel):
    """Since the sensor's process started."""

    packets: Total = 0
    drops: Total = 0
    lost_records: Total = 0
    spooled_records: Total = 0


class Heartbeat(Totals):
    name: str = Field(min_length=1, max_length=LONGEST_NAME)
    run: str = Field(max_length=100, description="Unique to a process.")
    live: bool = Field(description="It listens, rather than reading a file.")
    started: Time
    now: Time
    stopping: bool = False
    gap: tuple[Time, Time] | None = Field(None, description="When no sensor of this name was listening.")


class Gap(BaseModel):
    start: datetime = Field(alias="from")
    end: datetime = Field(alias="to")


class Sensor(Totals):
    name: str
    last_seen: datetime
    live: bool = False
    stopped: bool = False
    gaps: list[Gap]


class Sensors:
    """Names in batches wait in memory, so that noting them costs a batch no write."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._pending: dict[str, int] = {}
        self._guard = threading.Lock()

    def saw(self, names: Iterable[str]) -> None:
        now = int(time.time())
        with self._guard:
            for name in names:
                if len(self._pending) < MOST_SENSORS or name[:LONGEST_NAME] in self._pending:
                    self._pending[name[:LONGEST_NAME]] = now

    def flush(self) -> None:
        with self._guard:
            taken, self._pending = self._pending, {}
        if not taken:
            return
        rows = [
            {"name": name, "received": seen, "has_beaten": False, "gaps": []} for name, seen in taken.items()
        ]
        with self._database.writing([sensors.name]) as connection:
            entry = insert(connection.dialect.name, sensors)
            stored, new = sensors.c.received, entry.excluded.received
            later = {"received": case((new > stored, new), else_=stored)}
            connection.execute(
                entry.on_conflict_do_update(index_elements=sensors.primary_key, set_=later), rows
            )
            _trim(connection)

    def hear(self, beat: Heartbeat) -> None:
        with self._database.writing([sensors.name]) as connection:
            row = connection.execute(select(sensors).filter_by(name=beat.name)).first()
            last = _heartbeat(row) if row else None
            if last and _outranks(last, beat):
                return
            gaps = _with_gap(row.gaps if row else [], _gap(last, beat))
            new = {"received": int(time.time()), "has_beaten": True, "heartbeat": beat.model_dump()}
            put(connection, sensors, [{"name": beat.name, "gaps": gaps} | new])
            if row is None:
                _trim(connection)

    def listed(self) -> list[Sensor]:
        with self._database.reading() as connection:
            rows = connection.execute(select(sensors)).all()
        return sorted(map(_sensor, rows), key=lambda sensor: sensor.name)

    def forget(self, name: str) -> bool:
        with self._database.writing([sensors.name]) as connection:
            return connection.execute(delete(sensors).filter_by(name=name)).rowcount > 0


def _heartbeat(row: Row[Any]) -> Heartbeat | None:
    return Heartbeat(**row.heartbeat) if row.has_beaten else None


def _outranks(last: Heartbeat, beat: Heartbeat) -> bool:
    """A run's last word may overtake the one before. And a file may be read on a listening sensor's host."""
    if last.run == beat.run:
        return last.stopping
    return last.live and not last.stopping and not beat.live


def _gap(last: Heartbeat | None, beat: Heartbeat) -> tuple[float, float] | None:
    """The sensor knows best. One that lost its spool was last known to listen at its last heartbeat."""
    if beat.gap is None and last and last.run != beat.run and last.live and beat.live:
        return last.now, beat.started
    return beat.gap


def _with_gap(gaps: list[list[float]], gap: tuple[float, float] | None) -> list[list[float]]:
    """A heartbeat may tell of one again."""
    if gap is None or gap[0] >= gap[1]:
        return gaps
    apart = [other for other in gaps if other[1] <= gap[0] or other[0] >= gap[1]]
    return sorted([*apart, list(gap)])[-MOST_GAPS:]


def _trim(connection: Connection) -> None:
    """Names that came only in records go first, so that no number of them pushes a real sensor out."""
    ranked = select(sensors.c.name).order_by(sensors.c.has_beaten.desc(), sensors.c.received.desc())
    connection.execute(delete(sensors).where(sensors.c.name.in_(ranked.offset(MOST_SENSORS))))


def _sensor(row: Row[Any]) -> Sensor:
    known = {"name": row.name, "last_seen": row.received}
    known["gaps"] = [{"from": start, "to": end} for start, end in row.gaps]
    if beat := _heartbeat(row):
        known |= beat.model_dump(include={"live", *Totals.model_fields}) | {"stopped": beat.stopping}
    return Sensor(**known)
