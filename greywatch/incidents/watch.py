"""Finds the incidents in a stream of record batches, in memory."""

import os
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
from msgspec.structs import asdict
from numpy.typing import NDArray

from greywatch.ahead import Ahead
from greywatch.incidents.addresses import PACKED
from greywatch.incidents.alerts import Judged
from greywatch.incidents.cells import Place, file_alerts, minutes_of
from greywatch.incidents.evidence import Evidence, add_up
from greywatch.incidents.groups import Group, assign, is_incident, split_at_quiet
from greywatch.incidents.incident import Illustrated, Incident, Scope, describe, id_of, images_of, pictures_of
from greywatch.incidents.marks import MemoryMarks, by_sensor, first_alerts, flow_ids
from greywatch.incidents.policy import Policy
from greywatch.records.arrays import distinct_rows, from_numpy
from greywatch.records.columns import ContextReader
from greywatch.records.notes import NOTES
from greywatch.records.reader import BATCH_ROWS
from greywatch.schema import CONTEXT
from greywatch.verdicts import Verdicts

if TYPE_CHECKING:
    from greywatch.detector import Detector

MOST_THREADS = 4  # more would wait on the one that makes the batches
BATCHES_AHEAD = 32  # enough to go on while ALERTS_AT_ONCE are filed
ALERTS_AT_ONCE = 65_536  # filing costs less by the alert the more there are
READ = {field.name for field in CONTEXT + NOTES}


