"""Prints a stream of Arrow batches as a table, CSV or JSON Lines, without a Python object per row."""

import json
import re
import sys
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from greywatch import spreadsheet
from greywatch.ahead import Ahead
from greywatch.cli.cells import NUMBER, TEXT, TIME, TIME_DECIMALS, Column, render
from greywatch.cli.options import RowFormat

_ROWS_AT_ONCE = 8192
_BATCHES_AHEAD = 8
_DECIMALS = (2, 6)  # a column of floats that one of these gives exactly takes the quick path
_PRINTABLE = bytes(range(0x20, 0x7F))
_NO_FORMULA = re.compile(r"-|[-+]((\d+(\.\d*)?|\.\d+)(e[-+]?\d+)?|inf|infinity)", re.I | re.A)


def print_rows(
    batches: Iterable[pa.RecordBatch | Callable[[], pa.RecordBatch]], row_format: RowFormat
) -> None:
    """Write each batch to standard output as it arrives. An empty first batch still gives the header.

    A function in a batch's place is called in its turn, on the thread that writes.
    """
    printer = {RowFormat.table: _Table, RowFormat.csv: _Csv, RowFormat.jsonl: _JsonLines}[row_format]()

    def write(batch: Any, previous: Future[None] | None) -> None:
        if previous:
            previous.result()  # nothing is printed after a failure
        _write(printer, batch() if callable(batch) else batch, is_first=previous is None)

    ahead, latest = Ahead[None](_BATCHES_AHEAD), None
    with ThreadPoolExecutor(1) as writer:  # so that the next batch is made meanwhile
        for batch in batches:
            ahead.add(latest := writer.submit(write, batch, latest))
    ahead.finish()


def _write(printer: _Printer, batch: pa.RecordBatch, is_first: bool) -> None:
    output = sys.stdout.buffer
    if is_first or isinstance(printer, _JsonLines):  # whose keys may change
        output.write(printer.start(batch).encode())
    for first in range(0, batch.num_rows, _ROWS_AT_ONCE):
        columns = [printer.cells(column) for column in batch.slice(first, _ROWS_AT_ONCE).columns]
        output.write(render(columns, printer.before, printer.end, printer.widths))
    output.flush()


class _Printer:
    """Numbers print as they are; a subclass says how text is escaped and what stands between cells."""

    null = ""
    quote = ""  # around every text
    end = "\n"
    plain = _PRINTABLE  # the bytes that never call for `escape`
    risky_first = b""

    def __init__(self) -> None:
        self.before: list[str] = []
        self.widths: list[int] = []

    def start(self, first: pa.RecordBatch) -> str:
        """Lay the columns out, and give the header."""
        raise NotImplementedError

    def escape(self, text: str) -> str:
        raise NotImplementedError

    def cells(self, column: pa.Array) -> Column:
        kind = column.type
        if pa.types.is_dictionary(kind):
            if not column.null_count and pa.types.is_string(kind.value_type):
                names = self._text(column.dictionary)
                return names._replace(values=names.values[_values(column.indices)])
            return self.cells(column.dictionary_decode())
        if pa.types.is_string(kind) or pa.types.is_large_string(kind):
            return self._text(column if pa.types.is_string(kind) else column.cast(pa.string()))
        if pa.types.is_timestamp(kind):
            if not column.null_count:
                return Column(TIME, _values(column), TIME_DECIMALS[kind.unit], quote=self.quote)
            times = np.datetime_as_string(column.to_numpy(zero_copy_only=False), timezone="UTC").tolist()
            return self._listed([None if time == "NaT" else time for time in times])
        if not column.null_count and (numbers := _numbers(column)):
            return numbers
        is_bare = pa.types.is_floating(kind) or pa.types.is_integer(kind) or pa.types.is_boolean(kind)
        return self._distinct(column.cast(pa.string()), is_bare)

    def _distinct(self, texts: pa.Array, is_bare: bool = False) -> Column:
        """Each distinct text is escaped once. Numbers and booleans stay bare."""
        distinct = texts.dictionary_encode(null_encoding="encode")
        words, places = distinct.dictionary.to_pylist(), _values(distinct.indices)
        if is_bare:
            words = [self.null if word in (None, "nan", "inf", "-inf") else word for word in words]
            return _verbatim(words)._replace(values=places)
        return self._listed(words)._replace(values=places)

    def _text(self, column: pa.Array) -> Column:
        if column.null_count or not len(column):
            return self._distinct(column)
        _, offsets, data = column.buffers()
        ends = np.frombuffer(offsets, np.int32, len(column) + 1, 4 * column.offset)
        text, ends = bytes(memoryview(data or b"")[ends[0] : ends[-1]]), ends - ends[0]
        firsts = np.frombuffer(text + b" ", np.uint8)[ends].tobytes()
        if text.translate(None, self.plain) or any(byte in firsts for byte in self.risky_first):
            return self._distinct(column)
        return Column(TEXT, np.arange(len(column)), text=text, ends=ends, quote=self.quote)

    def _listed(self, texts: list[str | None]) -> Column:
        return _verbatim([self.null if text is None else self.escape(text) for text in texts])


