"""What the pcap and pcapng readers share."""

from typing import Protocol

from greywatch.jit import Array, inline
from greywatch.machine import be32, le32

MAX_RECORD = 16 << 20  # bytes; a larger claim is damage, and waiting for it would hold the file in memory


class DamageError(Exception):
    """The bytes at the position reached are not what the format allows."""


class Container(Protocol):
    def walk(self, data: Array, at: int, index: Array) -> tuple[int, int]:
        """Index some whole records from `at`. Gives the position reached and the frames written.

        It stays at `at` only if the record there is incomplete, and raises DamageError if it is damaged.
        """


@inline
def word(data: Array, at: int, big_endian: bool) -> int:
    return be32(data, at) if big_endian else le32(data, at)
