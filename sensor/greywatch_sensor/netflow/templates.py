"""What a template says of its records, as a plan that compiled code follows."""

import struct
from collections.abc import Iterable
from enum import IntEnum, auto
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from greywatch.jit import Array

MAX_FIELDS = 512
FIRST_DATA_SET = 256
VARIABLE = 0xFFFF  # the length of a field whose records give their own
SKIP = -1


class MalformedError(Exception):
    """A datagram breaks its format."""


class Column(IntEnum):
    """What is read of a record. An IPv6 address fills its column and the next."""

    SRC_HIGH = 0
    SRC_LOW = auto()
    DST_HIGH = auto()
    DST_LOW = auto()
    SRC_IPV4 = auto()
    DST_IPV4 = auto()
    SRC_PORT = auto()
    DST_PORT = auto()
    PROTOCOL = auto()
    ICMP = auto()  # the type times 256, and the code
    ICMP_TYPE = auto()
    ICMP_CODE = auto()
    PACKETS = auto()
    BYTES = auto()
    FLAGS = auto()
    BACK_PACKETS = auto()
    BACK_BYTES = auto()
    BACK_FLAGS = auto()
    PAYLOAD = auto()
    BACK_PAYLOAD = auto()
    START = auto()  # in the template's `clock`
    END = auto()
    MILLISECONDS = auto()  # of duration
    BOOT = auto()
    SAMPLER = auto()
    INTERVAL = auto()  # one packet in so many is sampled
    TAKEN = auto()  # or so many packets,
    PASSED = auto()  # and then not so many,
    POPULATION = auto()  # or out of so many


class Clock(IntEnum):
    """How a template gives times. Of several ways, the last one here is used."""

    NONE = 0
    UPTIME = auto()  # milliseconds, in 32 bits
    SECONDS = auto()
    BEFORE_EXPORT = auto()  # microseconds
    NTP = auto()
    MILLISECONDS = auto()


# IANA's information elements, which below 128 are also NetFlow v9's field types. The first one is preferred.
_ELEMENTS = {
    Column.SRC_HIGH: (27,),
    Column.DST_HIGH: (28,),
    Column.SRC_IPV4: (8,),
    Column.DST_IPV4: (12,),
    Column.SRC_PORT: (7, 180, 182),
    Column.DST_PORT: (11, 181, 183),
    Column.PROTOCOL: (4,),
    Column.ICMP: (32, 139),
    Column.ICMP_TYPE: (176, 178),
    Column.ICMP_CODE: (177, 179),
    Column.PACKETS: (2, 298, 86, 24),
    Column.BYTES: (1, 85, 23),
    Column.FLAGS: (6,),
    Column.BACK_PACKETS: (-2, 299, -86),  # negative for RFC 5103's reverse direction
    Column.BACK_BYTES: (-1, -85),
    Column.BACK_FLAGS: (-6,),
    Column.PAYLOAD: (231,),
    Column.BACK_PAYLOAD: (232,),
    Column.MILLISECONDS: (161,),
    Column.BOOT: (160,),
    Column.SAMPLER: (48, 302),
    Column.INTERVAL: (34, 50),
    Column.TAKEN: (305, 309),
    Column.PASSED: (306,),
    Column.POPULATION: (310,),
}
_TIMES = (
    (Clock.MILLISECONDS, (152,), (153, 323)),
    (Clock.NTP, (154, 156), (155, 157, 324, 325)),
    (Clock.BEFORE_EXPORT, (158,), (159,)),
    (Clock.SECONDS, (150,), (151, 322)),
    (Clock.UPTIME, (22,), (21,)),
)
_REVERSE = 29305  # RFC 5103's enterprise number
_ENTERPRISE = 0x8000
_SIZES = {Column.SRC_HIGH: (16,), Column.DST_HIGH: (16,), Column.SRC_IPV4: (4,), Column.DST_IPV4: (4,)}

STEP = np.dtype([("size", np.int32), ("column", np.int32)])


class Template(NamedTuple):
    steps: Array
    least: int  # bytes in a record
    columns: frozenset[int]
    clock: Clock
    is_options: bool


def plan(fields: Iterable[tuple[int, int]], is_options: bool = False) -> Template:
    """From each field's element and length. Element 0 is one of no interest."""
    fields = [(element, size) for element, size in fields if size]
    places = {element: place for place, (element, _) in reversed(list(enumerate(fields)))}
    # A start and an end come from one clock, so one that has both is preferred.
    clock, starts, ends = max(
        _TIMES, key=lambda way: sum(not places.keys().isdisjoint(pair) for pair in way[1:])
    )
    read = {}
    for column, elements in (*_ELEMENTS.items(), (Column.START, starts), (Column.END, ends)):
        found = (places[element] for element in elements if element in places)
        place = next((place for place in found if fields[place][1] in _SIZES.get(column, range(1, 9))), None)
        if place is not None:
            read[place] = int(column)
    steps: list[tuple[int, int]] = []
    for place, (_, size) in enumerate(fields):
        if place not in read and steps and steps[-1][1] == SKIP and steps[-1][0] + size < VARIABLE:
            steps[-1] = steps[-1][0] + size, SKIP
        else:
            steps.append((size, read.get(place, SKIP)))
    least = sum(1 if size == VARIABLE else size for _, size in fields)
    if not least:
        raise MalformedError("a template's records are empty")
    has_time = not {Column.START, Column.END}.isdisjoint(read.values())
    return Template(
        np.array(steps, STEP), least, frozenset(read.values()), clock if has_time else Clock.NONE, is_options
    )


V5 = plan(
    [
        (8, 4),
        (12, 4),
        (0, 8),
        (2, 4),
        (1, 4),
        (22, 4),
        (21, 4),
        (7, 2),
        (11, 2),
        (0, 1),
        (6, 1),
        (4, 1),
        (0, 9),
    ]
)


@lru_cache(16)  # exporters repeat theirs, some in every datagram
def templates_in(body: bytes, version: int, is_options: bool) -> list[tuple[int, Template]]:
    """The templates of one set, with their ids."""
    at, templates = 0, []
    try:
        while len(body) - at >= 4 and any(body[at : at + 4]):  # the rest is padding
            number, count = struct.unpack_from(">HH", body, at)
            at += 4
            if version == 10 and not count:
                continue  # a withdrawal, which RFC 7011 has a collector ignore over UDP
            scopes = 0
            if is_options:
                (more,), at = struct.unpack_from(">H", body, at), at + 2
                if version == 9:  # lengths in bytes, and scopes that have numbers of their own
                    scopes, count = count // 4, (count + more) // 4
            if number < FIRST_DATA_SET or count > MAX_FIELDS:
                raise MalformedError(f"a template has the id {number} and {count:,} fields")
            fields = []
            for place in range(count):
                (element, size), at = struct.unpack_from(">HH", body, at), at + 4
                if version == 10 and element & _ENTERPRISE:
                    (enterprise,), at = struct.unpack_from(">I", body, at), at + 4
                    element = (_ENTERPRISE - element) * (enterprise == _REVERSE)
                fields.append((element * (place >= scopes), size))
            templates.append((number, plan(fields, is_options)))
    except struct.error:
        raise MalformedError("a template runs past its set") from None
    return templates
