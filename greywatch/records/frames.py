"""Turns pandas frames and lists of Python values into Arrow batches."""

from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from greywatch.records.rules import Rules, column_key

# Up to here, a copy of every cell as an object costs less than the Series that pandas makes of each column.
FEW_ROWS = 128
FLOAT = pa.float64()


def frame_batch(frame: Any, rules: Rules) -> pa.RecordBatch:
    """The columns that the rules know."""
    names = list(map(str, frame.columns.tolist()))
    kinds = {
        place: rules.kinds[key] for place, key in enumerate(map(column_key, names)) if key in rules.kinds
    }
    columns = _quick_columns(frame, kinds) if 0 < len(frame) <= FEW_ROWS else {}
    if len(columns) < len(kinds):
        for place, (_, column) in enumerate(frame.items()):
            if place in kinds and place not in columns:  # pyarrow is slow to take a Series apart
                columns[place] = to_arrow(column.to_numpy() if _is_plain(column.dtype) else column)
    arrays = [columns[place] for place in kinds]
    return pa.RecordBatch.from_arrays(arrays, names=[names[place] for place in kinds])


def _is_plain(kind: Any) -> bool:
    return isinstance(kind, np.dtype) and kind.kind in "iuf"


def _quick_columns(frame: Any, kinds: dict[int, str]) -> dict[int, pa.Array]:
    """Those of plain numbers and of text, by place."""
    types, cells = frame.dtypes.tolist(), frame.to_numpy(object)
    places = [place for place, kind in kinds.items() if kind == "number" and _is_plain(types[place])]
    numbers = np.ascontiguousarray(cells[:, places].T, np.float64)
    buffers, rows = [None, pa.py_buffer(numbers)], len(cells)
    has_gaps = np.isnan(numbers).sum(axis=1).tolist()
    columns = {
        place: pa.Array.from_buffers(FLOAT, rows, buffers, 0, number * rows)
        for number, place in enumerate(places)
        if not has_gaps[number]
    }
    return columns | {place: to_arrow(cells[:, place]) for place, kind in kinds.items() if kind == "text"}


def objects_batch(rows: list[dict[str, Any]]) -> pa.RecordBatch:
    """A column for every key that any of the rows has."""
    names = dict.fromkeys(name for row in rows for name in row)
    return pa.record_batch({name: to_arrow([row.get(name) for row in rows]) for name in names})


def to_arrow(column: Any) -> pa.Array:
    """A column of mixed types becomes text, in which the checks can point at the odd value."""
    try:
        array = pa.array(column, from_pandas=True)
    except pa.ArrowException, OverflowError:
        array = pa.array(map(as_text, column), pa.string())
    return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array


def as_text(value: Any) -> str | None:
    if isinstance(value, dict | list):
        return msgspec.json.encode(value, enc_hook=str).decode()
    return None if value is None else str(value)
