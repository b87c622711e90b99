"""Checks an Arrow batch against the rules. CSV, Parquet, Arrow streams and data frames all end here."""

from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from greywatch.encoding import Values
from greywatch.errors import FormatError, RecordError
from greywatch.records.arrays import decoded, finite, from_numpy, to_numpy, value_of
from greywatch.records.context import checked_context
from greywatch.records.notes import ADDRESSES, NOTES
from greywatch.records.rules import (
    INVALID,
    NO_VALUE_WORDS,
    Records,
    Rules,
    Vocabulary,
    broken,
    column_key,
    fold,
    shown,
    takes_infinity,
)
from greywatch.schema import Field

if TYPE_CHECKING:
    from greywatch.records.names import Automaton

BLANK = f"^({NO_VALUE_WORDS})$"
PLAIN_TYPES = {pa.from_numpy_dtype(np.dtype(code)) for code in "bhiqBHIQfd"}
LARGEST = float(np.finfo(np.float64).max)


def match_columns(names: list[str], wanted: Iterable[str | Field]) -> dict[str, int]:
    """By wanted name, the position of each column that is there. A field also goes by its aliases.

    The closest spelling wins, and two as close as each other are an error.
    """
    spellings = [(want,) if isinstance(want, str) else (want.name, *want.aliases) for want in wanted]
    owned = {spelling[0] for spelling in spellings}
    places: dict[str, list[int]] = {}
    for place, name in enumerate(names):
        places.setdefault(column_key(name), []).append(place)
    found = {}
    for name, *aliases in spellings:
        for spelling in (name, *aliases):
            alike = [
                p for p in places.get(column_key(spelling), ()) if names[p] == name or names[p] not in owned
            ]
            if len(alike) > 1:
                exact = [place for place in alike if names[place] == spelling]
                alike = exact or [place for place in alike if fold(names[place]) == fold(spelling)] or alike
            if len(alike) > 1:
                raise FormatError(f'{len(alike)} columns are named "{name}"; keep one')
            if alike:
                found[name] = alike[0]
                break
    return found


def without_twins(batch: pa.RecordBatch, names: Collection[str]) -> pa.RecordBatch:
    """Each of `names` once. Columns that share one of them must hold the same values."""
    if len(set(names)) == len(names):
        return batch
    compared = set(map(str.strip, names)) - {""}
    firsts: dict[str, int] = {}
    kept = []
    for place, name in enumerate(map(str.strip, batch.schema.names)):
        if name not in compared or firsts.setdefault(name, place) == place:
            kept.append(place)
        else:
            _require_same(name, batch.column(firsts[name]), batch.column(place))
    return batch.select(kept)


def _require_same(name: str, first: pa.Array, second: pa.Array) -> None:
    if first.equals(second):
        return
    try:
        left, right = (_numbers(Field(name, "number"), column) for column in (first, second))
        differ = (left != right) & ~(np.isnan(left) & np.isnan(right))
    except RecordError:
        differ = np.array([value_of(a) != value_of(b) for a, b in zip(first, second, strict=True)])
    if differ.any():
        index = int(differ.argmax())
        values = " and ".join(shown(value_of(column[index])) for column in (first, second))
        raise RecordError(index, name, f"names two columns, which hold {values}; rename or remove one")


def limits(field: Field) -> tuple[float, float]:
    if field.kind == "boolean":
        return 0, 1
    if field.kind == "category":
        return INVALID + 1, LARGEST
    return -LARGEST if field.low is None else field.low, LARGEST if field.high is None else field.high


class ContextReader:
    """Checks the context columns of batches that have one Arrow schema, and adds their notes."""

    def __init__(self, fields: tuple[Field, ...], schema: pa.Schema) -> None:
        self.schema = schema
        names = schema.names
        found = match_columns(names, fields)
        self._fields = [field for field in fields if field.name in found]
        self._notes: list[tuple[Field, Vocabulary | None]] = []
        if not found.keys().isdisjoint(ADDRESSES):
            folded = {column_key(name): place for place, name in enumerate(names)}
            for note in NOTES:
                if (key := column_key(note.name)) in folded and note.name not in found:
                    found[note.name] = folded[key]
                    self._notes.append((note, Vocabulary(note, note.values) if note.values else None))
        self.columns = list(found.values())  # those that it reads

    def read(self, batch: pa.RecordBatch, rows: pa.Array | None = None) -> pa.RecordBatch | None:
        if not self._fields:
            return None
        batch = batch.select(self.columns)
        columns = iter((batch if rows is None else batch.take(rows)).columns)
        context = {field.name: checked_context(field, next(columns)) for field in self._fields}
        for (note, vocabulary), column in zip(self._notes, columns, strict=True):
            try:
                values = _numbers(note, column) if vocabulary is None else _codes(note, column, vocabulary)
            except RecordError:
                values = np.full(len(column), np.nan)
            context[note.name] = from_numpy(finite(values))
        return pa.record_batch(context)


