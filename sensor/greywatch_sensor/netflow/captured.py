"""Finds NetFlow and IPFIX datagrams among a capture's packets, by their structure and on any port."""

from collections.abc import Callable

import numpy as np

from greywatch.jit import Array, inline, jit
from greywatch.machine import be16
from greywatch_sensor.addresses import format_addresses
from greywatch_sensor.netflow.templates import FIRST_DATA_SET
from greywatch_sensor.packets import TCP, TICK, TRAFFIC, UDP

_OTHER, _TALK, _EXPORT = range(3)  # talk is any other TCP or UDP
_V5_HEADER, _V5_RECORD, _V9_HEADER, _IPFIX_HEADER = 24, 48, 20, 16


class ExportFinder:
    """A meter's `inspect`. It hides the exports only while the capture has shown nothing else."""

    def __init__(self, take: Callable[[bytes, str, int], None], *, only: bool) -> None:
        self.hidden = 0
        self.has_talk = False
        self._take, self._only = take, only

    def __call__(self, packets: Array, data: Array) -> None:
        kinds = np.empty(len(packets), np.int8)
        found = _sort(packets, data, kinds)
        self.has_talk = self.has_talk or bool((kinds == _TALK).any())
        if found:
            rows = np.flatnonzero(kinds == _EXPORT)
            addresses = format_addresses(packets["src_high"][rows], packets["src_low"][rows]).to_pylist()
            places = packets[["payload_at", "payload_captured", "src_port"]][rows].tolist()
            for address, (at, size, port) in zip(addresses, places, strict=True):
                self._take(data[at : at + size].tobytes(), address, port)
            if not self.has_talk:
                packets["kind"][rows] = TICK
                self.hidden += found
        if self._only:
            packets["kind"] = TICK


@jit
def _sort(packets: Array, data: Array, kinds: Array) -> int:
    found = 0
    for row in range(len(packets)):
        packet = packets[row]
        kinds[row] = _OTHER
        if packet.kind == TRAFFIC and packet.protocol in (TCP, UDP) and not packet.fragment.offset:
            payload = data[packet.payload_at : packet.payload_at + packet.payload_captured]
            is_export = packet.protocol == UDP and _is_export(payload, packet.payload, packet.fragment.more)
            kinds[row] = _EXPORT if is_export else _TALK
            found += is_export
    return found


@inline
def _is_export(payload: Array, size: int, goes_on: bool) -> bool:
    """Whether its lengths add up to `size`, as far as they were captured."""
    if len(payload) < _V9_HEADER + 4:
        return False
    version, claim = be16(payload, 0), be16(payload, 2)
    if version == 5:
        return bool(claim and size == _V5_HEADER + claim * _V5_RECORD)
    if version != 9 and (version != 10 or (claim != size and not goes_on)):
        return False
    start = at = _V9_HEADER if version == 9 else _IPFIX_HEADER
    while at + 4 <= len(payload):
        number, length = be16(payload, at), be16(payload, at + 2)
        if not (number or length):  # padding
            return at > start
        if length < 4 or (number < FIRST_DATA_SET and number >> 1 != version - 9):
            return False
        at += length
    return bool(at <= size or goes_on)
