"""Finds how a delimited text file is laid out: its delimiter, header and first record."""

import csv
import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from itertools import islice, takewhile

from greywatch import kdd99, unsw
from greywatch.errors import FormatError
from greywatch.records.rules import column_key

DELIMITERS = ",;\t|"
SAMPLE_LINES = 40  # the header must be among the first of these

# KDD99 files have no header. A label may follow the fields, and in NSL-KDD a difficulty score follows that.
KDD_COLUMNS = (*kdd99.SCHEMA.names, "label", "difficulty")

# A cell in quotes may hold line breaks.
LINE = re.compile(rb'((?:[^"\n]+|(?<![^\n,;\t|])(?:"[^"]*")+|")*)\n?')
NUMBER = re.compile(r"\s*[-+]?[\d.,]+(e[-+]?\d+)?\s*", re.I)
ADDRESS = re.compile(r"\s*(\d+(\.\d+){3}|[\da-f]*:[\da-f:.]+)\s*", re.I)
ARFF_ATTRIBUTE = re.compile(r"""^[ \t]*@attribute[ \t]+(?:'([^']*)'|"([^"]*)"|(\S+))""", re.I | re.M)
ARFF_DATA = re.compile(rb"^[ \t]*@data[ \t\r]*\n", re.I | re.M)


@dataclass(frozen=True)
class Layout:
    names: list[str]
    delimiter: str = ","
    start: int = 0  # bytes before the first record
    header: bytes = b""
    comment: bytes = b""  # what starts a line that is no record


def find_layout(head: bytes, known: Collection[str]) -> Layout:
    """`head` is the start of the file; `known` holds the `column_key`s that mark a line as the header."""
    sample = (line[1] for line in LINE.finditer(head))
    lines = [next(sample)]
    if b"\0" in head[:8] or b"\0\0" in head[:16] or lines[0].count(0) > 1:
        raise FormatError("not UTF-8 text, nor a workbook, Parquet or Arrow; save it as UTF-8 CSV or JSON")
    data = ARFF_DATA.search(head) if b"@" in head else None
    if data and (attributes := ARFF_ATTRIBUTE.findall(head[: data.start()].decode())):
        return Layout(["".join(groups) for groups in attributes], start=data.end(), comment=b"%")
    plain = _cells(lines[0], ",")
    if len(plain) > 1 and _count_known(plain, known) > len(plain) / 2:
        return Layout([cell.strip() for cell in plain], start=len(lines[0]) + 1, header=lines[0])

    lines += islice(sample, SAMPLE_LINES - 1)
    tables = {delimiter: [_cells(line, delimiter) for line in lines] for delimiter in DELIMITERS}
    delimiter = max(tables, key=lambda candidate: _regularity(tables[candidate]))
    rows = tables[delimiter]
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    if not any(filled):
        raise FormatError("there are no records: it is empty")
    wide = [number for number, count in enumerate(filled) if count > max(filled) / 2]
    if names := _published_names(rows[wide[0]]):
        return Layout(names, delimiter, sum(len(line) + 1 for line in lines[: wide[0]]))
    header = _header_among(rows, wide, known)
    start = sum(len(line) + 1 for line in lines[: header + 1])
    return Layout([cell.strip() for cell in rows[header]], delimiter, start, lines[header])


def _header_among(rows: list[list[str]], wide: list[int], known: Collection[str]) -> int:
    """The row with the most known names. Failing that, the most varied one above the first numbers."""
    numbers = [sum(bool(NUMBER.fullmatch(cell)) for cell in row) for row in rows]
    scores = [_count_known(row, known) - count for row, count in zip(rows, numbers, strict=True)]
    if max(scores) > 0:
        return scores.index(max(scores))
    above = list(takewhile(lambda number: not numbers[number], wide)) or wide[:1]
    header = max(above, key=lambda number: len({cell.strip() for cell in rows[number]} - {""}))
    if numbers[header] > len(rows[header]) / 2 and _count_known(rows[header], known) < 2:
        raise FormatError(
            f"line {header + 1} is not a header, and its {len(rows[header])} columns are neither KDD99's "
            "41 fields nor UNSW-NB15's 49; add a line of column names"
        )
    return header


def _count_known(row: list[str], known: Collection[str]) -> int:
    return sum(column_key(cell) in known for cell in row)


def _cells(line: bytes, delimiter: str) -> list[str]:
    try:
        return next(csv.reader([line.decode(errors="replace")], delimiter=delimiter), [])
    except csv.Error:  # a line break in quotes, which only another delimiter puts at a cell's start
        return []


def _regularity(rows: list[list[str]]) -> tuple[int, int]:
    """How many lines this delimiter cuts into one same number of cells, then that number."""
    widths = Counter(len(row) for row in rows if len(row) > 1)
    return max(((lines, width) for width, lines in widths.items()), default=(0, 0))


def _published_names(row: list[str]) -> list[str] | None:
    """The columns of the data set, published with no header, that this row is a record of."""
    numeric = [bool(NUMBER.fullmatch(cell)) for cell in row]
    width = len(kdd99.SCHEMA.fields)
    if len(row) < width or sum(numeric[:width]) <= width / 2:
        return None
    names: tuple[str, ...]
    if not any(numeric[1:4]):  # three names follow the duration
        names = KDD_COLUMNS
    elif ADDRESS.fullmatch(row[0]) and ADDRESS.fullmatch(row[2]) and not any(numeric[4:6]):
        names = unsw.RAW_COLUMNS
        if len(row) < len(names) - 2 or any(row[len(names) :]):  # only the two labels may be left off
            return None
    else:
        return None
    return [*names, *(f"column {place + 1}" for place in range(len(names), len(row)))][: len(row)]
