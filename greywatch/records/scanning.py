"""The compiled loop that reads text records which all follow one pattern: a value, fixed text, a value...

It accepts only what it can read exactly, and explains nothing. At anything else it gives up.
"""

import numpy as np

from greywatch.jit import Array, Row, inline, jit
from greywatch.machine import fma, le64, u8

# One for each value of a record. A name is read from `state` of an automaton, unless that is NUMBER or
# NUMERAL. `place` is the value's column in `values`, and `span` in `spans`; either may be UNWANTED.
# `start` and `end` mark the text after it.
STEP = np.dtype(
    [
        *((name, np.int64) for name in ("state", "place", "span", "start", "end")),
        *((name, np.float64) for name in ("low", "high")),
        *((name, np.bool_) for name in ("whole", "optional")),
    ],
    align=True,
)
NUMBER = UNWANTED = -1
NUMERAL = -2  # a number of any length, whose value is not needed
JSON = -1  # in a delimiter's place
GAVE_UP = 0, 0

QUOTE, MINUS, PLUS, POINT, ZERO, NINE, LOWER_E, UPPER_E = b'"-+.09eE'
NULL = np.frombuffer(b"null", np.uint8)
# A float holds these whole numbers and powers of ten exactly, so their product or quotient is rounded once.
EXACT = 1 << 53
TOO_LONG = 10**18  # for a mantissa
POWERS = np.array([float(10**power) for power in range(23)])


@jit
def scan(
    text: Array,
    at: int,
    steps: Array,
    fixed: Array,
    delimiter: int,
    moves: Array,
    codes: Array,
    values: Array,
    spans: Array,
) -> tuple[int, int]:
    """Fills rows of `values`, from the first value at `at`. Gives their number and where the last one ends.

    `moves[state, byte]` is the automaton's next state, and `codes[state]` the code of a name that ends there.
    `spans[column, row]` is where a value's text starts and ends; they are equal where there is none.
    """
    for row in range(len(values)):
        is_empty = True
        for number, step in enumerate(steps):
            after = u8(fixed, step.start)
            byte = _byte(text, at, after)
            if (_follows(text, at, NULL, 0, 4) if delimiter == JSON else byte == after) and step.optional:
                value = np.nan
                at += len(NULL) if delimiter == JSON else 0
                first = last = at
            else:
                first = at
                if step.state <= NUMBER:
                    value, at = _number(text, at, step.state == NUMBER)
                else:
                    value, at = _name(text, at, step, after, delimiter, moves, codes)
                if not step.low <= value <= step.high or (step.whole and np.floor(value) != value):
                    return GAVE_UP
                is_empty &= step.place == UNWANTED
                first, last = first + (byte == QUOTE), at - (byte == QUOTE)
            if step.span != UNWANTED:
                spans[step.span, row, 0], spans[step.span, row, 1] = first, last
            if step.place != UNWANTED:
                values[row, step.place] = value
            is_last = number == len(steps) - 1
            if is_last and is_empty:  # perhaps no record at all
                return GAVE_UP
            if not _follows(text, at, fixed, step.start, step.end):
                return (row + 1, at) if is_last else GAVE_UP
            if is_last and (row + 1 == len(values) or at + step.end - step.start == len(text)):
                return row + 1, at
            at += step.end - step.start
    return GAVE_UP


@jit
def gather(text: Array, spans: Array, offsets: Array, content: Array) -> None:
    """Puts the text of each span after the last, and where it ends in `offsets[column, row + 1]`."""
    end = 0
    for column in range(len(offsets)):
        offsets[column, 0] = end
        for row in range(offsets.shape[1] - 1):
            for at in range(spans[column, row, 0], spans[column, row, 1]):
                content[end] = u8(text, at)
                end += 1
            offsets[column, row + 1] = end


@inline
def _byte(text: Array, at: int, past_the_end: int) -> int:
    return u8(text, at) if at < len(text) else past_the_end


@inline
def _follows(text: Array, at: int, fixed: Array, start: int, end: int) -> bool:
    """Whether the text at `at` is `fixed[start:end]`."""
    size = end - start
    if at + size > len(text):
        return False
    if size < 8:
        for offset in range(size):  # noqa: SIM110
            if u8(text, at + offset) != u8(fixed, start + offset):
                return False
        return True
    for offset in range(0, size - 8, 8):
        if le64(text, at + offset) != le64(fixed, start + offset):
            return False
    return le64(text, at + size - 8) == le64(fixed, end - 8)


@inline
def _digits(text: Array, at: int, number: int) -> tuple[int, int]:
    """`number` with the digits at `at` put after it, and where they end."""
    while at < len(text) and u8(text, at) >= ZERO and u8(text, at) <= NINE:
        number = 10 * min(number, TOO_LONG // 10) + u8(text, at) - ZERO
        at += 1
    return number, at


@inline
def _number(text: Array, at: int, is_needed: bool) -> tuple[float, int]:
    """A number as JSON writes one, or NaN; and where it ends."""
    is_negative = _byte(text, at, 0) == MINUS
    first = at + is_negative
    mantissa, at = _digits(text, first, 0)
    digits, power = at - first, 0
    is_sound = digits == 1 or (digits > 1 and u8(text, first) != ZERO)
    if _byte(text, at, 0) == POINT:
        mantissa, end = _digits(text, at + 1, mantissa)
        power, at = at + 1 - end, end
        is_sound &= power < 0
    if _byte(text, at, 0) == LOWER_E or _byte(text, at, 0) == UPPER_E:
        sign = _byte(text, at + 1, 0)
        first = at + 1 + (sign == MINUS or sign == PLUS)  # noqa: SIM109
        exponent, at = _digits(text, first, 0)
        power += -exponent if sign == MINUS else exponent
        is_sound &= 0 < at - first <= 3
    if is_sound and not is_needed:
        return 0.0, at
    if not is_sound or mantissa >= (EXACT if power > 0 else TOO_LONG) or abs(power) >= len(POWERS):
        return np.nan, at
    scale, rounded = POWERS[abs(power)], float(mantissa)
    value = rounded / scale if power < 0 else rounded * scale
    if mantissa > EXACT:  # it was rounded twice; the remainder is exact, and puts that right
        value += (fma(-value, scale, rounded) + (mantissa - int(rounded))) / scale
    return -value if is_negative else value, at


@inline
def _name(
    text: Array, at: int, step: Row, after: int, delimiter: int, moves: Array, codes: Array
) -> tuple[float, int]:
    """A name's code, or NaN; and where it ends. In CSV it needs no quotes."""
    is_quoted = _byte(text, at, 0) == QUOTE
    if is_quoted:
        at, after, delimiter = at + 1, QUOTE, QUOTE
    elif delimiter == JSON:
        return np.nan, at
    state = step.state
    while at < len(text) and u8(text, at) != after and u8(text, at) != delimiter:
        state = moves[state, u8(text, at)]
        at += 1
    if is_quoted and at == len(text):
        return np.nan, at
    return codes[state], at + is_quoted
