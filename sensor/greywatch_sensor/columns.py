"""Rows of a structured array as Arrow columns."""

from functools import cache
from typing import Any, cast

import numpy as np
import pyarrow as pa

from greywatch.jit import Array, jit
from greywatch.machine import le64, put64
from greywatch.records.arrays import from_strings

_WORD = 8
_CACHED_ROWS = 64


def split(table: Array, rows: Array, names: tuple[str, ...] | None = None) -> dict[str, Array]:
    """A copy of each field of these rows. "src.packets" names a field within a field.

    NumPy would read the whole table again for each field, and take the GIL back after each.
    """
    names = names or table.dtype.names or ()
    kinds, places = _layout(table.dtype, names)
    room = len(rows) // _WORD * _WORD + 2 * _WORD  # in values: whole words, and one to spare
    starts = room * (places[:, 1].cumsum() - places[:, 1])
    out = np.empty(room * places[:, 1].sum(), np.uint8)
    _gather(table.view(np.uint8), table.itemsize, rows, places, starts, out)
    fields = zip(names, kinds, starts.tolist(), strict=True)
    return {name: np.frombuffer(out.data, kind, len(rows), start) for name, kind, start in fields}


@cache
def _layout(row: np.dtype, names: tuple[str, ...]) -> tuple[list[np.dtype], Array]:
    """Each field's type, and its offset and size."""
    kinds, places = [], []
    for name in names:
        kind, offset = row, 0
        for part in name.split("."):
            kind, start = cast(Any, kind.fields)[part][:2]
            offset += start
        kinds.append(kind)
        places.append((offset, kind.itemsize))
    return kinds, np.array(places, np.int64)


@jit
def _gather(data: Array, stride: int, rows: Array, places: Array, starts: Array, out: Array) -> None:
    """Moves a whole word for each value. The next value overwrites what is too much."""
    for first in range(0, len(rows), _CACHED_ROWS):
        some = rows[first : first + _CACHED_ROWS]
        for field in range(len(places)):
            offset, size, line = places[field, 0], places[field, 1], starts[field]
            start = min(offset, stride - _WORD)  # so that no read passes the end of a row
            for number in range(len(some)):
                word = le64(data, some[number] * stride + start) >> 8 * (offset - start)
                put64(out, line + (first + number) * size, word)


def column(values: Array, nan_is_null: bool = False) -> pa.Array:
    """Built from buffers, because `pa.array` imports pandas. It may share the array's memory."""
    data = np.packbits(values, bitorder="little") if values.dtype == np.bool_ else values
    valid = None
    if nan_is_null and data.dtype.kind == "f":
        valid = pa.py_buffer(np.packbits(data == data, bitorder="little"))
    return pa.Array.from_buffers(_type_of(values.dtype), len(values), [valid, pa.py_buffer(data)])


def categories(codes: Array, names: tuple[str, ...]) -> pa.Array:
    return pa.DictionaryArray.from_arrays(column(codes), _strings(names), safe=False)


_strings = cache(from_strings)
_type_of = cache(pa.from_numpy_dtype)
