"""Reads a log's columns as numbers, times and addresses, and notes the lines where that fails."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from greywatch.jit import Array
from greywatch.records.arrays import from_numpy, from_strings, to_numpy
from greywatch_sensor.addresses import parse_addresses
from greywatch_sensor.flowlogs.flow import MAX_AMOUNT
from greywatch_sensor.packets import SECOND
from greywatch_sensor.timeline import LATEST

ABSENT = -1

_NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"
_DATE = r"^\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(\.\d{1,9})?"
_FORMS_OF_TIME = (
    (_DATE + r"(Z|[-+]\d\d(:?\d\d)?)$", pa.timestamp("ns", "UTC")),
    (_DATE + "$", pa.timestamp("ns")),
)
_MILLISECONDS = 1e11  # as seconds this would be the year 5138
_LONGEST = 366 * 86400  # seconds
_UNREAD = (pa.ArrowInvalid, UnicodeDecodeError)  # Arrow quotes the cell in its message


class Cells:
    """Columns by name, as text or already typed. A column that is not there has only unset cells."""

    def __init__(self, numbers: Array, columns: Mapping[str, pa.Array]) -> None:
        self.numbers = numbers  # of the lines
        self.bad = np.zeros(len(numbers), bool)
        self.problems: list[tuple[int, str]] = []  # the first line with each
        self.unset = ["", "-", "(empty)"]
        self._columns = columns

    def __len__(self) -> int:
        return len(self.numbers)

    def refuse(self, rows: Array, problem: str) -> None:
        if (rows := rows & ~self.bad).any():
            self.problems.append((int(self.numbers[rows.argmax()]), problem))
            self.bad |= rows

    def text(self, name: str) -> pa.Array:
        """Null where it is unset."""
        column = self._columns.get(name, pa.nulls(len(self), pa.string()))
        if column.type != pa.string():
            return column
        return _only(column, to_numpy(pc.is_in(column, from_strings(self.unset)), np.uint8) == 0)

    def is_unset(self, name: str) -> Array:
        return to_numpy(self.text(name).is_null(), np.uint8).view(bool)

    def choice(self, name: str, values: Mapping[str, int]) -> Array:
        """In any letter case; ABSENT for any other text."""
        places = pc.index_in(
            pc.ascii_lower(pc.ascii_trim_whitespace(self.text(name))),
            from_strings([key.lower() for key in values]),
        )
        return np.array([*values.values(), ABSENT]).take(to_numpy(places, np.int32, null=-1))

    def count(self, name: str, most: int = MAX_AMOUNT) -> Array:
        """ABSENT where it is unset."""
        values, is_set = self._numbers(name)
        is_good = (values >= 0) & (values <= most) & (values == np.floor(values))
        self._refuse_cells(name, is_set & ~is_good, f"a whole number from 0 to {most:,}")
        return np.where(is_good, values, ABSENT).astype(np.int64)

    def duration(self, name: str) -> Array:
        """In nanoseconds; 0 where it is unset."""
        values, is_set = self._numbers(name)
        is_good = abs(values) <= _LONGEST  # packets out of order make it a little negative
        self._refuse_cells(name, is_set & ~is_good, "a number of seconds")
        return _nanoseconds(np.where(is_good, values, 0).clip(0))

    def time(self, name: str) -> Array:
        """Nanoseconds since the epoch, from seconds, milliseconds or ISO 8601. With no zone it is UTC."""
        values, is_set = self._numbers(name)
        values = np.where(values >= _MILLISECONDS, values / 1000, values)
        is_number = (values >= 0) & (values < LATEST / SECOND)
        times = np.where(is_number, _nanoseconds(np.where(is_number, values, 0)), ABSENT)
        for pattern, kind in _FORMS_OF_TIME:
            if (is_set & (times == ABSENT)).any() and (column := self.text(name)).type == pa.string():
                dates = _cast(_matching(column, pattern), kind).view(pa.int64())
                times = np.maximum(times, to_numpy(dates, np.int64, ABSENT))
        self._refuse_cells(name, (times < 0) | (times > LATEST - _LONGEST * SECOND), "a time")
        return times

    def address(self, name: str) -> tuple[Array, Array]:
        high, low, valid = parse_addresses(self._columns.get(name, pa.nulls(len(self), pa.string())))
        self._refuse_cells(name, ~valid, "an IP address")
        return high, low

    def require(self, name: str, values: Array, rows: Array | bool = True, expected: str = "") -> Array:
        self._refuse_cells(name, (values == ABSENT) & rows, expected)
        return values.clip(0)

    def _numbers(self, name: str) -> tuple[Array, Array]:
        """NaN where a cell is none, and which are set."""
        column = self.text(name)
        try:
            column[:1].cast(pa.float64())  # Arrow would word an error for every cell
            numbers = column.cast(pa.float64())
        except _UNREAD:
            numbers = _cast(_matching(column, _NUMBER), pa.float64())
        return to_numpy(numbers, np.float64, np.nan), to_numpy(column.is_valid(), np.uint8) > 0

    def _refuse_cells(self, name: str, rows: Array, expected: str) -> None:
        if (rows := rows & ~self.bad).any():
            column = self.text(name)[rows.argmax() :][:1]
            (value,) = (column.view(pa.binary()) if column.type == pa.string() else column).to_pylist()
            shown = repr(value[:60].decode(errors="replace") if isinstance(value, bytes) else value)
            self.refuse(
                rows, f'it has no "{name}"' if value is None else f'"{name}" is {shown}, not {expected}'
            )


def _nanoseconds(seconds: Array) -> Array:
    """To the microsecond, which is as much as a float holds of today's time."""
    return np.asarray(np.rint(seconds * 1e6).astype(np.int64) * 1000)


def _only(column: pa.Array, rows: Array) -> pa.Array:
    """With null in the other rows."""
    return (
        column
        if rows.all()
        else pc.if_else(
            from_numpy(rows.view(np.uint8)).cast(pa.bool_()), column, pa.nulls(len(column), column.type)
        )
    )


def _matching(column: pa.Array, pattern: str) -> pa.Array:
    return _only(column, to_numpy(pc.match_substring_regex(column.view(pa.binary()), pattern), np.uint8) > 0)


def _cast(column: pa.Array, kind: pa.DataType) -> pa.Array:
    """Null where the form is right and the value is not, as in a 13th month."""
    try:
        return column.cast(kind)
    except _UNREAD:
        half = len(column) // 2
        return (
            pa.concat_arrays([_cast(column[:half], kind), _cast(column[half:], kind)])
            if half
            else pa.nulls(1, kind)
        )
