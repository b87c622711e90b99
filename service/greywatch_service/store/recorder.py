"""Commits what a batch adds to the store, in one transaction and on a thread of its own."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from itertools import islice

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection

from greywatch.detector import Detector
from greywatch.encoding import Values
from greywatch.errors import LimitError
from greywatch.incidents import Policy
from greywatch.incidents.alerts import Judged
from greywatch.incidents.incident import Scope
from greywatch.incidents.marks import by_sensor, first_alerts, flow_ids, mark
from greywatch.records.reader import BATCH_ROWS
from greywatch.verdicts import Verdicts
from greywatch_service.bodies import Upload
from greywatch_service.store import cells, episodes, ledger, records
from greywatch_service.store.allowances import AllowList
from greywatch_service.store.database import Database
from greywatch_service.store.scoped import Scoped

# In one request, which holds the database's write lock while it is filed.
MAX_SENSORS = 256
MAX_CELLS = 10_000


@dataclass
class Tally:
    """What a batch adds to the counters. The lists are by class."""

    flows: int
    alerts: list[int]
    suppressed: list[int] = field(default_factory=list)
    opened: list[str] = field(default_factory=list)  # each new incident's class

    @classmethod
    def plain(cls, verdicts: Verdicts) -> Tally:
        return cls(len(verdicts), verdicts.counts())


class Recorder:
    def __init__(self, database: Database, allowed: AllowList) -> None:
        self._database, self._allowed = database, allowed
        self._thread = ThreadPoolExecutor(1, "store")

    async def record(self, detector: Detector, upload: Upload, verdicts: Verdicts, key: str | None) -> Tally:
        """It costs no write unless there is a key, a flow id, or an alert with an address."""
        judged = _evidence(detector, upload, verdicts)
        if key is None and judged is None:
            return Tally.plain(verdicts)

        def commit() -> Tally:
            policy = self._allowed.whole().for_sensor(upload.sensor_addresses)
            entry = judged and _Entry(detector, judged, upload.values, policy)
            sensors = entry.sensors() if entry else {}
            with self._database.writing([f"{detector.name}/{sensor}" for sensor in sensors]) as connection:
                now = int(time.time())
                if key is not None and ledger.is_repeat(connection, detector.name, key, now):
                    return Tally.plain(verdicts[:0])
                return entry.write(connection, sensors, now) if entry else Tally.plain(verdicts)

        return await asyncio.wrap_future(self._thread.submit(commit))

    def close(self) -> None:
        self._thread.shutdown()


def _evidence(detector: Detector, upload: Upload, verdicts: Verdicts) -> Judged | None:
    """None if the batch has nothing that the store keeps."""
    if upload.context is None:
        return None
    normal_class = detector.manifest.normal_class
    judged = Judged(upload.context, verdicts, normal_class, upload.images, detector.fingerprint)
    return judged if (flow_ids(upload.context) >= 0).any() or judged.flagged().any() else None


class _Entry:
    """One batch on its way into the store."""

    def __init__(self, detector: Detector, judged: Judged, values: Values | None, policy: Policy) -> None:
        self._detector, self._judged, self._values, self._policy = detector, judged, values, policy
        self._fresh = np.zeros(len(judged.verdicts), bool)  # a flow's first alert in its class
        self._allowed = np.zeros(len(judged.verdicts), bool)
        self._opened: list[str] = []
        self._cells = 0

    def sensors(self) -> dict[str, NDArray[np.intp]]:
        """Each one's rows."""
        found = by_sensor(self._judged.context, np.arange(len(self._fresh)))
        sensors = dict(islice(found, MAX_SENSORS + 1))
        if len(sensors) > MAX_SENSORS:
            raise LimitError(f"the body names over {MAX_SENSORS} sensors; send it in parts")
        return sensors

    def write(self, connection: Connection, sensors: dict[str, NDArray[np.intp]], now: int) -> Tally:
        verdicts, ids, flows = self._judged.verdicts, flow_ids(self._judged.context), 0
        attacks, flagged = verdicts.are_attacks(self._judged.normal_class), self._judged.flagged()
        for sensor, own in sensors.items():
            rows = Scoped(connection, Scope(self._detector.name, sensor), now)
            marks_of = partial(ledger.StoredMarks, rows)
            flows += int(mark(marks_of(ledger.COUNTED), ids[own]).sum())
            self._fresh[first_alerts(marks_of, verdicts, ids, own[attacks[own]])] = True
            own = own[flagged[own]]
            for start in range(0, len(own), BATCH_ROWS):
                self._file(rows, own[start : start + BATCH_ROWS])
        suppressed = verdicts.counts(self._fresh & self._allowed)
        return Tally(flows, verdicts.counts(self._fresh), suppressed, self._opened)

    def _file(self, rows: Scoped, flagged: NDArray[np.intp]) -> None:
        alerts, allowed = self._judged.alerts(flagged, self._policy, rows.now)
        self._allowed[allowed] = True
        filed = cells.file(rows, self._judged, alerts, self._fresh[alerts.rows]) if len(alerts) else None
        if filed is None:
            return
        self._cells += sum(len(change.gained) for change in filed.changes.values() if not change.taken_from)
        if self._cells > MAX_CELLS:
            raise LimitError(
                f"the body's alerts have over {MAX_CELLS:,} combinations of minute, source and target; "
                "send it in parts"
            )
        self._opened += episodes.apply(rows, filed.changes, self._detector)
        if self._values is not None:
            records.keep(rows, filed, self._judged.context, self._values, self._detector)
