"""Writes a workbook's sheet of records as CSV, a line for each row. It runs under `conversion`'s limits."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    CellError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from greywatch.errors import FormatError

SAMPLE_ROWS = 40
NAMES_SHOWN = 5
LIKE_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}\.\d{3}")


def as_csv(content: bytes, name: str | None) -> Iterator[bytes]:
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        sheet = _sheet_of_records(book) if name is None else _sheet_named(book, name)
    except CalamineError as error:
        raise FormatError(f"not a readable workbook: {error}") from None
    if not sheet.height:
        return
    line = io.StringIO()
    writer = csv.writer(line, lineterminator="\n")
    for row in sheet.iter_rows(preserve_errors=True):
        if sheet.width == 1:  # a CSV file that a spreadsheet opened with another separator
            line.write(f"{_text(row[-1])}\n")
        else:
            writer.writerow(map(_text, row))
        yield line.getvalue().encode()
        line.seek(0)
        line.truncate()


def _sheet_named(book: CalamineWorkbook, name: str) -> CalamineSheet:
    for actual in book.sheet_names:
        if actual.casefold() == name.casefold():
            return book.get_sheet_by_name(actual)
    raise FormatError(f"there is no sheet {name!r}, only {_listed(book.sheet_names)}")


def _sheet_of_records(book: CalamineWorkbook) -> CalamineSheet:
    """The one visible table that is over half as wide as the widest. Notes and legends are narrow."""
    sheets = [
        book.get_sheet_by_name(about.name)
        for about in book.sheets_metadata
        if about.typ == SheetTypeEnum.WorkSheet and about.visible == SheetVisibleEnum.Visible
    ]
    widths = list(map(_width, sheets))
    if not any(widths):
        raise FormatError("there are no records: its visible sheets are empty")
    tables = [sheet for sheet, width in zip(sheets, widths, strict=True) if width > max(widths) / 2]
    if len(tables) > 1:
        raise FormatError(
            f"sheets {_listed([sheet.name for sheet in tables])} could each hold the records; "
            "save one as a file of its own, or give `classify` its name with --sheet"
        )
    return tables[0]


def _width(sheet: CalamineSheet) -> int:
    rows = islice(sheet.iter_rows(), SAMPLE_ROWS) if sheet.height else ()
    return max((len(row) - row.count("") for row in rows), default=0)


def _listed(names: list[str]) -> str:
    return ", ".join(repr(name[:40]) for name in names[:NAMES_SHOWN]) + ", ..." * (len(names) > NAMES_SHOWN)


def _text(cell: Any) -> str:
    if isinstance(cell, float):
        text = repr(cell).removesuffix(".0")
        # With a fourth decimal, no decimal comma in a cell of text can make it pass for thousands.
        return f"{text}0" if text[-4:-3] == "." and LIKE_THOUSANDS.fullmatch(text) else text
    return " ".join(str(cell.value if isinstance(cell, CellError) else cell).splitlines())
