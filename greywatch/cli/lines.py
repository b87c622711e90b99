"""`cells.join_cells`, compiled: printing flows would otherwise take longer than metering does."""

from collections.abc import Sequence

import numpy as np

from greywatch.cli.cells import NUMBER, TEXT, TIME, Column
from greywatch.jit import Array, Row, inline, jit
from greywatch.machine import le64, prefetch, put64

_LONGEST = {NUMBER: 21, TIME: 30}
_SLACK = 16  # text is copied 8 bytes at a time, so reads and writes run a little over
_SMALL = 1000
_ZERO, _MINUS, _POINT, _SPACE = b"0-. "
_TIME_MARKS = tuple(b"--T::Z")
_POWERS = 10 ** np.arange(19)

_LAYOUT = np.dtype(
    [(name, np.int64) for name in ("kind", "decimals", "width", "first_text", "before", "before_end")]
)


def _spell_small() -> Array:
    """By decimals (0 or 2) and value: its text in the low bytes of a word, and its length in the top one."""
    texts = [f"{value / scale:g}".encode() for scale in (1, 100) for value in range(_SMALL)]
    return np.frombuffer(b"".join(text.ljust(7) + bytes([len(text)]) for text in texts), np.int64)


_SPELLED = _spell_small()


def join_cells(columns: Sequence[Column], joints: Sequence[str], widths: Sequence[int]) -> memoryview:
    marks = [joint.encode() for joint in joints]
    rows = len(columns[0].values)
    values = np.empty((len(columns), rows | 8), np.int64)  # not a power of two apart, which caches dislike
    layout, ends = [], []
    mark, size, texts = 0, sum(map(len, marks)), 0
    room = _SLACK + rows * (size + sum(widths))
    for number, column in enumerate(columns):
        values[number, :rows] = column.values
        width = widths[number] if number < len(widths) else 0
        layout.append((column.kind, column.decimals, width, texts, mark, mark := mark + len(marks[number])))
        if column.kind == TEXT:
            room += int(np.diff(column.ends)[column.values].sum())
            ends.append(np.add(column.ends, size, dtype=np.int64))
            size, texts = size + len(column.text), texts + len(column.ends)
        else:
            room += rows * _LONGEST[column.kind]
    pool = b"".join([*marks, *(column.text for column in columns), bytes(_SLACK)])
    out = np.empty(room, np.uint8)
    text = (np.frombuffer(pool, np.uint8), np.concatenate([*ends, np.zeros(1, np.int64)]))
    size = _render(values, rows, np.array(layout, _LAYOUT), text, (mark, mark + len(marks[-1])), out)
    return out[:size].data


@jit
def _render(
    values: Array, rows: int, layout: Array, text: tuple[Array, Array], end: tuple[int, int], out: Array
) -> int:
    return _lines(values, rows, layout, text, end, out)


@inline
def _lines(
    values: Array, rows: int, layout: Array, text: tuple[Array, Array], end: tuple[int, int], out: Array
) -> int:
    pool, ends = text
    at = 0
    for row in range(rows):
        for number in range(row % 8, len(layout), 8):  # too many columns for the processor to foresee
            prefetch(values, number * values.shape[1] + row + 16)
        for number in range(len(layout)):
            column, value = layout[number], values[number, row]
            start = at = _copy(pool, column.before, column.before_end, out, at)
            if column.kind == NUMBER:
                at = _number(value, column.decimals, out, at)
            elif column.kind == TEXT:
                at = _copy(
                    pool, ends[column.first_text + value], ends[column.first_text + value + 1], out, at
                )
            else:
                at = _time(value, column.decimals, out, at)
            if column.width:
                at = _pad(column, start, out, at)
        at = _copy(pool, end[0], end[1], out, at)
    return at


@inline
def _copy(pool: Array, start: int, end: int, out: Array, at: int) -> int:
    put64(out, at, le64(pool, start))
    done = 8
    while done < end - start:
        put64(out, at + done, le64(pool, start + done))
        done += 8
    return at + end - start


@inline
def _pad(column: Row, start: int, out: Array, at: int) -> int:
    characters = 0
    for position in range(start, at):
        characters += out[position] & 0xC0 != 0x80  # not a continuation byte of UTF-8
    for _ in range(column.width - characters):
        out[at] = _SPACE
        at += 1
    return at


@inline
def _digits(value: int, count: int, out: Array, at: int) -> int:
    """The last `count` digits of a value. Its sign is ignored."""
    rest = np.uint64(abs(value))
    for position in range(at + count - 1, at - 1, -1):
        out[np.uint64(position)] = np.uint64(_ZERO) + rest % np.uint64(10)
        rest //= np.uint64(10)
    return at + count


@inline
def _number(value: int, decimals: int, out: Array, at: int) -> int:
    if 0 <= value < _SMALL and decimals <= 2:
        word = _SPELLED[value + (_SMALL if decimals else 0)]
        put64(out, at, word)
        return int(at + (word >> 56))
    if value < 0:
        out[at] = _MINUS
        at += 1
    while decimals and value % 10 == 0:
        value //= 10
        decimals -= 1
    count = decimals + 1
    while count < len(_POWERS) and not -_POWERS[count] < value < _POWERS[count]:
        count += 1
    at = _digits(value, count, out, at)
    if decimals:
        out[at - decimals] = _POINT
        at = _digits(value, decimals, out, at - decimals + 1)
    return at


@inline
def _time(value: int, decimals: int, out: Array, at: int) -> int:
    """RFC 3339, in UTC."""
    seconds, fraction = divmod(value, _POWERS[decimals])
    days, seconds = divmod(seconds, 86_400)
    # Years that start in March put the leap day last, and repeat every 400.
    era, day = divmod(days + 719_468, 146_097)
    year = (day - day // 1460 + day // 36_524 - day // 146_096) // 365
    day -= 365 * year + year // 4 - year // 100
    month = (5 * day + 2) // 153
    day -= (153 * month + 2) // 5
    at = _digits(400 * era + year + (month >= 10), 4, out, at)
    parts = ((month + 2) % 12 + 1, day + 1, seconds // 3600, seconds // 60 % 60, seconds % 60)
    for number in range(len(parts)):
        out[at] = _TIME_MARKS[number]
        at = _digits(parts[number], 2, out, at + 1)
    if decimals:
        out[at] = _POINT
        at = _digits(fraction, decimals, out, at + 1)
    out[at] = _TIME_MARKS[-1]
    return at + 1
