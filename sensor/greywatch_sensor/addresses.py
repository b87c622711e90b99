"""IP addresses between their text and the two 64-bit words that the tables hold."""

import ipaddress
import socket
import struct

import numpy as np
import pyarrow as pa

from greywatch.jit import Array, inline, jit
from greywatch.records.arrays import from_numpy, to_numpy
from greywatch_sensor.packets import IPV4_MAPPED

_LONGEST = 39
_DIGITS = np.frombuffer(b"0123456789abcdef", np.uint8)
_DOT, _COLON, _ZERO, _NINE = b".:09"


def address_words(text: str) -> tuple[int, int]:
    """Raises ValueError if the text is no address."""
    address = ipaddress.ip_address(text)
    if address.version == 4:
        return 0, IPV4_MAPPED | int(address)
    high, low = struct.unpack(">qq", address.packed)
    return high, low


def parse_addresses(column: pa.Array) -> tuple[Array, Array, Array]:
    """The high and low words of a column of text, and which of its cells are addresses."""
    high, low, valid = (
        np.zeros(len(column), np.int64),
        np.zeros(len(column), np.int64),
        np.zeros(len(column), bool),
    )
    _parse_ipv4(*bytes_of(column), low, valid)
    if len(rows := np.flatnonzero(~valid)):
        others = column.view(pa.binary()).take(from_numpy(rows)).dictionary_encode(null_encoding="encode")
        words = np.array([_ipv6_words(text) for text in others.dictionary.to_pylist()], np.int64)
        high[rows], low[rows], valid[rows] = words[to_numpy(others.indices, np.int32)].T
    return high, low, valid


def bytes_of(column: pa.Array) -> tuple[Array, Array]:
    """A column of text for compiled code: its bytes, and where each cell starts and the last one ends."""
    _, offsets, data = column.buffers()
    bounds = np.frombuffer(offsets, np.int32, column.offset + len(column) + 1)[column.offset :]
    return np.frombuffer(data or b"", np.uint8).copy(), bounds.copy()


def _ipv6_words(text: bytes | None) -> tuple[int, int, bool]:
    try:
        high, low = struct.unpack(">qq", socket.inet_pton(socket.AF_INET6, (text or b"").decode()))
    except OSError, ValueError:
        return 0, 0, False
    return high, low, True


@jit
def _parse_ipv4(text: Array, bounds: Array, low: Array, valid: Array) -> None:
    for row in range(len(low)):
        address = byte = digits = dots = 0
        for character in text[bounds[row] : bounds[row + 1]]:
            if character == _DOT and digits:
                address, byte, digits, dots = address << 8 | byte, 0, 0, dots + 1
            else:
                byte, digits = 10 * byte + int(character) - _ZERO, digits + 1
                if not _ZERO <= character <= _NINE or byte > 255:
                    digits = 0
                    break
        low[row], valid[row] = IPV4_MAPPED | address << 8 | byte, dots == 3 and digits > 0


def pack_addresses(high: Array, low: Array) -> pa.Array:
    """An Arrow array of 16 bytes each, in network order."""
    words = np.stack([high, low], axis=1, dtype=">i8")
    return pa.Array.from_buffers(pa.binary(16), len(low), [None, pa.py_buffer(words)])


def format_addresses(high: Array, low: Array) -> pa.Array:
    """An Arrow string array: dotted IPv4, and IPv6 as RFC 5952 writes it."""
    text, ends = np.empty(_LONGEST * len(low), np.uint8), np.zeros(len(low) + 1, np.int32)
    _format(np.ascontiguousarray(high), np.ascontiguousarray(low), text, ends)
    return pa.StringArray.from_buffers(len(low), pa.py_buffer(ends), pa.py_buffer(text[: ends[-1]].copy()))


@jit
def _format(high: Array, low: Array, text: Array, ends: Array) -> None:
    at = 0
    for row in range(len(low)):
        if high[row] == 0 and low[row] >> 32 == IPV4_MAPPED >> 32:
            at = _write_ipv4(low[row], text, at)
        else:
            at = _write_ipv6(high[row], low[row], text, at)
        ends[row + 1] = at


@inline
def _write_ipv4(address: int, text: Array, at: int) -> int:
    for shift in (24, 16, 8, 0):
        # Leading zeros are written and then overwritten, which beats a branch on random bytes.
        byte = address >> shift & 0xFF
        text[at] = _DIGITS[byte // 100]
        at += byte >= 100
        text[at] = _DIGITS[byte // 10 % 10]
        at += byte >= 10
        text[at] = _DIGITS[byte % 10]
        text[at + 1] = _DOT
        at += 2
    return at - 1


@inline
def _group(high: int, low: int, number: int) -> int:
    return (high if number < 4 else low) >> (48 - 16 * (number & 3)) & 0xFFFF


@inline
def _write_ipv6(high: int, low: int, text: Array, at: int) -> int:
    gap_start, gap_end, run = -1, -1, 0
    for number in range(8):
        run = 0 if _group(high, low, number) else run + 1
        if run > max(gap_end - gap_start, 1):
            gap_start, gap_end = number + 1 - run, number + 1
    for number in range(8):
        if number == gap_start:
            text[at] = text[at + 1] = _COLON
            at += 2
        if gap_start <= number < gap_end:
            continue
        if number and number != gap_end:
            text[at] = _COLON
            at += 1
        group = _group(high, low, number)
        for shift in (12, 8, 4, 0):
            if group >> shift or not shift:
                text[at] = _DIGITS[group >> shift & 15]
                at += 1
    return at
