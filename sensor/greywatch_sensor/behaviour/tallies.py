"""Fading sums for any number of keys, in a table of fixed size.

Everything in a tally fades at one of two rates. That also counts distinct things with no list of them: a key
last met t ago still weighs exp(-t / window), so meeting it again adds only what it has lost since.

The short window has its own time, the *moment*. It is the clock, except for a flow record that came late.
Going back fades the short sums as going on does, so records that arrive together but happened apart never
add up.
"""

from typing import Any, NamedTuple

import numpy as np

from greywatch.jit import Array, Row, inline
from greywatch.live import LONG_SECONDS, SHORT_SECONDS
from greywatch.machine import aligned_zeros, prefetch
from greywatch_sensor.packets import SECOND
from greywatch_sensor.table import ABSENT, Key, Table, expect, find, guess, insert, is_full, new_table, remove

type Single = Any  # a float32, which compiled code must not widen

# A tally's sums. The first seven fade over the short window, and the rest over the long one.
FLOWS, FAILED, HALF_OPEN, PEERS, PORTS, PACKETS, BYTES = range(7)
(
    FLOWS_LONG,
    FAILED_LONG,
    PEERS_LONG,
    PORTS_LONG,
    KNOWN_LONG,
    ODD_LONG,
    ALIKE_LONG,
    LOGINS_LONG,
    STALLED_LONG,
) = range(7, 16)
SUMS = 16

_CANDIDATES = 4  # for each eviction
_AHEAD = 16  # candidates that take as long as a read from memory
_GONE = 30  # windows after which a sum is zero, which spares the processor numbers too small for it to like
_STAMP = np.dtype(
    [(name, np.int64) for name in ("clock", "moment", "turn")]
    + [("tag", np.int32), ("session_bytes", np.int32)]
)
_HAND = np.dtype([("slot", np.int64), ("turn", np.int64)])


class Tallies(NamedTuple):
    table: Table
    sums: Array  # [slot, sum], as they stood at the slot's clock
    stamps: Array
    hand: Row  # where the next eviction looks, and which report is being counted


def new_tallies(capacity: int) -> Tallies:
    return Tallies(
        new_table(capacity, 2),
        aligned_zeros(capacity * SUMS, np.dtype(np.float32)).reshape(capacity, SUMS),
        aligned_zeros(capacity, _STAMP),
        np.zeros(1, _HAND)[0],
    )


@inline
def fading(elapsed: int, window: int) -> Single:
    windows = np.float32(elapsed * (1 / (window * SECOND)))
    if windows < np.float32(0.02):  # nearly always, and the series is exact to six places there
        return np.float32(1) - windows * (np.float32(1) - windows * np.float32(0.5))
    return np.exp(-windows) if windows < _GONE else np.float32(0)


@inline
def fetch(tallies: Tallies, tag: int) -> None:
    """Hint that this tag will soon be touched."""
    slot = guess(tallies.table, tag)
    prefetch(tallies.sums, slot * SUMS)
    prefetch(tallies.stamps, slot)


@inline
def touch(tallies: Tallies, key: Key, tag: int, clock: int, moment: int) -> tuple[int, float, float]:
    """A key's slot with its sums brought up to `clock`, and how new it is to each window, from 0 to 1."""
    slot = find(tallies.table, key, tag)
    short = long = np.float32(0)
    if slot == ABSENT:
        if is_full(tallies.table):
            _evict(tallies, clock)
        slot = insert(tallies.table, key, tag)
        tallies.stamps[slot].tag, tallies.stamps[slot].session_bytes = tag, 0
    else:
        short = fading(abs(moment - tallies.stamps[slot].moment), SHORT_SECONDS)
        long = fading(clock - tallies.stamps[slot].clock, LONG_SECONDS)
    _fade(tallies.sums[slot], short, long)
    stamp = tallies.stamps[slot]
    stamp.clock, stamp.moment, stamp.turn = clock, moment, tallies.hand.turn
    return slot, 1 - float(short), 1 - float(long)


@inline
def _fade(sums: Array, short: Single, long: Single) -> None:
    """Over the array's own length: a loop of constant length is unrolled, and then not vectorised."""
    for number in range(len(sums)):
        faded = sums[number] * (short if number < FLOWS_LONG else long)
        sums[number] = faded if faded > np.float32(1e-6) else np.float32(0)


@inline
def add(sums: Array, more: Array) -> None:
    for number in range(len(sums)):
        sums[number] += more[number]


@inline
def _evict(tallies: Tallies, clock: int) -> None:
    """Drop the lightest of the next few, so that a forged flood's one-off keys make way for each other."""
    hand, lightest, least, seen = tallies.hand, ABSENT, np.inf, 0
    while seen < _CANDIDATES:
        hand.slot = hand.slot + 1 if hand.slot + 1 < len(tallies.stamps) else 0
        expect(tallies.table, tallies.stamps[min(hand.slot + _AHEAD, len(tallies.stamps) - 1)].tag)
        stamp = tallies.stamps[hand.slot]
        if stamp.turn != hand.turn:  # this report's own are in use
            seen += 1
            age = (clock - stamp.clock) / (LONG_SECONDS * SECOND)
            weight = (tallies.sums[hand.slot, FLOWS_LONG] + 1) / (1 + age)
            if weight < least:
                lightest, least = hand.slot, weight
    remove(tallies.table, lightest, tallies.stamps[lightest].tag + 0)
