"""The one way in for records: files, request bodies and data frames become checked batches."""

import re
from collections.abc import Iterable, Iterator, Mapping
from enum import Enum
from functools import partial
from typing import Any, BinaryIO

import pyarrow as pa

from greywatch.errors import FormatError
from greywatch.records import ipc, json_records
from greywatch.records.columns import ColumnChecker, without_twins
from greywatch.records.delimited import read_delimited
from greywatch.records.json_records import JsonDecoder
from greywatch.records.parts import BATCH_ROWS as BATCH_ROWS
from greywatch.records.parts import Part, in_turn, ready
from greywatch.records.rules import Records, Rules, column_key
from greywatch.records.streams import BOM, blocks

# A comment or a code fence above it is still JSON gone wrong, and is better reported as that.
JSON_START = re.compile(rb"\s*((//|```)[^\n]*\n\s*)?(\{|\[\s*[{\]])")
JSON_LINES = re.compile(rb"\s*\{.*\}[ \t]*[\r\n]\s*\{")


class Form(Enum):
    JSON = "JSON"
    JSON_LINES = "JSON Lines"
    CSV = "CSV"
    ARROW = "Arrow stream"
    ARROW_FILE = "Arrow file"
    PARQUET = "Parquet"


def form_of(head: bytes) -> Form:
    """What a file is, by its first bytes; its name is no guide."""
    for magic, form in ((ipc.MAGIC, Form.ARROW), (b"ARROW1", Form.ARROW_FILE), (b"PAR1", Form.PARQUET)):
        if head.startswith(magic):
            return form
    head = head.removeprefix(BOM)
    if JSON_START.match(head):
        return Form.JSON_LINES if JSON_LINES.match(head) else Form.JSON
    return Form.CSV


class RecordReader:
    """Errors count records from the start of the whole input, however it is cut into batches."""

    def __init__(self, rules: Rules) -> None:
        self.rules = rules
        self._json = JsonDecoder(rules)
        self._last_checker: ColumnChecker | None = None

    def json(self, body: bytes) -> Records:
        """A whole JSON document as one batch: the short way, for small bodies."""
        return self._json.records(self._json.document(body))

    def read(self, stream: BinaryIO, form: Form) -> Iterator[Records]:
        if form is Form.JSON:
            return in_turn([ready(self._json.document(stream.read()))], self._json.records)
        if form is Form.JSON_LINES:
            parts = (
                Part(partial(self._json.lines, block, line), partial(json_records.line_of, block, line))
                for line, block in blocks(stream)
            )
            return in_turn(parts, self._json.records)
        if form is Form.CSV:
            return in_turn(read_delimited(stream, self.rules), self._check)
        return self.batches(read_columnar(stream, form))

    def batches(self, batches: Iterable[pa.RecordBatch]) -> Iterator[Records]:
        return in_turn(map(ready, batches), self._check)

    def table(self, data: Any) -> Iterator[Records]:
        """A pandas frame, an Arrow table or batch, one record as a mapping, or a list of those."""
        if isinstance(data, pa.RecordBatch):
            return self.batches([data])
        if isinstance(data, pa.Table):
            return self.batches(data.to_batches() or [pa.RecordBatch.from_pylist([], data.schema)])
        if isinstance(data, Mapping | list | tuple):
            records = [data] if isinstance(data, Mapping) else data
            return in_turn([ready(self._json.objects(records))], self._json.records)
        if not hasattr(data, "iloc") or not hasattr(data, "columns"):
            raise TypeError(
                f"records come as a DataFrame, an Arrow table or dicts, not as {type(data).__name__}"
            )
        known = [
            (str(name), cells) for name, cells in data.items() if column_key(str(name)) in self.rules.kinds
        ]
        return self.batches(
            [pa.record_batch([_arrow(cells) for _, cells in known], names=[name for name, _ in known])]
        )

    def _check(self, batch: pa.RecordBatch) -> Records:
        checker = self._last_checker
        if checker is None or checker.schema != batch.schema:
            names = [name.strip() for name in batch.schema.names if column_key(name) in self.rules.kinds]
            batch = without_twins(batch, names)
        if checker is None or checker.schema != batch.schema:
            checker = self._last_checker = ColumnChecker(self.rules, batch.schema)
        return checker.check(batch)


def read_columnar(stream: BinaryIO, form: Form) -> Iterator[pa.RecordBatch]:
    if form is Form.ARROW:
        yield from ipc.read_stream(stream)
        return
    source = stream if stream.seekable() else pa.BufferReader(stream.read())
    try:
        if form is Form.PARQUET:
            import pyarrow.parquet

            yield from pyarrow.parquet.ParquetFile(source).iter_batches(BATCH_ROWS)
        else:
            file = pa.ipc.open_file(source)
            yield from map(file.get_batch, range(file.num_record_batches))
    except pa.ArrowException as error:
        raise FormatError(f"not a valid {form.value}: {str(error).splitlines()[0]}") from None


def read_table(stream: BinaryIO, form: Form) -> Iterator[pa.RecordBatch]:
    """Every column of a file, unchecked: for training, which has no schema yet."""
    if form is Form.CSV:
        return in_turn(read_delimited(stream, None), lambda batch: batch)
    if form not in (Form.JSON, Form.JSON_LINES):
        return in_turn(
            map(ready, read_columnar(stream, form)),
            lambda batch: without_twins(batch, [name.strip() for name in batch.schema.names]),
        )
    rows = json_records.untyped(stream.read(), lines=form is Form.JSON_LINES)
    names = dict.fromkeys(name for row in rows for name in row)
    return iter([pa.record_batch({name: _arrow([row.get(name) for row in rows]) for name in names})])


def _arrow(column: Any) -> pa.Array:
    """A column of mixed types becomes text, in which the checks can point at the odd value."""
    try:
        array = pa.array(column, from_pandas=True)
    except (pa.ArrowException, OverflowError):
        array = pa.array([None if value is None else str(value) for value in column], pa.string())
    return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array
