"""Checks the columns that say where and when a connection happened, and gives them one set of types."""

import re
import socket
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from greywatch.records.arrays import decoded, from_numpy, from_strings, to_numpy, value_of
from greywatch.records.rules import NO_VALUE_WORDS, broken
from greywatch.schema import Field

TIME = pa.timestamp("us", "UTC")
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
LATEST_SECOND = 2**63 // 10**9  # nanosecond clocks end here
MAX_NAME_LENGTH = 253  # as a host name
MISFITS = (ValueError, TypeError, NotImplementedError)  # what Arrow raises for a column it cannot convert

_OCTET = r"(25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)"
IPV4 = rf"^{_OCTET}(\.{_OCTET}){{3}}$"
BLANK = rf"^({NO_VALUE_WORDS}|NaN|nan)$"
NO_VALUE = {
    "sensor": "^-?$",
    # Argus writes other protocols' header bytes, in hexadecimal, where a port would be.
    **dict.fromkeys(("src_port", "dst_port"), BLANK + "|^0x0*[1-9a-fA-F][0-9a-fA-F]{4,}$"),
    "flow_id": BLANK + "|[^-+0-9.eE]|[0-9]-",  # another program's, such as CICFlowMeter's five-tuple
}


def checked_context(field: Field, column: pa.Array | list[Any]) -> pa.Array:
    """A column as Arrow holds it, or as a list of JSON values. Nulls are allowed everywhere."""
    kind, quick, parse = KINDS[field.kind]
    if not isinstance(column, list):
        column = decoded(column) if _is_dictionary(column) else column
        with suppress(*MISFITS):
            return quick(field, column)
        with suppress(*MISFITS):
            return quick(field, _tidied(field, column))
        column = list(map(value_of, column))
    return _parsed(field, column, kind, parse)


def _tidied(field: Field, text: pa.Array) -> pa.Array:
    text = pc.utf8_trim_whitespace(text)
    is_blank = pc.match_substring_regex(text, NO_VALUE.get(field.name, BLANK))
    return pc.if_else(is_blank, pa.nulls(len(text), text.type), text)


def _is_dictionary(column: pa.Array) -> bool:
    return bool(pa.types.is_dictionary(column.type))


def _parsed(
    field: Field, values: list[Any], kind: pa.DataType, parse: Callable[[Field, Any], Any]
) -> pa.Array:
    """Value by value: slower, and able to say which record is wrong."""
    parsed, no_value = [], re.compile(NO_VALUE.get(field.name, BLANK))
    for index, value in enumerate(values):
        try:
            blank = value is None or (isinstance(value, str) and no_value.search(value.strip()))
            parsed.append(None if blank else parse(field, value))
        except ValueError, TypeError, AttributeError, OverflowError, OSError:
            raise broken(index, field, value) from None
    return pa.array(parsed, kind)


def _require(holds: object) -> None:
    if not holds:
        raise ValueError


def _within(column: pa.Array, low: Any, high: Any) -> bool:
    ends = pc.min_max(column).as_py()
    return ends["min"] is None or bool(low <= ends["min"] and ends["max"] <= high)


def _times(field: Field, column: pa.Array) -> pa.Array:
    if pa.types.is_string(column.type) or pa.types.is_large_string(column.type):
        column = _read_times(column)
    if pa.types.is_floating(column.type) or pa.types.is_integer(column.type):
        seconds = to_numpy(column, np.float64)
        _require(((seconds >= 0) & (seconds < LATEST_SECOND)).all())
        times = from_numpy(np.rint(seconds * 1e6).astype(np.int64)).cast(TIME)
        return (
            pc.if_else(column.is_valid(), times, pa.nulls(len(times), TIME)) if column.null_count else times
        )
    times = column.cast(TIME, safe=False)
    _require(_within(times.cast(pa.int64()), 0, LATEST_SECOND * 10**6))
    return times


def _read_times(text: pa.Array) -> pa.Array:
    """As seconds, or as times with or without a zone, whichever the first is. A failing cast is slow."""
    for kind in (pa.float64(), TIME, pa.timestamp("us")):
        with suppress(ValueError):
            text.drop_null()[:1].cast(kind)
            return text.cast(kind)
    raise ValueError


def _time(field: Field, value: Any) -> int:
    _require(not isinstance(value, bool))
    if isinstance(value, str):
        try:
            value = float(value)
        except ValueError:
            value = datetime.fromisoformat(value.strip().upper())
    if isinstance(value, datetime):
        micros = (value.replace(tzinfo=value.tzinfo or UTC) - EPOCH) // timedelta(microseconds=1)
    else:
        micros = round(value * 1e6)
    _require(0 <= micros <= LATEST_SECOND * 10**6)
    return int(micros)


def _addresses(field: Field, column: pa.Array) -> pa.Array:
    text = column.cast(pa.string())
    is_ipv4 = pc.match_substring_regex(text, IPV4)
    if pc.all(is_ipv4, min_count=0).as_py():
        return text
    is_other = pc.and_kleene(pc.invert(is_ipv4), text.is_valid())
    others = text.filter(is_other).dictionary_encode()
    spelt = from_strings([_address(field, name) for name in others.dictionary.to_pylist()])
    return pc.replace_with_mask(text, is_other, spelt.take(others.indices))


def _address(field: Field, value: Any) -> str:
    """One spelling an address, so that equal addresses are equal text."""
    text = value.strip().partition("%")[0]  # an IPv6 zone names the reporter's interface, not the host
    family = socket.AF_INET6 if ":" in text else socket.AF_INET
    try:
        return socket.inet_ntop(family, socket.inet_pton(family, text))
    except OSError as error:
        raise ValueError from error


def _integers(field: Field, column: pa.Array) -> pa.Array:
    _require(not pa.types.is_boolean(column.type))
    integers = column.cast(pa.int64())
    _require(_within(integers, field.low, field.high))
    return integers


def _integer(field: Field, value: Any) -> int:
    if isinstance(value, str):
        text = value.strip().lower()
        value = int(text, 16) if text.startswith("0x") else int(text) if text.isdigit() else float(text)
    _require(not isinstance(value, bool) and value == int(value) and field.low <= value <= field.high)
    return int(value)


def _names(field: Field, column: pa.Array) -> pa.Array:
    text = column.cast(pa.string())
    _require(_within(pc.utf8_length(text), 1, MAX_NAME_LENGTH))
    return text


def _name(field: Field, value: Any) -> str:
    _require(isinstance(value, str | int) and len(str(value)) <= MAX_NAME_LENGTH)
    return str(value)


def _booleans(field: Field, column: pa.Array) -> pa.Array:
    _require(pa.types.is_boolean(column.type) or pa.types.is_string(column.type))
    return column.cast(pa.bool_())


def _boolean(field: Field, value: Any) -> bool:
    word = value.strip().lower() if isinstance(value, str) else value
    _require(word in (0, 1, "0", "1", "false", "true"))
    return word in (1, "1", "true")


# For each kind: its Arrow type, the check of a whole column, and the parser of one value.
KINDS = {
    "time": (TIME, _times, _time),
    "address": (pa.string(), _addresses, _address),
    "integer": (pa.int64(), _integers, _integer),
    "category": (pa.string(), _names, _name),
    "boolean": (pa.bool_(), _booleans, _boolean),
}
