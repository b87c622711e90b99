"""The one way in for records: files, request bodies and data frames become checked batches."""

import io
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from enum import Enum
from functools import partial
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple

import pyarrow as pa

from greywatch.records import columnar, conversion, ipc, json_records
from greywatch.records.columns import ColumnChecker, without_twins
from greywatch.records.delimited import read_delimited
from greywatch.records.frames import frame_batch, objects_batch
from greywatch.records.json_records import JsonDecoder
from greywatch.records.parts import BATCH_ROWS as BATCH_ROWS
from greywatch.records.parts import Part, in_turn, ready
from greywatch.records.rules import Records, Rules
from greywatch.records.streams import BOM, ZIP_MAGIC, line_blocks

if TYPE_CHECKING:
    from greywatch.records.patterns import Scanned, Scanner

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
    WORKBOOK = "workbook"


class Book(NamedTuple):
    """How to read a file that turns out to be a workbook."""

    sheet: str | None = None
    limit_mb: int = 256  # of the sheet as CSV


ANY_SHEET = Book()
JSON_FORMS = (Form.JSON, Form.JSON_LINES)
MAGICS = {
    ipc.MAGIC: Form.ARROW,
    columnar.ARROW_MAGIC: Form.ARROW_FILE,
    columnar.PARQUET_MAGIC: Form.PARQUET,
    ZIP_MAGIC: Form.WORKBOOK,  # `open_file` has unpacked any other archive
    b"\xd0\xcf\x11\xe0": Form.WORKBOOK,  # Excel 97
}


def form_of(head: bytes) -> Form:
    """What a file is, by its first bytes; its name is no guide."""
    for magic, form in MAGICS.items():
        if head.startswith(magic):
            return form
    head = head.removeprefix(BOM)
    if JSON_START.match(head):
        return Form.JSON_LINES if JSON_LINES.match(head) else Form.JSON
    return Form.CSV


class RecordReader:
    """Errors count records from the start of the whole input, however it is cut into batches.

    If `compiled`, plain text is read several times as fast, for the price of loading Numba.
    """

    def __init__(self, rules: Rules, compiled: bool = False) -> None:
        self.rules = rules
        self._json = JsonDecoder(rules)
        self._last_checker: ColumnChecker | None = None
        self._scanner = None
        if compiled:
            from greywatch.records.patterns import Scanner

            self._scanner = Scanner(rules)

    def json(self, body: bytes) -> Records:
        """A whole JSON document as one batch: the short way, for small bodies."""
        return self._records(self._document(body))

    def plain(self, body: bytes, form: Form) -> Records | None:
        """A small body of CSV or JSON Lines as one batch, if it is plain enough for the short way."""
        scanned = None
        if self._scanner and form in (Form.CSV, Form.JSON_LINES):
            scanned = self._scanner.csv(body) if form is Form.CSV else self._scanner.json(body, lines=True)
        return None if scanned is None else self._records(scanned)

    def read(self, stream: BinaryIO, form: Form, book: Book = ANY_SHEET) -> Iterator[Records]:
        if form in JSON_FORMS:
            return in_turn(_json_parts(stream, form, self._document, self._lines), self._records)
        return in_turn(_parts(stream, form, self.rules, book, False, self._scanner), self._records)

    def read_whole(
        self, stream: BinaryIO, form: Form, book: Book = ANY_SHEET
    ) -> Iterator[tuple[Records, pa.RecordBatch]]:
        """Each checked batch, and beside it every column that the file has for those records."""
        if form not in JSON_FORMS:
            parts = _parts(stream, form, self.rules, book, every_column=True)
            return in_turn(parts, lambda batch: (self._check(batch), batch))

        def paired(body: bytes, line: int = 1) -> list[tuple[Any, dict[str, Any]]]:
            typed = self._json.lines(body, line) if form is Form.JSON_LINES else self._json.document(body)
            return list(zip(typed, json_records.untyped(body, form is Form.JSON_LINES, line), strict=True))

        def split(pairs: list[tuple[Any, dict[str, Any]]]) -> tuple[Records, pa.RecordBatch]:
            return self._json.records([typed for typed, _ in pairs]), objects_batch([row for _, row in pairs])

        return in_turn(_json_parts(stream, form, paired, paired), split)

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
            return in_turn([ready(self._document(json_records.as_json(records)))], self._records)
        if not hasattr(data, "iloc") or not hasattr(data, "columns"):
            raise TypeError(
                f"records come as a DataFrame, an Arrow table or dicts, not as {type(data).__name__}"
            )
        return self.batches([frame_batch(data, self.rules)])

    def _document(self, body: bytes) -> Scanned | list[Any]:
        scanned = self._scanner.json(body) if self._scanner else None
        return self._json.document(body) if scanned is None else scanned

    def _lines(self, block: bytes, first_line: int) -> Scanned | list[Any]:
        scanned = self._scanner.json(block, lines=True) if self._scanner else None
        return self._json.lines(block, first_line) if scanned is None else scanned

    def _records(self, rows: Scanned | list[Any] | pa.RecordBatch) -> Records:
        if isinstance(rows, list):
            return self._json.records(rows)
        return self._check(rows) if isinstance(rows, pa.RecordBatch) else Records(rows.values, rows.context)

    def _check(self, batch: pa.RecordBatch) -> Records:
        checker = self._last_checker
        if checker is None or checker.schema != batch.schema:
            names = [name.strip() for name in batch.schema.names if self.rules.knows(name)]
            batch = without_twins(batch, names)
        if checker is None or checker.schema != batch.schema:
            automaton = self._scanner.names if self._scanner else None
            checker = self._last_checker = ColumnChecker(self.rules, batch.schema, automaton)
        return checker.check(batch)


