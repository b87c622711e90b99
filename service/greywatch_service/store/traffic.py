"""Flows and alerts over time. Each worker adds them up in memory, and writes its sums now and then."""

import threading
import time
from collections import Counter
from collections.abc import Collection, Iterable
from datetime import UTC, datetime

from pydantic import BaseModel
from sqlalchemy import func, literal_column, select

from greywatch_service.store.database import Database, StoreError
from greywatch_service.store.scoped import insert
from greywatch_service.store.tables import traffic

SLOT_SECONDS = 10
KEPT_MINUTES = 7 * 24 * 60
MOST_POINTS = 360
STEPS = (SLOT_SECONDS, 30, 60, 120, 300, 600, 1800)  # the last gives KEPT_MINUTES in under MOST_POINTS
FLOWS = ""


class Series(BaseModel):
    """Counts by time of arrival. Each of `times` starts `step` seconds, and the last is still running."""

    step: int
    times: list[datetime]
    flows: list[int]
    alerts: dict[str, list[int]]


class Traffic:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._pending: Counter[tuple[int, str]] = Counter()
        self._guard = threading.Lock()

    def count(self, counts: Iterable[tuple[str, int]]) -> None:
        slot = int(time.time()) // SLOT_SECONDS * SLOT_SECONDS
        with self._guard:
            for label, count in counts:
                if count:
                    self._pending[slot, label] += count

    def flush(self) -> None:
        with self._guard:
            taken, self._pending = self._pending, Counter()
        if not taken:
            return
        rows = [{"received": slot, "label": label, "count": count} for (slot, label), count in taken.items()]
        try:
            with self._database.writing([traffic.name]) as connection:
                entry = insert(connection.dialect.name, traffic)
                added = {"count": traffic.c["count"] + entry.excluded["count"]}
                connection.execute(
                    entry.on_conflict_do_update(index_elements=traffic.primary_key, set_=added), rows
                )
        except StoreError:
            with self._guard:
                self._pending.update(taken)
            raise

    def series(self, minutes: int, attacks: Collection[str]) -> Series:
        step = next(step for step in STEPS if step * MOST_POINTS >= 60 * minutes)
        points, last = -(-60 * minutes // step), int(time.time()) // step
        first = last + 1 - points
        number = traffic.c.received // literal_column(str(step), traffic.c.received.type)
        query = select(number, traffic.c.label, func.sum(traffic.c["count"])).group_by(
            number, traffic.c.label
        )
        with self._database.reading() as connection:
            rows = [*connection.execute(query.where(traffic.c.received >= first * step))]
        with self._guard:
            rows += [(slot // step, label, count) for (slot, label), count in self._pending.items()]
        counts = {label: [0] * points for label in (FLOWS, *attacks, *(row[1] for row in rows))}
        for point, label, count in rows:
            if first <= point <= last:
                counts[label][point - first] += int(count)
        times = [datetime.fromtimestamp(point * step, UTC) for point in range(first, last + 1)]
        return Series(step=step, times=times, flows=counts.pop(FLOWS), alerts=counts)
