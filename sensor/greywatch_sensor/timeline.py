"""Turns timestamps, which can jump either way or be plain wrong, into a clock that only moves forward."""

import numpy as np

from greywatch.jit import Row, inline
from greywatch_sensor.packets import SECOND

UNKNOWN = -1
LATEST = 1 << 62  # the year 2116; sums of times below it cannot overflow

JUMP = SECOND  # a longer step is believed only if the next frame agrees
BREAK = 60 * SECOND  # a longer step back starts another recording
LONGEST_STEP = 3600 * SECOND  # outlasts every timeout

TIMELINE = np.dtype([("time", np.int64), ("clock", np.int64)])


def new_timeline() -> Row:
    return np.array([(UNKNOWN, 0)], TIMELINE)[0]


@inline
def bounded(time: int) -> int:
    return min(max(time, 0), LATEST)


@inline
def is_jump(timeline: Row, time: int) -> bool:
    return bool(timeline.time != UNKNOWN and abs(time - timeline.time) > JUMP)


@inline
def move(timeline: Row, time: int) -> None:
    step = 0 if timeline.time == UNKNOWN else time - timeline.time
    if step < -BREAK:
        timeline.clock += LONGEST_STEP
    elif step > 0:
        timeline.clock += min(step, LONGEST_STEP)
    if not -JUMP <= step < 0:
        timeline.time = time


@inline
def stamp(timeline: Row, packet: Row, time: int, following: int, counters: Row) -> None:
    """Set a packet's time and clock, given its own timestamp and the next frame's."""
    if is_jump(timeline, time) and abs(following - timeline.time) < abs(following - time):
        counters.wild_timestamps += 1
        if abs(time - timeline.time) > BREAK:
            time = timeline.time
    else:
        move(timeline, time)
    packet.time = time
    packet.clock = timeline.clock
