"""Turns the names of categories into codes, in compiled code."""

import re
import string
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from greywatch.jit import Array, jit
from greywatch.records.rules import Vocabulary

OFFSET_TYPES = {pa.string().id: np.int32, pa.large_string().id: np.int64}
PLAIN = np.frombuffer((string.ascii_lowercase + string.digits + "_").encode(), np.uint8)  # `fold` keeps these
PRINTABLE = [byte for byte in range(0x20, 0x7F) if byte not in b'"\\']
INITIALS = np.frombuffer((string.ascii_letters + string.digits + ":").encode(), np.uint8)
# States. Trim text, such as an address, starts with one of INITIALS and does not end with a space.
ODD, ANY_TEXT, TRIM_TEXT, IN_WORD, IN_GAP = range(5)
FIXED_CODES = (np.nan, 0.0, np.nan, 0.0, np.nan)
MOST_STATES = 1 << 13  # each takes a kilobyte


class Automaton(NamedTuple):
    """Gives a name the code that its field's `Vocabulary` does, or NaN where only that can tell."""

    moves: Array
    codes: Array
    starts: dict[str, int]  # by field

    def fill(self, codes: Array, field: str, column: pa.Array) -> bool:
        """Whether it could give a code for each name of a validated column."""
        offset_type = OFFSET_TYPES.get(column.type.id)
        if offset_type is None or column.null_count:
            return False
        _, offsets, text = column.buffers()
        ends = np.frombuffer(offsets, offset_type, column.offset + len(codes) + 1)[column.offset :]
        content = np.frombuffer(memoryview(text or b"").toreadonly(), np.uint8)
        return _look_up(content, ends.astype(np.int64), self.starts[field], self.moves, self.codes, codes)


def automaton_of(vocabularies: Mapping[str, Vocabulary]) -> Automaton | None:
    beginnings = {
        field: sorted({name[:end] for name in vocabulary.spellings() for end in range(len(name) + 1)} | {""})
        for field, vocabulary in vocabularies.items()
    }
    if (count := len(FIXED_CODES) + sum(len(texts) + 1 for texts in beginnings.values())) > MOST_STATES:
        return None
    moves, codes, starts = np.full((count, 256), ODD, np.int32), list(FIXED_CODES), {}
    moves[ANY_TEXT, PRINTABLE] = ANY_TEXT
    moves[TRIM_TEXT, INITIALS] = moves[IN_WORD, PRINTABLE] = moves[IN_GAP, PRINTABLE] = IN_WORD
    moves[(IN_WORD, IN_GAP), ord(" ")] = IN_GAP
    for field, vocabulary in vocabularies.items():
        unlisted = len(codes)
        moves[unlisted, PLAIN] = unlisted
        states = {text: state for state, text in enumerate(beginnings[field], unlisted + 1)}
        codes += [vocabulary.otherwise, *map(vocabulary.__getitem__, states)]
        for text, state in states.items():  # each before those that it begins
            if re.fullmatch("[a-z0-9_]*", text):
                moves[state, PLAIN] = unlisted
            if text and ord(text[-1]) in PRINTABLE:
                moves[states[text[:-1]], ord(text[-1])] = state
        starts[field] = states[""]
    return Automaton(moves, np.array(codes), starts)


@jit
def _look_up(text: Array, ends: Array, start: int, moves: Array, codes: Array, found: Array) -> bool:
    for row in range(len(found)):
        state = start
        for byte in text[ends[row] : ends[row + 1]]:
            state = moves[state, byte]
        found[row] = codes[state]
        if np.isnan(found[row]):
            return False
    return True
