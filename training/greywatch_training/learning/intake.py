"""Reads a network's traffic once: finds its incidents, and keeps each record in brief on disk."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from greywatch.detector import Detector
from greywatch.errors import FormatError, RecordError
from greywatch.incidents import Incident, Watch
from greywatch.incidents.addresses import parse
from greywatch.incidents.sketches import hashed
from greywatch.records.arrays import from_strings, to_numpy
from greywatch.records.notes import ADDRESSES, NOTES
from greywatch.records.reader import form_of
from greywatch.records.rules import Records
from greywatch.records.streams import open_file
from greywatch_sensor.meter import MeterSettings
from greywatch_sensor.reading import reading_for
from greywatch_sensor.recognition import is_traffic
from greywatch_sensor.settings import Exports
from greywatch_sensor.sources import Paths
from greywatch_training.progress import progress_bar

Rows = NDArray[Any]  # of `Traffic.row`

ROWS_AT_ONCE = 1 << 16
NEEDED = ("ts", *ADDRESSES)
FIRST_FLOW_ID = 1 << 62  # apart from the ids in files of records
IDS_A_READING = 1 << 40

log = logging.getLogger(__name__)


def hosts_of(addresses: pa.Array) -> NDArray[np.uint64]:
    return hashed(*parse(addresses).T)


class Traffic:
    """Which records are part of an attack is known only at the end, so they wait in `scratch`."""

    def __init__(self, detector: Detector, scratch: IO[bytes]) -> None:
        self.detector, self.records, self._scratch = detector, 0, scratch
        self.row = np.dtype(
            [
                ("ts", np.int64),  # microseconds
                *((end, np.uint64) for end in ADDRESSES),
                ("verdict", np.uint8),
                ("codes", np.uint8, (len(detector.manifest.mask),)),
            ]
        )

    def read(
        self, paths: Sequence[Path], key_by_vlan: bool = False, exports: Exports = Exports.auto
    ) -> list[Incident]:
        """Takes in these files, and gives their incidents."""
        detector, watch = self.detector, Watch(self.detector)
        with progress_bar("Reading traffic", None) as report:
            for values, context in _records(
                paths, detector, MeterSettings(key_by_vlan=key_by_vlan, exports=exports)
            ):
                if context is None or not len(values):
                    continue
                rows = np.empty(len(values), self.row)
                rows["codes"] = codes = detector.encoder.codes(values)
                verdicts = detector.judge_images(detector.encoder.paint(codes))
                rows["verdict"], rows["ts"] = verdicts.labels, to_numpy(context["ts"], np.int64)
                for end in ADDRESSES:
                    rows[end] = hosts_of(context[end])
                watch.add(_with_names(context), verdicts)
                self._scratch.write(rows.tobytes())
                self.records += len(rows)
                report(self.records, "records")
        return watch.incidents()

    def __iter__(self) -> Iterator[Rows]:
        self._scratch.seek(0)
        while block := self._scratch.read(ROWS_AT_ONCE * self.row.itemsize):
            yield np.frombuffer(block, self.row)


def _records(paths: Sequence[Path], detector: Detector, settings: MeterSettings) -> Iterator[Records]:
    """Traffic is read as `detect` reads it, with the revisions of open connections."""
    files = []

    def metered(source: Paths, number: int) -> Iterator[Records]:
        first_id = FIRST_FLOW_ID + number * IDS_A_READING
        reading = reading_for(detector, source, replace(settings, first_flow_id=first_id))
        yield from detector.reader.batches(reading)
        log.info("%s", reading.summary())

    for number, path in enumerate(paths, 1):
        with open_file(path) as (head, stream):
            if not is_traffic(head):
                yield from _placed(detector.reader.read(stream, form_of(head)))
            elif path.is_file():
                files.append(path)
            else:  # a pipe cannot be opened again
                yield from metered(stream, number)
    if files:
        yield from metered(files, 0)


def _placed(batches: Iterator[Records]) -> Iterator[Records]:
    """Without a time and addresses an attack raises no incident, and would be learnt as normal."""
    before = 0
    for records in batches:
        context = records.context
        for name in NEEDED if len(records.values) else ():
            if context is None or name not in context.schema.names:
                raise FormatError(
                    f'the records have no "{name}"; learning needs {", ".join(NEEDED)}, '
                    "as `greywatch flows` prints them"
                )
            if context[name].null_count:
                index = before + int(to_numpy(context[name].is_valid(), np.uint8).argmin())
                raise RecordError(index, name, "is empty; learning needs it in every record")
        before += len(records.values)
        yield records


def _with_names(context: pa.RecordBatch) -> pa.RecordBatch:
    """The reader gives a note's category as a number, and a `Watch` takes it by name."""
    for note in NOTES:
        if note.values and (place := context.schema.get_field_index(note.name)) >= 0:
            codes = np.nan_to_num(to_numpy(context[place], np.float64)).clip(0).astype(np.intp)
            context = context.set_column(place, note.name, from_strings(["", *note.values]).take(codes))
    return context
