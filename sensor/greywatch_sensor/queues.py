"""Timers for a table's slots: first-in first-out queues, each with one fixed delay.

With a fixed delay a queue is always in order of due time, so every operation takes constant time.
A slot waits in one queue at most.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from greywatch.jit import Array, Row, inline

NEVER = np.iinfo(np.int64).max

_QUEUE = np.dtype([(name, np.int64) for name in ("delay", "length", "head", "due")])
_WAITER = np.dtype([("due", np.int64), ("slot", np.int32)])


class Queues(NamedTuple):
    queues: Array
    rings: Array  # one for each queue, a power of two long


def new_queues(capacity: int, delays: Sequence[int]) -> Queues:
    queues = np.zeros(len(delays), _QUEUE)
    queues["delay"] = delays
    queues["due"] = NEVER
    return Queues(queues, np.zeros((len(delays), 1 << (capacity - 1).bit_length()), _WAITER))


@inline
def _waiter(timers: Queues, number: int, place: int) -> Row:
    return timers.rings[number, (timers.queues[number].head + place) & (timers.rings.shape[1] - 1)]


@inline
def push(timers: Queues, number: int, slot: int, clock: int) -> None:
    queue = timers.queues[number]
    waiter = _waiter(timers, number, queue.length)
    waiter.due, waiter.slot = clock + queue.delay, slot
    queue.due = min(queue.due, waiter.due)
    queue.length += 1


@inline
def peek(timers: Queues, number: int, place: int) -> int:
    """The slot at a place in a queue. Past its end, some other slot."""
    return int(_waiter(timers, number, place).slot + 0)


@inline
def pop(timers: Queues, number: int) -> int:
    queue = timers.queues[number]
    slot = peek(timers, number, 0)
    queue.head += 1
    queue.length -= 1
    queue.due = _waiter(timers, number, 0).due if queue.length else NEVER
    return slot


@inline
def soonest(timers: Queues) -> int:
    """The number of the queue whose head is due first."""
    best = 0
    for number in range(1, len(timers.queues)):
        if timers.queues[number].due < timers.queues[best].due:
            best = number
    return best
