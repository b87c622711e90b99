"""Reads data sets by their templates, into a table of numbers with a row for each record."""

from collections.abc import Sequence

import numpy as np

from greywatch.jit import Array, inline, jit
from greywatch.machine import be16, be64, u8
from greywatch_sensor.netflow.templates import SKIP, VARIABLE, Column, Template

ABSENT = -1

_IPV6 = 16
_LONG_FORM = 255  # of a variable length: two more bytes give it


def read_sets(sets: Sequence[tuple[Template, bytes]]) -> tuple[Array, Array]:
    """The table, with ABSENT in the columns that a template lacks, and the number of records in each set."""
    plans = {id(template): template.steps for template, _ in sets}
    starts = dict(zip(plans, np.cumsum([0, *map(len, plans.values())]).tolist(), strict=False))
    index = np.array(
        [(len(body), starts[id(template)], len(template.steps), template.least) for template, body in sets]
    )
    table = np.empty((int((index[:, 0] // index[:, 3]).sum()) + 1, len(Column)), np.int64)
    counts = np.zeros(len(sets), np.int64)
    data = np.frombuffer(b"".join(body for _, body in sets), np.uint8)
    _read_sets(data, index, np.concatenate(list(plans.values())), table, counts)
    return table[: counts.sum()], counts


@jit
def _read_sets(data: Array, index: Array, steps: Array, table: Array, counts: Array) -> None:
    start = row = 0
    for number in range(len(index)):
        size, first_step, length, least = (
            index[number, 0],
            index[number, 1],
            index[number, 2],
            index[number, 3],
        )
        body, at = data[start : start + size], 0
        while size - at >= least:  # what is left is padding
            at = _read_record(body, at, steps[first_step : first_step + length], table[row])
            if at > size:
                break
            row += 1
            counts[number] += 1
        start += size


@inline
def _read_record(body: Array, at: int, steps: Array, out: Array) -> int:
    """Gives where the record ends, which is past the body if it is cut off."""
    for column in range(len(out)):
        out[column] = ABSENT
    for step in steps:
        size = step.size + 0
        if size == VARIABLE and at < len(body):
            size, at = u8(body, at), at + 1
            if size == _LONG_FORM and at + 2 <= len(body):
                size, at = be16(body, at), at + 2
        if at + size > len(body):
            return len(body) + 1
        if step.column != SKIP and size == _IPV6:
            out[step.column], out[step.column + 1] = be64(body, at), be64(body, at + 8)
        elif step.column != SKIP:
            value = 0
            for place in range(at, at + size):
                value = value << 8 | u8(body, place)
            out[step.column] = value
        at += size
    return at
