"""Columns of cells to lines of text. Arrow does it unless Numba, half a second's import, is loaded anyway."""

import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from greywatch.records.arrays import from_numpy, from_strings

NUMBER, TIME, TEXT = range(3)
TIME_DECIMALS = {"s": 0, "ms": 3, "us": 6, "ns": 9}
FEW_LINES = 1000  # are not worth loading compiled code for


class Column(NamedTuple):
    kind: int
    values: NDArray[Any]  # a number or time in units of its last decimal; an index of text
    decimals: int = 0
    text: bytes = b""
    ends: NDArray[Any] = np.zeros(1, np.int64)  # text i runs from ends[i] to ends[i + 1]
    quote: str = ""


def render(columns: Sequence[Column], before: Sequence[str], end: str, widths: Sequence[int]) -> memoryview:
    """The bytes of every line: each cell follows its `before` and is padded to its width, if it has one."""
    quotes = [column.quote for column in columns]
    marks = list(map("".join, zip(["", *quotes], [*before, end], [*quotes, ""], strict=True)))
    if "numba" not in sys.modules or len(columns[0].values) < FEW_LINES:
        return join_cells(columns, marks, widths)
    from greywatch.cli import lines

    return lines.join_cells(columns, marks, widths)


def join_cells(columns: Sequence[Column], marks: Sequence[str], widths: Sequence[int]) -> memoryview:
    """A mark stands before each column, and the last one ends the line."""
    *joints, end, nothing = from_strings([*marks, ""])
    pieces: list[Any] = []
    for number, (joint, column) in enumerate(zip(joints, columns, strict=True)):
        texts = _texts(column)
        pieces += joint, pc.utf8_rpad(texts, widths[number]) if number < len(widths) else texts
    lines = pc.binary_join_element_wise(*pieces, end, nothing)
    _, ends, content = lines.buffers()
    return memoryview(content)[: np.frombuffer(ends, np.int32)[len(lines)]]


def _texts(column: Column) -> pa.Array:
    values = column.values.astype(np.int64)
    if column.kind == TEXT:
        ends, text = pa.py_buffer(column.ends.astype(np.int32)), pa.py_buffer(column.text)
        return pa.StringArray.from_buffers(len(column.ends) - 1, ends, text).take(from_numpy(values))
    if column.kind == TIME:
        unit = next(unit for unit, decimals in TIME_DECIMALS.items() if decimals == column.decimals)
        times = np.datetime_as_string(values.view(f"datetime64[{unit}]"), timezone="UTC")
        return from_strings(times.tolist())
    if not column.decimals:
        return from_numpy(values).cast(pa.string())
    wide = pa.py_buffer(np.column_stack([values, values >> 63]))  # as 128-bit integers
    fixed = pa.Array.from_buffers(pa.decimal128(38, column.decimals), len(values), [None, wide])
    return pc.ascii_rtrim(pc.ascii_rtrim(fixed.cast(pa.string()), "0"), ".")
