"""The pcapng format. Compiled code walks the packets; Python reads the rare blocks that describe them."""

import struct

import numpy as np

from greywatch.jit import Array, Row, inline, jit
from greywatch_sensor.captures.container import MAX_RECORD, DamageError, word
from greywatch_sensor.packets import SECOND
from greywatch_sensor.recognition import PCAPNG_BYTE_ORDERS, PCAPNG_MAGIC
from greywatch_sensor.timeline import LATEST

MAX_INTERFACES = 4096

_SECTION, _INTERFACE, _OLD_PACKET, _SIMPLE_PACKET, _PACKET = 0x0A0D0D0A, 1, 2, 3, 6
_RESOLUTION_OPTION, _OFFSET_OPTION = 9, 14
_SMALLEST_BLOCK, _PACKET_DATA_AT, _SIMPLE_DATA_AT, _OPTIONS_AT = 12, 28, 12, 16
_LATEST_SECOND = LATEST // SECOND

# Why the walk stopped
_INCOMPLETE, _DESCRIPTION, _BAD_LENGTH, _BAD_PACKET = range(4)
_DAMAGE = {
    _BAD_LENGTH: f"a block's length is impossible, or above {MAX_RECORD >> 20} MiB",
    _BAD_PACKET: "a packet overruns its block, or names an interface that was not described",
}

_DESCRIBED = np.dtype([("link", np.int64), ("snap", np.int64), ("ticks", np.uint64), ("offset", np.int64)])


class Pcapng:
    def __init__(self) -> None:
        self._order = "<"
        self._interfaces = np.zeros(MAX_INTERFACES, _DESCRIBED)
        self._count = 0
        self._time = 0  # of the latest packet, for those that carry none

    def walk(self, data: Array, at: int, index: Array) -> tuple[int, int]:
        if len(data) - at >= _SMALLEST_BLOCK and data[at : at + 4].tobytes() == PCAPNG_MAGIC:
            order = PCAPNG_BYTE_ORDERS.get(data[at + 8 : at + 12].tobytes())
            if order is None:
                raise DamageError("a section has no byte-order mark")
            self._order, self._count = order, 0
        interfaces = self._interfaces[: self._count]
        reached, frames, stop = _walk(data, at, index, interfaces, self._order == ">", self._time)
        if frames:
            self._time = int(index["time"][frames - 1])
        if reached > at or stop == _INCOMPLETE:
            return reached, frames
        if stop in _DAMAGE:
            raise DamageError(_DAMAGE[stop])
        kind, length = struct.unpack_from(self._order + "II", data.data, at)
        if kind == _INTERFACE:
            self._describe(data[at : at + length - 4].tobytes())
        return at + length, 0

    def _describe(self, block: bytes) -> None:
        if len(block) < _OPTIONS_AT:
            raise DamageError("an interface's description is too short")
        if self._count == MAX_INTERFACES:
            raise DamageError(f"a section has more than {MAX_INTERFACES} interfaces")
        link, _, snap = struct.unpack_from(self._order + "HHI", block, 8)
        ticks, offset, at = 10**6, 0, _OPTIONS_AT
        while at + 4 <= len(block):
            code, size = struct.unpack_from(self._order + "HH", block, at)
            value = block[at + 4 : at + 4 + size]
            if code == 0:
                break
            if code == _RESOLUTION_OPTION and len(value) == 1:
                ticks = (2 if value[0] & 0x80 else 10) ** (value[0] & 0x7F)
            elif code == _OFFSET_OPTION and len(value) == 8:
                (offset,) = struct.unpack(self._order + "q", value)
            at += 4 + size + -size % 4
        if ticks >= 1 << 64 or abs(offset) > _LATEST_SECOND:
            raise DamageError("an interface's time resolution or offset is out of range")
        self._interfaces[self._count] = (link, snap or MAX_RECORD, ticks, offset)
        self._count += 1


@jit
def _walk(
    data: Array, at: int, index: Array, interfaces: Array, big_endian: bool, time: int
) -> tuple[int, int, int]:
    start, frames = at, 0
    while frames < len(index) and len(data) - at >= _SMALLEST_BLOCK:
        kind, length = word(data, at, big_endian), word(data, at + 4, big_endian)
        if kind == _SECTION and at > start:
            break  # its length may be in another byte order
        if length < _SMALLEST_BLOCK or length % 4 or length > MAX_RECORD:
            return at, frames, _BAD_LENGTH
        if length > len(data) - at:
            break
        if word(data, at + length - 4, big_endian) != length:
            return at, frames, _BAD_LENGTH
        if kind in (_SECTION, _INTERFACE):
            return at, frames, _DESCRIPTION
        if kind in (_PACKET, _OLD_PACKET, _SIMPLE_PACKET):
            frame = index[frames]
            frame.time = time
            if not _read_packet(data[at : at + length - 4], kind, interfaces, big_endian, frame):
                return at, frames, _BAD_PACKET
            frame.offset += at
            time = frame.time
            frames += 1
        at += length
    return at, frames, _INCOMPLETE


@inline
def _read_packet(block: Array, kind: int, interfaces: Array, big_endian: bool, frame: Row) -> bool:
    frame.offset = _SIMPLE_DATA_AT if kind == _SIMPLE_PACKET else _PACKET_DATA_AT
    room = len(block) - frame.offset
    if room < 0:
        return False
    number = 0 if kind == _SIMPLE_PACKET else word(block, 8, big_endian)
    if kind == _OLD_PACKET:  # 16 bits of interface, then 16 of drops
        number = number >> 16 if big_endian else number & 0xFFFF
    if number >= len(interfaces):
        return False
    interface = interfaces[number]
    frame.link = interface.link
    frame.length = length = word(block, frame.offset - 4, big_endian)
    if kind == _SIMPLE_PACKET:
        frame.captured = min(length, interface.snap, room)
        return True
    frame.captured = captured = word(block, 20, big_endian)
    frame.time = _nanoseconds(word(block, 12, big_endian) << 32 | word(block, 16, big_endian), interface)
    return bool(captured <= room)


@inline
def _nanoseconds(stamp: int, interface: Row) -> int:
    ticks = np.uint64(stamp)
    seconds = np.int64(min(ticks // interface.ticks, np.uint64(2 * _LATEST_SECOND))) + interface.offset
    fraction = np.int64(ticks % interface.ticks * float(SECOND) / interface.ticks + 0.5)
    return int(min(max(seconds, 0), _LATEST_SECOND) * SECOND + fraction)
