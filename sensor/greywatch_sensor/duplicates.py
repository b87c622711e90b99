"""Drops the copies that a mirror port makes, while a flood of identical packets still shows.

Identical packets, each within the window of the one before, form a run. The first passes, the next three are
copies, and the rest are a flood and pass. On a link that has lately repeated most packets, every second one
is dropped first, so that a mirrored flood counts as the original does.
"""

from typing import NamedTuple

import numpy as np

from greywatch.jit import Array, Row, inline
from greywatch.machine import le64, prefetch, u8
from greywatch_sensor.table import Secret, digest

MAX_COPIES = 3

_BUCKETS, _WAYS = 4096, 4
_MIRRORED, _MAX_EVIDENCE = 6, 32
_SIGHTING = np.dtype([("fingerprint", np.int64), ("until", np.int64), ("run", np.int64)])
_LINK = np.dtype([("window", np.int64), ("evidence", np.int64)])


class Recent(NamedTuple):
    sightings: Array
    link: Row


def new_recent(window: int) -> Recent:
    return Recent(np.zeros(_BUCKETS * _WAYS, _SIGHTING), np.array([(window, 0)], _LINK)[0])


@inline
def fingerprint(frame: Array, at: int, packet: Row, secret: Secret) -> int:
    """Covers 32 bytes from the transport header on, whose checksum stands for the rest.

    It leaves out what a switch or router changes between two copies: link headers, TTL and IP checksum.
    """
    shape = packet.ip_bytes << 24 | packet.ip_id << 8 | packet.protocol
    place = packet.scope + packet.fragment.datagram + packet.fragment.offset
    head = (_word(frame, at), _word(frame, at + 8), _word(frame, at + 16), _word(frame, at + 24))
    ends = (packet.src_high, packet.src_low, packet.dst_high, packet.dst_low, shape, place)
    return digest(secret, ends + head)


@inline
def _word(frame: Array, at: int) -> int:
    if len(frame) - at >= 8:
        return le64(frame, at)
    word = 0
    for position in range(at, len(frame)):
        word = word << 8 | u8(frame, position)
    return word


@inline
def _bucket(packet: Row) -> int:
    return int((packet.fingerprint & (_BUCKETS - 1)) * _WAYS)


@inline
def expect_copy(recent: Recent, packet: Row) -> None:
    """Hint that `is_copy` will soon be asked about this packet."""
    prefetch(recent.sightings, _bucket(packet))
    prefetch(recent.sightings, _bucket(packet) + _WAYS - 1)


@inline
def is_copy(recent: Recent, packet: Row) -> bool:
    link = recent.link
    if not link.window:
        return False
    first = oldest = _bucket(packet)
    earliest = recent.sightings[first].until
    for way in range(first, first + _WAYS):
        sighting = recent.sightings[way]
        if sighting.fingerprint == packet.fingerprint and packet.clock < sighting.until:
            sighting.until = packet.clock + link.window
            return _repeat(sighting, link)
        oldest += (way - oldest) * (sighting.until < earliest)  # no branch, since it would be a coin toss
        earliest = min(earliest, sighting.until)
    sighting = recent.sightings[oldest]
    sighting.fingerprint, sighting.run, sighting.until = (
        packet.fingerprint,
        1,
        packet.clock + link.window,
    )
    link.evidence = max(link.evidence - 1, 0)
    return False


@inline
def _repeat(sighting: Row, link: Row) -> bool:
    longest = 1 + MAX_COPIES
    # Past twice the longest run of copies only evenness matters, so the count cannot overflow.
    sighting.run += 1 if sighting.run < 2 * longest + 2 else -1
    # An ordinary packet takes 1 from the evidence of mirroring, and a packet seen exactly twice adds 1.
    if sighting.run == 2:
        link.evidence = min(link.evidence + 2, _MAX_EVIDENCE)
    elif sighting.run == 3:
        link.evidence = max(link.evidence - 1, 0)
    if link.evidence >= _MIRRORED:
        return bool(sighting.run % 2 == 0 or sighting.run <= 2 * longest)
    return bool(sighting.run <= longest)
