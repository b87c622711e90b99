"""The classic pcap format."""

import struct

from greywatch.jit import Array, jit
from greywatch_sensor.captures.container import MAX_RECORD, DamageError, word
from greywatch_sensor.packets import SECOND
from greywatch_sensor.recognition import PCAP_MAGICS

_FILE_HEADER, _LINK_AT = 24, 20
_SECONDS_AT, _FRACTION_AT, _CAPTURED_AT, _LENGTH_AT = 0, 4, 8, 12


class Pcap:
    def __init__(self) -> None:
        self._layout: tuple[bool, int, int, int] | None = None

    def walk(self, data: Array, at: int, index: Array) -> tuple[int, int]:
        if self._layout is None:
            if len(data) - at < _FILE_HEADER:
                return at, 0
            big_endian, tick, header = PCAP_MAGICS[data[at : at + 4].tobytes()]
            (link,) = struct.unpack_from(">I" if big_endian else "<I", data.data, at + _LINK_AT)
            self._layout = (big_endian, tick, header, link & 0xFFFF)  # the high bits describe checksums
            return at + _FILE_HEADER, 0
        reached, frames, damaged = _walk(data, at, index, self._layout)
        if damaged and reached == at:
            raise DamageError(f"a packet claims more than {MAX_RECORD >> 20} MiB")
        return reached, frames


@jit
def _walk(data: Array, at: int, index: Array, layout: tuple[bool, int, int, int]) -> tuple[int, int, bool]:
    big_endian, tick, header, link = layout
    frames = 0
    while frames < len(index) and len(data) - at >= header:
        captured = word(data, at + _CAPTURED_AT, big_endian)
        if captured > min(MAX_RECORD, len(data) - at - header):
            return at, frames, captured > MAX_RECORD
        frame = index[frames]
        frame.offset, frame.captured, frame.link = at + header, captured, link
        frame.length = word(data, at + _LENGTH_AT, big_endian)
        seconds, fraction = (
            word(data, at + _SECONDS_AT, big_endian),
            word(data, at + _FRACTION_AT, big_endian),
        )
        frame.time = seconds * SECOND + fraction * tick
        frames += 1
        at += header + captured
    return at, frames, False
