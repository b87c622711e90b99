"""Runs of equal rows. An attack's alerts come in long ones, and need then be looked at only once a run."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from greywatch.records.arrays import distinct_rows

Numbers = NDArray[np.int32]


def starts_of(*columns: NDArray[Any]) -> NDArray[np.intp]:
    """The rows that differ from the one before, the first included."""
    is_start = np.zeros(len(columns[0]), bool)
    is_start[:1] = True
    for column in columns:
        is_start[1:] |= column[1:] != column[:-1]
    return np.flatnonzero(is_start)


def spread(values: NDArray[Any], starts: NDArray[np.intp], rows: int) -> NDArray[Any]:
    """Each run's value, for each of its rows."""
    return values.repeat(np.append(starts[1:], rows) - starts)


def numbered(*columns: NDArray[Any]) -> tuple[NDArray[np.uint64], Numbers]:
    """The distinct rows in order of first appearance, and each row's place among them."""
    starts = starts_of(*columns)
    firsts = np.stack([column.take(starts) for column in columns], axis=1, dtype=np.uint64, casting="unsafe")
    distinct, numbers = distinct_rows(firsts)
    return distinct, spread(numbers, starts, len(columns[0]))
