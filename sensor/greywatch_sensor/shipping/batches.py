"""Turns the meter's records into request bodies: Arrow IPC streams, compressed whole with Zstandard."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from greywatch.errors import FormatError
from greywatch.records.arrays import from_numpy, from_strings
from greywatch.records.ipc import SENSOR_ADDRESSES


class Batch(NamedTuple):
    key: str  # the Idempotency-Key; letters, digits, "-" and ".", since it is also part of a file's name
    records: int
    body: bytes


class Batcher:
    """Cuts a stream of records into batches of `size`, keyed `run`-0, `run`-1 and so on.

    The cuts do not depend on how the records arrived, so reading a file again gives the same batches.
    The first `skip` of them are numbered but not built. Each carries `addresses`, the sensor's own.
    """

    def __init__(
        self, sensor: str, run: str, size: int, skip: int = 0, addresses: Iterable[str] = ()
    ) -> None:
        self.made = 0
        self._metadata = {SENSOR_ADDRESSES: " ".join(addresses)}
        self._sensor = from_strings([sensor])
        self.run = run
        self._size = size
        self._skip = skip
        self._held: list[pa.RecordBatch] = []
        self._room = size

    def add(self, records: Iterable[pa.RecordBatch]) -> Iterator[Batch]:
        for rest in records:
            while rest.num_rows:
                head, rest = rest.slice(0, self._room), rest.slice(min(self._room, rest.num_rows))
                self._held.append(head)
                self._room -= head.num_rows
                if not self._room:
                    yield from self.flush()

    def flush(self) -> Iterator[Batch]:
        if not self._held:
            return
        table = pa.Table.from_batches(self._held).replace_schema_metadata(self._metadata)
        self._held, self._room = [], self._size
        number = self.made
        self.made += 1
        if number >= self._skip:
            names = pa.DictionaryArray.from_arrays(from_numpy(np.zeros(len(table), np.int8)), self._sensor)
            yield _pack(f"{self.run}-{number}", table.append_column("sensor", names))


def halve(batch: Batch) -> tuple[Batch, Batch]:
    """The halves' keys follow from the whole's, so they too are the same each time."""
    try:
        with pa.CompressedInputStream(pa.BufferReader(batch.body), "zstd") as stream:
            table = pa.ipc.open_stream(stream).read_all()
        table.validate(full=True)
        middle = len(table) // 2
        return _pack(f"{batch.key}.0", _trim(table[:middle])), _pack(f"{batch.key}.1", _trim(table[middle:]))
    except (OSError, ValueError, pa.ArrowException) as error:
        raise FormatError(f"the batch is damaged: {error}") from error


def _trim(table: pa.Table) -> pa.Table:
    """A slice keeps the whole of each dictionary, and so might never get small enough."""
    columns = [
        pc.dictionary_encode(column.cast(column.type.value_type)).cast(column.type)
        if pa.types.is_dictionary(column.type)
        else column
        for column in table.columns
    ]
    return pa.Table.from_arrays(columns, schema=table.schema)


def _pack(key: str, table: pa.Table) -> Batch:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table.combine_chunks())
    body = pa.Codec("zstd", compression_level=1).compress(sink.getvalue(), asbytes=True)
    return Batch(key, len(table), body)
