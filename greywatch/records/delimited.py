"""Reads CSV and its relatives into Arrow batches, a block at a time."""

import re
from collections.abc import Iterator
from functools import cached_property, partial
from typing import TYPE_CHECKING, BinaryIO

import pyarrow as pa
import pyarrow.csv

from greywatch.errors import FormatError, RecordError
from greywatch.records.columns import without_twins
from greywatch.records.layout import find_layout
from greywatch.records.notation import Notation
from greywatch.records.parts import Part
from greywatch.records.rules import Rules, column_key
from greywatch.records.streams import row_blocks
from greywatch.schema import LABEL_NAMES

if TYPE_CHECKING:
    from greywatch.records.patterns import Scanned, Scanner

HEAD_BYTES = 1 << 17  # the header must end within these; it is also the csv module's longest cell
# Where this is absent, a file that commas do not separate may well have points between thousands.
DECIMAL_POINT = re.compile(rb"[;\t|\n][ \"]*-?(0\.\d+|\d+\.(\d{1,2}|\d{4,}))[ \"]*[;\t|\n]")
RAGGED = re.compile(r"Row #(\d+): Expected (\d+) columns, got (\d+)")


def read_delimited(
    stream: BinaryIO,
    rules: Rules | None,
    every_column: bool,
    unit: str = "line",
    scanner: Scanner | None = None,
) -> Iterator[Part]:
    """The columns that the rules know, or `every_column` as text. Errors call a line a `unit`."""
    parser = None
    for line, block in row_blocks(stream):
        if parser is None:
            parser = _Parser(block[:HEAD_BYTES], rules, every_column, scanner)
            line += block.count(b"\n", 0, parser.layout.start)
            block = block[parser.layout.start :]
        yield Part(partial(parser.parse, block), partial(parser.place, block, unit, line))


class _Parser:
    def __init__(self, head: bytes, rules: Rules | None, every_column: bool, scanner: Scanner | None) -> None:
        self._scanner = scanner
        self.layout = find_layout(head, rules.kinds if rules else set(map(column_key, LABEL_NAMES)))
        kinds = [rules.kinds.get(column_key(name)) if rules else None for name in self.layout.names]
        places = [place for place, kind in enumerate(kinds) if kind or every_column] or [0]
        self._names = [self.layout.names[place] for place in places]
        self._compared = [self.layout.names[place] for place in places if kinds[place] or not rules]
        self._text = {str(place): pa.string() for place in places}
        numbers = {str(place): pa.float64() for place in places if kinds[place] == "number"}
        self._typed = self._text | numbers if numbers and not every_column else None
        numeric = [number for number, place in enumerate(places) if kinds[place] in ("number", "numeral")]
        self._notation = Notation(
            numeric if rules else None, self.layout.delimiter != "," and not DECIMAL_POINT.search(head)
        )

    def parse(self, block: bytes) -> pa.RecordBatch | Scanned:
        if self._scanner and self._notation.trusts_points:
            scanned = self._scanner.rows(block, self.layout.names, self.layout.delimiter)
            if scanned is not None:
                return scanned
        batch = self._parse_clean(block)
        if batch is None:
            batch = self._parse_as_text(block)
        return without_twins(batch, self._compared)

    def place(self, block: bytes, unit: str, line: int, index: int) -> str:
        """The line on which a block's record begins, given the one on which the block does."""
        for row in re.finditer(rb"\n(?:%b|[^\n])*" % self._quoted, b"\n" + block):
            if not self._filler.fullmatch(row[0]) and (index := index - 1) < 0:
                return f"{unit} {line}"
            line += row[0].count(b"\n")
        return ""

    @cached_property
    def _quoted(self) -> bytes:
        """A cell in quotes. A quote anywhere but at a cell's start is only text."""
        return rb'(?<![^\n%b])(?:"[^"]*")+' % re.escape(self.layout.delimiter.encode())

    @cached_property
    def _filler(self) -> re.Pattern[bytes]:
        """A line with no record: blank, bare separators, a comment, or the header of a file joined on."""
        kinds = [rb'(?:[,;\t| \x1a]|"")*', re.escape(self.layout.header)]
        if self.layout.comment:
            kinds.append(re.escape(self.layout.comment) + b".*")
        return re.compile(rb"\n(?:%b)(?![^\n])" % b"|".join(kinds))

    def _parse_clean(self, block: bytes) -> pa.RecordBatch | None:
        """Gives up on anything but plain numbers in full rows."""
        if self._typed is None or not self._notation.trusts_points:
            return None
        try:
            batch = self._read(block, self._typed)
        except pa.ArrowInvalid:
            return None
        return None if all(batch.column(c).null_count for c in range(batch.num_columns)) else batch

    def _parse_as_text(self, block: bytes) -> pa.RecordBatch:
        block = b"\n" + block.rstrip(b"\n")
        if b'"' in block and self._filler.search(block):
            block = b"".join(filter(None, re.split(b"%b|(%b)" % (self._filler.pattern, self._quoted), block)))
        else:
            block = self._filler.sub(b"", block)
        if not block:
            return self._empty()
        try:
            batch = self._read(block, self._text)
        except pa.ArrowInvalid as error:
            if ragged := RAGGED.search(str(error)):
                problem = f"has {ragged[3]} column{'s' * (ragged[3] != '1')} where the file has {ragged[2]}"
                raise RecordError(int(ragged[1]) - 1, None, problem) from None
            raise FormatError(f"not valid CSV: {str(error).splitlines()[0]}") from None
        return self._notation.plain(batch)

    def _read(self, block: bytes, types: dict[str, pa.DataType]) -> pa.RecordBatch:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(block),
            pyarrow.csv.ReadOptions(
                column_names=[str(place) for place in range(len(self.layout.names))],
                block_size=len(block) + 1,
                use_threads=False,  # errors carry a row number only this way
            ),
            pyarrow.csv.ParseOptions(delimiter=self.layout.delimiter, newlines_in_values=True),
            pyarrow.csv.ConvertOptions(
                column_types=types,
                include_columns=list(types),
                null_values=["", " "],
                strings_can_be_null=True,
                check_utf8=False,  # `row_blocks` has decoded it
            ),
        )
        return (
            table.combine_chunks().to_batches()[0].rename_columns(self._names)
            if len(table)
            else self._empty()
        )

    def _empty(self) -> pa.RecordBatch:
        return pa.record_batch([pa.nulls(0, pa.string())] * len(self._names), names=self._names)
