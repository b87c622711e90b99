"""Remembers which flows were counted. A sensor numbers its flows in order, so neighbours share a block."""

from collections.abc import Callable, Iterator
from typing import Protocol

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from greywatch.incidents.runs import spread, starts_of
from greywatch.records.arrays import to_numpy
from greywatch.verdicts import Verdicts

BLOCK_FLOWS = 2048
UNMARKED = bytes(BLOCK_FLOWS // 8)


class Marks(Protocol):
    """Blocks of bits, by their numbers."""

    def load(self, blocks: list[int]) -> list[bytes]: ...

    def save(self, blocks: list[int], bits: list[bytes]) -> None: ...


class MemoryMarks:
    def __init__(self) -> None:
        self._bits: dict[int, bytes] = {}

    def load(self, blocks: list[int]) -> list[bytes]:
        return [self._bits.get(block, UNMARKED) for block in blocks]

    def save(self, blocks: list[int], bits: list[bytes]) -> None:
        self._bits.update(zip(blocks, bits, strict=True))


def mark(marks: Marks, ids: NDArray[np.int64]) -> NDArray[np.bool_]:
    """Marks these flows, and says which rows are a flow's first report. A row with no id, -1, always is."""
    fresh = ids < 0
    rows = np.flatnonzero(~fresh)
    if not len(rows):
        return fresh
    rows = rows.take(np.argsort(ids.take(rows), kind="stable"))
    rows = rows.take(starts_of(ids.take(rows)))
    ids = ids.take(rows)
    starts = starts_of(blocks := ids // BLOCK_FLOWS)
    numbers = blocks.take(starts)
    bits = np.unpackbits(np.frombuffer(b"".join(marks.load(numbers.tolist())), np.uint8)).view(bool)
    places = ids - spread((numbers - np.arange(len(numbers))) * BLOCK_FLOWS, starts, len(ids))
    fresh[rows] = ~bits.take(places)
    bits[places] = True
    marks.save(numbers.tolist(), np.packbits(bits).view(f"V{len(UNMARKED)}").tolist())
    return fresh


def first_alerts(
    marks_of: Callable[[str], Marks], verdicts: Verdicts, ids: NDArray[np.int64], rows: NDArray[np.intp]
) -> NDArray[np.intp]:
    """Those of one sensor's rows that are a flow's first report in its class."""
    labels, fresh = verdicts.labels.take(rows), np.zeros(len(rows), bool)
    for label, name in enumerate(verdicts.classes):
        if (own := labels == label).any():
            fresh[own] = mark(marks_of(name), ids.take(rows[own]))
    return rows[fresh]


def flow_ids(context: pa.RecordBatch) -> NDArray[np.int64]:
    if "flow_id" not in context.schema.names:
        return np.full(len(context), -1)
    return to_numpy(context["flow_id"], np.int64, null=-1)


def by_sensor(context: pa.RecordBatch, rows: NDArray[np.intp]) -> Iterator[tuple[str, NDArray[np.intp]]]:
    """Each sensor that has some of these rows, and those rows. Flow ids are a sensor's own."""
    names, numbers = [None], np.zeros(len(rows), np.int32)
    if "sensor" in context.schema.names:
        sensors = context["sensor"].dictionary_encode(null_encoding="encode")
        names, numbers = sensors.dictionary.to_pylist(), to_numpy(sensors.indices, np.int32)[rows]
    for number, name in enumerate(names):
        if len(own := rows[numbers == number]):
            yield name or "", own
