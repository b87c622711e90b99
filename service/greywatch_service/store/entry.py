"""One batch on its way into the store."""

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
from greywatch_service.store import cells, episodes, ledger, records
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


class Entry:
    def __init__(self, detector: Detector, judged: Judged, values: Values | None, policy: Policy) -> None:
        self._detector, self._judged, self._values, self._policy = detector, judged, values, policy
        self._fresh = np.zeros(len(judged.verdicts), bool)  # a flow's first alert in its class
        self._allowed = np.zeros(len(judged.verdicts), bool)
        self._opened: list[str] = []
        self._cells = 0
        found = by_sensor(judged.context, np.arange(len(judged.verdicts)))
        self.sensors = dict(islice(found, MAX_SENSORS + 1))  # each one's rows
        if len(self.sensors) > MAX_SENSORS:
            raise LimitError(f"the body names over {MAX_SENSORS} sensors; send it in parts")

    def write(self, connection: Connection, now: int) -> Tally:
        verdicts, ids, flows = self._judged.verdicts, flow_ids(self._judged.context), 0
        attacks, flagged = verdicts.are_attacks(self._judged.normal_class), self._judged.flagged()
        for sensor, own in self.sensors.items():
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
