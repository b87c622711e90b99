"""Turns pandas frames and lists of Python values into Arrow batches."""

from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from greywatch.records.rules import Rules, column_key

FLOAT = pa.float64()


def frame_batch(frame: Any, rules: Rules) -> pa.RecordBatch:
    """The columns that the rules know."""
    names = list(map(str, frame.columns.tolist()))
    kinds = {
        place: rules.kinds[key] for place, key in enumerate(map(column_key, names)) if key in rules.kinds
    }
    columns = _number_columns(frame, [place for place, kind in kinds.items() if kind == "number"])
    arrays = [columns[place] if place in columns else to_arrow(frame.iloc[:, place].array) for place in kinds]
    return pa.RecordBatch.from_arrays(arrays, names=[names[place] for place in kinds])


def _number_columns(frame: Any, places: list[int]) -> dict[int, pa.Array]:
    """Those of plain numbers with no gap, by place. All at once, for pandas is slow to hand out a column."""
    types = frame.dtypes.tolist()
    places = [place for place in places if isinstance(types[place], np.dtype) and types[place].kind in "iuf"]
    numbers = np.ascontiguousarray(frame.take(places, axis=1).to_numpy(np.float64).T)
    buffers, rows = [None, pa.py_buffer(numbers)], len(frame)
    has_gaps = np.isnan(numbers.min(axis=1, initial=0)).tolist()
    return {
        place: pa.Array.from_buffers(FLOAT, rows, buffers, 0, number * rows)
        for number, place in enumerate(places)
        if not has_gaps[number]
    }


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