class Watch:
    """Takes batches in any order, from one thread at a time.

    With no detector, give `add` verdicts of your own. The incidents then name no features, and
    `normal_class` is the harmless one.
    """

    def __init__(
        self, detector: Detector | None = None, policy: Policy | None = None, normal_class: str = "normal"
    ) -> None:
        self.reports = 0
        self._normal_class = detector.manifest.normal_class if detector else normal_class
        self._detector, self._policy = detector, policy or Policy()
        self._flagged: Counter[str] = Counter()
        self._suppressed: Counter[str] = Counter()
        self._marks: defaultdict[str, dict[str, MemoryMarks]] = defaultdict(lambda: defaultdict(MemoryMarks))
        self._cells: defaultdict[tuple[str, int], dict[Place, Evidence]] = defaultdict(dict)
        self._reader: ContextReader | None = None
        self._waiting: list[Judged] = []
        self._waiting_rows = 0

    def add(self, batch: pa.RecordBatch, verdicts: Verdicts | None = None) -> None:
        """Judge a batch, unless `verdicts` has one for each of its records."""
        if verdicts is not None and len(verdicts) != len(batch):
            raise ValueError(f"there are {len(verdicts)} verdicts for {len(batch)} records")
        for rows, part in self._parts(batch):
            self._keep(self._flagged_part(part, None if verdicts is None else verdicts[rows]))

    def add_all(self, batches: Iterable[pa.RecordBatch]) -> None:
        """Judges and files on other threads while this one makes the next batches."""

        def keep(judging: Future[Judged | None]) -> None:
            self._keep(judging.result())

        ahead = Ahead[None](BATCHES_AHEAD)
        threads = min(max((os.process_cpu_count() or 1) - 1, 1), MOST_THREADS)  # this one keeps a core
        with ThreadPoolExecutor(threads, "judge") as judges, ThreadPoolExecutor(1, "file") as filer:
            for batch in batches:
                for _, part in self._parts(batch):
                    ahead.add(filer.submit(keep, judges.submit(self._flagged_part, part)))
        ahead.finish()

    @property
    def flagged(self) -> Counter[str]:
        """Flows judged an attack, by class."""
        self._file_waiting()
        return self._flagged

    @property
    def suppressed(self) -> Counter[str]:
        """Those of them that the allow-list covers."""
        self._file_waiting()
        return self._suppressed

    def incidents(self, *, features: bool = True) -> list[Incident]:
        """Those of the batches so far, oldest first. Their `features` take most of the time."""
        return [incident for incident, _ in self._found(self._detector if features else None)]

    def illustrated(self) -> list[Illustrated]:
        """The same, each with the images of its samples."""
        return [
            Illustrated(**asdict(incident), images=images_of(pictures_of(evidence)))
            for incident, evidence in self._found(self._detector)
        ]

    def _found(self, explainer: Detector | None) -> list[tuple[Incident, Evidence]]:
        self._file_waiting()
        grouped: defaultdict[tuple[str, Group], list[Evidence]] = defaultdict(list)
        for (sensor, _), cells in self._cells.items():
            for place, group in assign(cells).items():
                grouped[sensor, group].append(cells[place])
        found = []
        for (sensor, group), parts in grouped.items():
            scope = Scope(self._detector.name if self._detector else "", sensor)
            for evidence in map(add_up, split_at_quiet(parts)):
                if is_incident(group, evidence):
                    name = id_of(scope, group, evidence)
                    found.append((describe(name, scope, group, evidence, explainer), evidence))
        return sorted(found, key=lambda pair: (pair[0].first_seen, pair[0].id))

    def _parts(self, batch: pa.RecordBatch) -> Iterator[tuple[slice, pa.RecordBatch]]:
        self.reports += len(batch)
        for start in range(0, len(batch), BATCH_ROWS):
            yield slice(start, start + BATCH_ROWS), batch.slice(start, BATCH_ROWS)

    def _flagged_part(self, batch: pa.RecordBatch, verdicts: Verdicts | None = None) -> Judged | None:
        """The records judged an attack. Of the others, only the fields that the network sees are read."""
        detector, normal_class, images = self._detector, self._normal_class, None
        if verdicts is not None:
            rows = np.flatnonzero(verdicts.are_attacks(normal_class))
            verdicts = verdicts[rows]
        elif detector is not None:
            mask, names = detector.manifest.mask, batch.schema.names
            (records,) = detector.reader.batches([batch.select(mask) if set(mask) <= set(names) else batch])
            codes, places = distinct_rows(detector.encoder.codes(records.values))
            images = detector.encoder.paint(codes)
            verdicts = detector.judge_each(images)
            rows = np.flatnonzero(verdicts.are_attacks(normal_class)[places])
            verdicts, images = verdicts[places[rows]], images.take(places[rows], axis=0)
        else:
            raise ValueError("a Watch with no detector must be given verdicts")
        if not len(rows):
            return None
        context = self._context(batch, None if len(rows) == len(batch) else from_numpy(rows))
        if context is None:
            return None
        return Judged(context, verdicts, normal_class, images, detector.fingerprint if detector else b"")

    def _context(self, batch: pa.RecordBatch, rows: pa.Array | None) -> pa.RecordBatch | None:
        """Only a meter packs addresses, and what it gives needs no check."""
        names = batch.schema.names
        if "src_ip" in names and batch.column(names.index("src_ip")).type == PACKED:
            batch = batch.select([name for name in names if name in READ])
            return batch if rows is None else batch.take(rows)
        reader = self._reader
        if reader is None or reader.schema != batch.schema:
            reader = self._reader = ContextReader(CONTEXT, batch.schema)
        return reader.read(batch, rows)

    def _keep(self, judged: Judged | None) -> None:
        if judged is None:
            return
        if self._waiting and _shape(judged) != _shape(self._waiting[0]):
            self._file_waiting()
        self._waiting.append(judged)
        self._waiting_rows += len(judged.verdicts)
        if self._waiting_rows >= ALERTS_AT_ONCE:
            self._file_waiting()

    def _file_waiting(self) -> None:
        if self._waiting:
            judged = Judged.join(self._waiting)
            self._waiting, self._waiting_rows = [], 0
            for sensor, rows in by_sensor(judged.context, np.flatnonzero(judged.flagged())):
                self._file(sensor, judged, rows)

    def _file(self, sensor: str, judged: Judged, rows: NDArray[np.intp]) -> None:
        verdicts, fresh = judged.verdicts, np.zeros(len(judged.verdicts), bool)
        fresh[first_alerts(self._marks[sensor].__getitem__, verdicts, flow_ids(judged.context), rows)] = True
        alerts, allowed = judged.alerts(rows, self._policy, int(time.time()))
        for counter, counted in ((self._flagged, fresh), (self._suppressed, allowed[fresh[allowed]])):
            counter += Counter(dict(zip(verdicts.classes, verdicts.counts(counted), strict=True)))
        if not len(alerts):
            return
        earlier: dict[Place, Evidence] = {}
        for minute in minutes_of(alerts):
            earlier |= self._cells[sensor, minute]
        filing = file_alerts(judged, alerts, fresh[alerts.rows], earlier)
        for place in filing.folded:
            del self._cells[sensor, place.minute][place]
        for place, cell in filing.cells(earlier).items():
            self._cells[sensor, place.minute][place] = cell


def _shape(judged: Judged) -> tuple[pa.Schema, tuple[str, ...]]:
    return judged.context.schema, judged.verdicts.classes


def find_incidents(
    batches: Iterable[pa.RecordBatch], detector: Detector, policy: Policy | None = None
) -> list[Incident]:
    """The incidents that a detector finds in some records, revisions included, oldest first."""
    watch = Watch(detector, policy)
    watch.add_all(batches)
    return watch.incidents()
