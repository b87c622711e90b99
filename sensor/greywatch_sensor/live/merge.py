"""Holds frames from several interfaces until none of them can still bring an earlier one.

A tap gives each direction of a link its own interface; unmerged, a reply could come before its request.
"""

import numpy as np
from numpy.typing import NDArray

from greywatch.jit import jit
from greywatch_sensor.frames import FRAME, Frames

SMALLEST_ARENA = 8 << 20


class Merger:
    def __init__(self) -> None:
        self._arena = np.empty(SMALLEST_ARENA, np.uint8)
        self._used = 0
        self._held = np.empty(0, FRAME)
        _move(self._arena, self._held, self._arena, 0)  # compiles it ahead of the traffic

    def add(self, frames: Frames) -> None:
        """The frames are copied, so that their ring is free to fill again."""
        size = _size(frames.index)
        if self._used + size > len(self._arena):
            arena = np.empty(max(SMALLEST_ARENA, 3 * (_size(self._held) + size)), np.uint8)
            self._used = _move(self._arena, self._held, arena, 0)
            self._arena = arena
        first = len(self._held)
        self._held = _joined(self._held, frames.index)
        self._used = _move(frames.data, self._held[first:], self._arena, self._used)

    def take(self, settled: int, now: int) -> Frames | None:
        """Frames up to `settled`, in time order, and any that a clock set back has left later than `now`."""
        times = self._held["time"]
        due = (times <= settled) | (times > now)
        if not due.any():
            return None
        rows = np.flatnonzero(due)
        index = self._held.take(rows[np.argsort(times[rows], kind="stable")])
        self._held = self._held.compress(~due)
        return Frames(self._arena, index)


def _size(index: NDArray[np.void]) -> int:
    return int(index["captured"].sum())


def _joined(first: NDArray[np.void], second: NDArray[np.void]) -> NDArray[np.void]:
    """As bytes, because NumPy joins structured arrays field by field."""
    return np.concatenate([first.view(np.uint8), second.view(np.uint8)]).view(FRAME)


@jit
def _move(source: NDArray[np.uint8], index: NDArray[np.void], target: NDArray[np.uint8], at: int) -> int:
    for number in range(len(index)):
        frame = index[number]
        size = np.int64(frame["captured"])
        old, new = source[frame["offset"] : frame["offset"] + size], target[at : at + size]
        for byte in range(size):  # vectorised, which Numba's slice assignment is not
            new[byte] = old[byte]
        frame["offset"] = at
        at += int(size)
    return at
