"""Sets a file's own columns beside the verdicts, for `classify --keep`."""

from contextlib import suppress

import pyarrow as pa

from greywatch.cli.options import RowFormat
from greywatch.errors import GreywatchError
from greywatch.records.arrays import decoded, value_of
from greywatch.records.columns import is_text, text_to_numbers
from greywatch.records.frames import as_text
from greywatch.records.rules import Rules, column_key, fold
from greywatch.schema import Field

ANY_NUMBER = Field("", "boolean")  # which also reads true and false


class Keeper:
    def __init__(self, row_format: RowFormat) -> None:
        self._is_json = row_format is RowFormat.jsonl
        self._header: list[str] | None = None

    def columns(self, batch: pa.RecordBatch, rules: Rules, verdicts: list[str]) -> dict[str, pa.Array]:
        """Ready to print, under names that differ from each other and from those of the `verdicts`."""
        columns = {}
        for name, column in zip(_distinct(batch.schema.names, verdicts), batch.columns, strict=True):
            is_number = self._is_json and rules.kinds.get(column_key(name)) in ("number", "numeral")
            columns[name] = _as_numbers(column) if is_number and is_text(column.type) else _flat(column)
        if self._is_json:
            return columns
        # The keys of JSON records can change along a file, and a header cannot.
        self._header = self._header or list(columns)
        if late := next((name for name in columns if name not in self._header), None):
            raise GreywatchError(
                f"key {late[:40]!r} first comes after the header is printed; use --format jsonl"
            )
        return {name: columns.get(name, pa.nulls(len(batch))) for name in self._header}


def _distinct(names: list[str], verdicts: list[str]) -> list[str]:
    """Letter case makes no difference, as in a spreadsheet or a database."""
    reserved, own = set(map(fold, verdicts)), set(map(fold, names))
    taken, distinct = set(reserved), []
    for place, name in enumerate(names, start=1):
        name = name or f"column_{place}"
        if fold(name) in taken:
            name = f"input_{name}" if fold(name) in reserved else f"{name}_{place}"
            while fold(name) in taken or fold(name) in own:
                name = f"{name}_{place}"
        taken.add(fold(name))
        distinct.append(name)
    return distinct


def _as_numbers(text: pa.Array) -> pa.Array:
    with suppress(ValueError):
        text[:1].cast(pa.int64())  # first, because a cast that fails is slow
        return text.cast(pa.int64())
    with suppress(ValueError):
        return text_to_numbers(ANY_NUMBER, text)
    return text


def _flat(column: pa.Array) -> pa.Array:
    """Lists, objects and bytes as text."""
    kind = column.type
    if pa.types.is_dictionary(kind):
        return _flat(decoded(column))
    if is_text(kind) or pa.types.is_null(kind) or pa.types.is_primitive(kind) or pa.types.is_decimal(kind):
        return column
    return pa.array([as_text(value_of(cell)) for cell in column], pa.string())