class _Csv(_Printer):
    plain = _PRINTABLE.translate(None, b'",') + bytes(range(0x80, 0x100))
    risky_first = spreadsheet.RISKY_FIRST.encode()

    def start(self, first: pa.RecordBatch) -> str:
        self.before = ["", *[","] * (first.num_columns - 1)]
        return ",".join(map(self.escape, first.schema.names)) + self.end

    def escape(self, text: str) -> str:
        return text if _NO_FORMULA.fullmatch(text) else spreadsheet.cell(text)


class _JsonLines(_Printer):
    null = "null"
    quote = '"'
    end = "}\n"
    plain = _PRINTABLE.translate(None, b'"\\') + bytes(range(0x80, 0x100))

    def start(self, first: pa.RecordBatch) -> str:
        names = enumerate(first.schema.names)
        self.before = [f"{',' if number else '{'}{self.escape(name)}:" for number, name in names]
        return ""

    def escape(self, text: str) -> str:
        return json.dumps(text, ensure_ascii=False)


class _Table(_Printer):
    """Column widths come from the first batch, so that the rest can stream."""

    null = "-"

    def start(self, first: pa.RecordBatch) -> str:
        names = [self.escape(name) for name in first.schema.names]
        self.before = ["", *["  "] * (len(names) - 1)]
        for name, column in zip(names[:-1], first.slice(0, _ROWS_AT_ONCE).columns, strict=False):
            lines = render([self.cells(column)], [""], "\n", []) if len(column) else b""
            cells = bytes(lines).decode().split("\n")
            self.widths.append(max(map(len, [name, *cells])))
        return "  ".join([*map(str.ljust, names, self.widths, strict=False), names[-1]]) + self.end

    def escape(self, text: str) -> str:
        return "".join(character if character.isprintable() else "?" for character in text)


def _values(column: pa.Array) -> NDArray[Any]:
    """Read from the buffer, because `to_numpy` imports pandas."""
    kind = column.type
    letter = "f" if pa.types.is_floating(kind) else "u" if pa.types.is_unsigned_integer(kind) else "i"
    size = kind.bit_width // 8
    return np.frombuffer(column.buffers()[1] or b"", f"{letter}{size}", len(column), size * column.offset)


def _numbers(column: pa.Array) -> Column | None:
    """None for what whole numbers and a decimal point cannot give exactly."""
    if pa.types.is_boolean(column.type) and len(column):
        bits = np.unpackbits(np.frombuffer(column.buffers()[1], np.uint8), bitorder="little")
        return _verbatim(["false", "true"])._replace(values=bits[column.offset :][: len(column)])
    if pa.types.is_integer(column.type) and column.type != pa.uint64():
        return Column(NUMBER, _values(column))
    if column.type in (pa.float32(), pa.float64()):
        values = _values(column)
        largest = float(np.abs(values).max(initial=0))
        if largest < 1e15 and (np.rint(values) == values).all():
            return Column(NUMBER, values)
        for decimals in _DECIMALS:
            if largest * 10**decimals <= 10 ** np.finfo(values.dtype).precision:
                scaled = np.rint(values * 10**decimals)
                if (scaled / 10**decimals == values).all():
                    return Column(NUMBER, scaled, decimals)
    return None


def _verbatim(words: list[str]) -> Column:
    encoded = [word.encode() for word in words]
    return Column(
        TEXT, np.arange(len(words)), text=b"".join(encoded), ends=np.cumsum([0, *map(len, encoded)])
    )
