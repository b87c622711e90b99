"""A hash table of fixed capacity that gives each key a slot number. Its owner keeps the values, by slot.

A key is a tuple of an even number of 64-bit integers. The hash is keyed with a secret drawn for each table,
so that traffic cannot be crafted to collide. Slot numbers depend on the order of calls, not on the secret.
"""

import os
from typing import NamedTuple

import numpy as np

from greywatch.jit import Array, Row, inline
from greywatch.machine import fold, prefetch

Key = tuple[int, ...]
Secret = tuple[int, int, int]

ABSENT = -1
MAX_CAPACITY = 1 << 28

_TAG = (1 << 31) - 1
_SLOT = (1 << 32) - 1
_USAGE = np.dtype([("size", np.int64), ("spare", np.int64)])


class Table(NamedTuple):
    cells: Array  # open addressing, under half full: 31 bits of hash above the slot plus one; 0 is empty
    keys: Array  # by slot
    spare: Array  # a stack of released slots, so that memory is touched only as far as it is needed
    usage: Row
    secret: Secret


def new_secret() -> Secret:
    first, second, third = np.frombuffer(os.urandom(24), np.int64).tolist()
    return first, second, third


def new_table(capacity: int, key_words: int) -> Table:
    cells = np.zeros(1 << (2 * capacity).bit_length(), np.int64)
    keys = np.zeros((capacity, key_words), np.int64)
    return Table(cells, keys, np.zeros(capacity, np.int32), np.zeros(1, _USAGE)[0], new_secret())


@inline
def digest(secret: Secret, key: Key) -> int:
    state = secret[0]
    for word in range(0, len(key), 2):
        state = fold(key[word] ^ state, key[word + 1] ^ secret[1])
    return fold(state, secret[2] | 1)


@inline
def tag_of(table: Table, key: Key) -> int:
    """The part of a key's hash that the other functions take, so that it is computed once."""
    return digest(table.secret, key) & _TAG


@inline
def is_full(table: Table) -> bool:
    return bool(table.usage.size == len(table.spare))


@inline
def expect(table: Table, tag: int) -> None:
    """Hint that this tag will be looked up soon."""
    prefetch(table.cells, tag & (len(table.cells) - 1))


@inline
def guess(table: Table, tag: int) -> int:
    """The slot that `find` is likely to give, or ABSENT, with its key on the way to the processor's cache."""
    cell = table.cells[tag & (len(table.cells) - 1)]
    slot: int = (cell & _SLOT) - 1 if cell >> 32 == tag else ABSENT
    words = table.keys.shape[1]
    prefetch(table.keys, slot * words)
    prefetch(table.keys, slot * words + words - 1)
    return slot


@inline
def upcoming(table: Table, inserts: int) -> int:
    """The slot that a key will get after that many more inserts, if none is removed meanwhile."""
    usage = table.usage
    return int(table.spare[usage.spare - 1 - inserts] + 0 if usage.spare > inserts else usage.size + inserts)


@inline
def find(table: Table, key: Key, tag: int) -> int:
    """The key's slot, or ABSENT."""
    mask = len(table.cells) - 1
    position = tag & mask
    while table.cells[position]:
        if table.cells[position] >> 32 == tag:
            slot: int = (table.cells[position] & _SLOT) - 1
            difference = 0
            for word in range(len(key)):
                difference |= table.keys[slot, word] ^ key[word]
            if difference == 0:
                return slot
        position = (position + 1) & mask
    return ABSENT


@inline
def insert(table: Table, key: Key, tag: int) -> int:
    """Give a slot to a key that is absent. The caller makes sure that the table is not full."""
    usage = table.usage
    slot: int = usage.size
    if usage.spare:
        usage.spare -= 1
        slot = table.spare[usage.spare]
    usage.size += 1
    for word in range(len(key)):
        table.keys[slot, word] = key[word]
    mask = len(table.cells) - 1
    position = tag & mask
    while table.cells[position]:
        position = (position + 1) & mask
    table.cells[position] = tag << 32 | (slot + 1)
    return slot


@inline
def unlink(table: Table, slot: int, tag: int) -> None:
    """Make a slot's key absent, while the slot stays taken. Does nothing the second time."""
    cells = table.cells
    mask = len(cells) - 1
    hole = tag & mask
    while cells[hole] & _SLOT != slot + 1:
        if not cells[hole]:
            return
        hole = (hole + 1) & mask
    # Moving later cells back leaves no tombstones, which a flood would pile up.
    position = (hole + 1) & mask
    while cells[position]:
        if (position - (cells[position] >> 32)) & mask >= (position - hole) & mask:
            cells[hole] = cells[position]
            hole = position
        position = (position + 1) & mask
    cells[hole] = 0


@inline
def remove(table: Table, slot: int, tag: int) -> None:
    unlink(table, slot, tag)
    table.spare[table.usage.spare] = slot
    table.usage.spare += 1
    table.usage.size -= 1