def read_table(stream: BinaryIO, form: Form) -> Iterator[pa.RecordBatch]:
    """Every column of a file, unchecked: for training, which has no schema yet."""
    if form in JSON_FORMS:  # as one batch, since a key's type is known only at the end
        return iter([objects_batch(json_records.untyped(stream.read(), lines=form is Form.JSON_LINES))])
    return in_turn(
        _parts(stream, form, None, ANY_SHEET, every_column=True),
        lambda batch: without_twins(batch, [name.strip() for name in batch.schema.names]),
    )


def place_of(stream: BinaryIO, form: Form, index: int) -> str:
    """Where a file has a record, such as "line 7"; nothing if its form has no lines."""
    if form in JSON_FORMS:
        parts = _json_parts(stream, form, lambda _: (), lambda block, _: json_records.untyped(block, True))
    else:
        parts = _parts(stream, form, None, ANY_SHEET, every_column=True)
    for part in parts:
        if index < (rows := len(part.load())):
            return part.place(index)
        index -= rows
    return ""


def _json_parts(
    stream: BinaryIO, form: Form, document: Callable[[bytes], Any], lines: Callable[[bytes, int], Any]
) -> Iterable[Part]:
    if form is Form.JSON:
        return [Part(partial(document, stream.read()))]
    return (
        Part(partial(lines, block, line), partial(json_records.line_of, block, line))
        for line, block in line_blocks(stream)
    )


def _parts(
    stream: BinaryIO,
    form: Form,
    rules: Rules | None,
    book: Book,
    every_column: bool,
    scanner: Scanner | None = None,
) -> Iterable[Part]:
    if form is Form.CSV:
        return read_delimited(stream, rules, every_column, scanner=scanner)
    if form is Form.WORKBOOK:
        text = conversion.convert("workbook", stream.read(), book.limit_mb, book.sheet)
        return read_delimited(io.BytesIO(text), rules, every_column, unit="row")
    if form is Form.ARROW:
        return map(ready, ipc.open_stream(stream).batches)
    return map(ready, columnar.read_columnar(stream, None if every_column or not rules else rules.knows))