class ColumnChecker:
    """Checks batches that have one Arrow schema."""

    def __init__(self, rules: Rules, schema: pa.Schema, names: Automaton | None = None) -> None:
        self.schema = schema
        self._rules, self._names = rules, names
        found = match_columns(schema.names, rules.schema.fields)
        if absent := [field.name for field in rules.needed if field.name not in found]:
            others = f", and {len(absent) - 1} more that this model needs" if absent[1:] else ""
            if len(absent) > len(rules.needed) / 2:
                others += f"; it is for {rules.schema.name} records, so name another model"
            raise RecordError(0, absent[0], f"is missing: the columns lack it{others}")
        self._fields = rules.needed + tuple(field for field in rules.spare if field.name in found)
        self._columns = [found[field.name] for field in self._fields]
        self._context = ContextReader(rules.context, schema)
        self._low, self._high = np.array([limits(field) for field in self._fields], np.float64).T
        kinds = [(field.kind, schema.field(found[field.name]).type) for field in self._fields]
        plain = [kind != "category" and stored in PLAIN_TYPES for kind, stored in kinds]
        self._plain = [place for place, is_plain in enumerate(plain) if is_plain]
        self._others = [place for place, is_plain in enumerate(plain) if not is_plain]
        whole = [kind in ("integer", "boolean") and not pa.types.is_integer(stored) for kind, stored in kinds]
        self._must_be_whole = np.flatnonzero(whole)

    def check(self, batch: pa.RecordBatch) -> Records:
        values = np.empty((len(self._fields), batch.num_rows))
        if batch.num_rows:
            self._fill(values, batch)
            self._check_values(values, batch)
        return Records(values[: len(self._rules.needed)].T, self._context.read(batch))

    def _fill(self, values: Values, batch: pa.RecordBatch) -> None:
        if self._plain:  # in one call, since one for each column would cost more than a thousand rows do
            plain = batch.select([self._columns[place] for place in self._plain])
            values[self._plain] = plain.to_tensor(null_to_nan=True, row_major=False).to_numpy().T
        for place in self._others:
            field, column = self._fields[place], batch.column(self._columns[place])
            vocabulary = self._rules.vocabularies.get(field.name)
            if vocabulary is None:
                values[place] = _numbers(field, column)
            elif not (self._names and self._names.fill(values[place], field.name, column)):
                values[place] = _codes(field, column, vocabulary)

    def _check_values(self, values: Values, batch: pa.RecordBatch) -> None:
        sound = (values.min(axis=1) >= self._low) & (values.max(axis=1) <= self._high)  # NaN fails both
        counts = values[self._must_be_whole]
        sound[self._must_be_whole] &= (np.floor(counts) == counts).all(axis=1)
        faults = []
        for place in np.flatnonzero(~sound).tolist():
            if takes_infinity(self._fields[place]):
                values[place] = finite(values[place])
                continue
            wrong = self._wrong(place, values[place], batch.column(self._columns[place]))
            if wrong.any():
                faults.append((int(wrong.argmax()), place))
        if faults:
            index, place = min(faults)
            raise broken(index, self._fields[place], value_of(batch.column(self._columns[place])[index]))

    def _wrong(self, place: int, row: Values, column: pa.Array) -> NDArray[np.bool_]:
        field = self._fields[place]
        wrong = ~((row >= self._low[place]) & (row <= self._high[place]))
        if place in self._must_be_whole:
            wrong |= np.floor(row) < row
        spare = place >= len(self._rules.needed)
        if field.nullable or (spare and field.kind == "category"):
            wrong &= ~np.isnan(row)
        elif spare:  # it may be left empty, but a NaN in it is still wrong
            wrong &= to_numpy(column.is_valid(), np.uint8).view(bool)
        return np.asarray(wrong)


def is_text(kind: pa.DataType) -> bool:
    return bool(pa.types.is_string(kind) or pa.types.is_large_string(kind) or pa.types.is_string_view(kind))


def _numbers(field: Field, column: pa.Array) -> Values:
    kind = column.type
    if pa.types.is_dictionary(kind):
        return _numbers(field, decoded(column))
    if is_text(kind):
        column = _converted(field, column, lambda text: text_to_numbers(field, text))
    elif not (
        pa.types.is_integer(kind)
        or pa.types.is_floating(kind)
        or pa.types.is_decimal(kind)
        or pa.types.is_null(kind)
        or (pa.types.is_boolean(kind) and field.kind == "boolean")
    ):
        column = _converted(field, column, _refuse)
    return to_numpy(column, np.float64, null=np.nan)


def text_to_numbers(field: Field, text: pa.Array) -> pa.Array:
    """Raises ValueError unless every cell is a number or blank."""
    with suppress(ValueError):
        return text.cast(pa.float64())
    text = pc.utf8_trim_whitespace(text.cast(pa.string()))
    if field.kind == "boolean":
        text = pc.replace_substring_regex(text, "(?i)^true$", "1")
        text = pc.replace_substring_regex(text, "(?i)^false$", "0")
    return pc.if_else(pc.match_substring_regex(text, BLANK), None, text).cast(pa.float64())


def _codes(field: Field, column: pa.Array, vocabulary: Vocabulary) -> Values:
    if not pa.types.is_dictionary(column.type):
        text = column if is_text(column.type) else _converted(field, column, _refuse)
        column = text.dictionary_encode()
    elif not is_text(column.type.value_type) or len(column.dictionary) > len(column):
        return _codes(field, decoded(column), vocabulary)
    codes = np.array([*map(vocabulary.__getitem__, column.dictionary.to_pylist()), np.nan])
    return codes.take(to_numpy(column.indices, np.int32, null=-1))


def _refuse(column: pa.Array) -> pa.Array:
    """A column of the wrong type passes only when it holds nothing."""
    if column.null_count < len(column):
        raise ValueError
    return pa.nulls(len(column), pa.string())


def _converted(field: Field, column: pa.Array, convert: Callable[[pa.Array], pa.Array]) -> pa.Array:
    """Convert a column; if that fails, halve it down to the first value at fault and name its record."""
    try:
        return convert(column)
    except ValueError:
        start, end = 0, len(column)
    while end - start > 1:
        middle = (start + end) // 2
        try:
            convert(column[start:middle])
            start = middle
        except ValueError:
            end = middle
    raise broken(start, field, value_of(column[start]))
