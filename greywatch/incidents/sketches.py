"""Counts distinct values in bounded room, by keeping the smallest of their hashes.

A sketch is those hashes in order. It is exact until it is full, and within about 3% (1 / sqrt(SIZE)) after.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from greywatch.incidents.runs import starts_of

SIZE = 1024
HASH_BITS = 44  # the other 20 bits of a word number the cells of a batch
HASH = np.dtype("<u8")

Hashes = NDArray[np.uint64]


class Count(NamedTuple):
    number: int
    exact: bool = True


def hashed(*columns: NDArray[Any]) -> Hashes:
    """One hash for each row, the same in every process. The constants are those of SplitMix64's finaliser."""
    state = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        state += column.astype(np.uint64, copy=False)
        state += np.uint64(0x9E3779B97F4A7C15)
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
            state ^= state >> np.uint64(shift)
            state *= np.uint64(factor)
        state ^= state >> np.uint64(31)
    return np.asarray(state >> np.uint64(64 - HASH_BITS))


def tagged(cells: NDArray[Any], hashes: Hashes) -> Hashes:
    """Words that sort by cell, and then by hash."""
    return np.asarray(cells.astype(np.uint64) << np.uint64(HASH_BITS) | hashes)


def by_cell(words: Hashes, count: int) -> tuple[Hashes, NDArray[np.intp]]:
    """The distinct tagged words in order, and the `count + 1` bounds between cells."""
    words = _distinct(np.sort(words))
    return words, np.searchsorted(words, np.arange(count + 1, dtype=np.uint64) << np.uint64(HASH_BITS))


def sketches(cells: NDArray[Any], hashes: Hashes, count: int) -> list[bytes]:
    """A sketch for each of `count` cells, from the cell and the hash of each row."""
    words, bounds = by_cell(tagged(cells, hashes), count)
    content = (words & np.uint64((1 << HASH_BITS) - 1)).astype(HASH).tobytes()
    starts, ends = bounds[:-1] * HASH.itemsize, np.minimum(bounds[1:], bounds[:-1] + SIZE) * HASH.itemsize
    return [content[start:end] for start, end in zip(starts.tolist(), ends.tolist(), strict=True)]


def union(parts: tuple[bytes, ...]) -> bytes:
    distinct = set(parts) - {b""}
    if len(distinct) <= 1:
        return b"".join(distinct)
    return _distinct(np.sort(np.frombuffer(b"".join(distinct), HASH)))[:SIZE].tobytes()


def count_of(sketch: bytes) -> Count:
    hashes = np.frombuffer(sketch, HASH)
    if len(hashes) < SIZE:
        return Count(len(hashes))
    return Count(max(round((SIZE - 1) * (1 << HASH_BITS) / int(hashes[-1])), SIZE), exact=False)


def _distinct(ordered: Hashes) -> Hashes:
    return ordered.take(starts_of(ordered))
