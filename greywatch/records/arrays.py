"""Moves columns between Arrow and NumPy by their buffers.

pyarrow's own `array` and `to_numpy` import pandas, which costs a process 0.3 s and 50 MB.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

FEW_ROWS = 128


def to_numpy(column: pa.Array, dtype: type[np.generic], null: float = 0) -> NDArray[Any]:
    """A column of numbers or booleans as `dtype`, with `null` wherever it has no value."""
    kind = pa.from_numpy_dtype(dtype)
    cast = column if column.type == kind else column.cast(kind, safe=False)
    if not len(cast):
        return np.empty(0, dtype)
    values = np.frombuffer(cast.buffers()[1], dtype, cast.offset + len(cast))[cast.offset :]
    return np.where(to_numpy(cast.is_valid(), np.uint8), values, dtype(null)) if cast.null_count else values


def decoded(column: pa.DictionaryArray) -> pa.Array:
    """Polars keeps a category's names as views, which Arrow cannot look up."""
    names = column.dictionary
    if pa.types.is_string_view(names.type) or pa.types.is_binary_view(names.type):
        names = names.cast(pa.string() if pa.types.is_string_view(names.type) else pa.binary())
    return names.take(column.indices)


def finite(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """With NaN in place of each infinity."""
    return np.where(np.isinf(values), np.nan, values)


def value_of(cell: pa.Scalar) -> Any:
    """A cell as a Python value, or its type's name if Python has none for it, as for the year 10000."""
    try:
        return cell.as_py()
    except OverflowError, ValueError:
        return f"a {cell.type} out of range"


def from_numpy(values: NDArray[Any]) -> pa.Array:
    buffer = pa.py_buffer(np.ascontiguousarray(values))
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [None, buffer])


def from_strings(strings: Sequence[str]) -> pa.Array:
    encoded = [string.encode() for string in strings]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    return pa.StringArray.from_buffers(len(encoded), pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded)))


def one_batch(table: pa.Table) -> pa.RecordBatch:
    return pa.RecordBatch.from_arrays(
        [column.combine_chunks() for column in table.columns], schema=table.schema
    )


def fewer_rows(rows: NDArray[Any]) -> tuple[NDArray[Any], NDArray[np.int32] | slice]:
    """`distinct_rows`, unless there are so few that finding the repeats costs more than judging them."""
    return (rows, slice(None)) if len(rows) < FEW_ROWS else distinct_rows(rows)


def distinct_rows(rows: NDArray[Any]) -> tuple[NDArray[Any], NDArray[np.int32]]:
    """The distinct rows in order of first appearance, and each row's place among them."""
    width = rows[0].nbytes
    keys = pa.Array.from_buffers(
        pa.binary(width), len(rows), [None, pa.py_buffer(np.ascontiguousarray(rows))]
    )
    encoded = keys.dictionary_encode()
    distinct = np.frombuffer(
        encoded.dictionary.buffers()[1], rows.dtype, len(encoded.dictionary) * rows[0].size
    )
    return distinct.reshape(-1, *rows.shape[1:]), np.frombuffer(
        encoded.indices.buffers()[1], np.int32, len(rows)
    )
