"""IP addresses as 16 bytes, IPv4 as ::ffff:a.b.c.d. A network is its addresses' shared leading bytes."""

import ipaddress
import socket
from collections.abc import Iterable
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from greywatch.errors import GreywatchError
from greywatch.records.arrays import from_numpy, to_numpy

WORD = np.dtype("<u8")
Words = NDArray[np.uint64]  # [address, 2]: each address's bytes, eight to a word

SIZE = 16
PACKED = pa.binary(SIZE)  # a column of them
ANY = b""
UNNAMED = b"\xff" * SIZE  # stands for the address of a record that gives only the other one
MAPPED = bytes(10) + b"\xff\xff"
_DOT, _COLON = b".:"

# Bytes in a network and in a region around it, for IPv6 and IPv4: /64 and /24, then /48 and /16.
NETWORK, REGION = (8, 15), (6, 14)


def to_words(addresses: Iterable[bytes]) -> Words:
    return np.array(list(addresses), f"S{SIZE}").view(WORD).reshape(-1, 2)  # networks are padded with zeros


def to_bytes(words: Words) -> list[bytes]:
    addresses: list[bytes] = np.ascontiguousarray(words).view(f"V{SIZE}")[:, 0].tolist()
    return addresses


def parse(column: pa.Array) -> Words:
    """A checked column of addresses. A null is UNNAMED."""
    if column.type == PACKED:
        return np.frombuffer(column.buffers()[1], WORD, 2 * len(column), SIZE * column.offset).reshape(-1, 2)
    text, starts = _letters(column)
    if not column.null_count and _COLON not in text.tobytes():
        return _dotted(text, starts)
    words = to_words([UNNAMED]).repeat(len(column), axis=0)
    colons = to_numpy(pc.match_substring(column, ":"), np.int8, null=-1)
    if len(rows := np.flatnonzero(colons == 0)):
        words[rows] = _dotted(*_letters(column.take(from_numpy(rows))))
    if len(rows := np.flatnonzero(colons == 1)):
        names = column.take(from_numpy(rows)).dictionary_encode()
        packed = to_words(map(partial(socket.inet_pton, socket.AF_INET6), names.dictionary.to_pylist()))
        words[rows] = packed[to_numpy(names.indices, np.int32)]
    return words


def _letters(column: pa.Array) -> tuple[NDArray[np.uint8], NDArray[np.int32]]:
    """The strings' bytes end to end, and where each starts."""
    _, offsets, data = column.buffers()
    bounds = np.frombuffer(offsets or bytes(4), np.int32, len(column) + 1, 4 * column.offset)
    return np.frombuffer(data or b"", np.uint8)[bounds[0] : bounds[-1]], bounds[:-1] - bounds[0]


def _dotted(text: NDArray[np.uint8], starts: NDArray[np.int32]) -> Words:
    """Works out the number that ends at every byte, and picks those that end an octet."""
    is_digit = np.append(text != _DOT, False)
    digits = (text - np.uint8(ord("0"))) * is_digit[:-1].view(np.uint8)
    goes_on = is_digit[1:].copy()  # the next byte is of the same number
    goes_on[starts - 1] = False
    numbers = digits.copy()
    for _ in range(2):
        numbers[1:] = numbers[:-1] * goes_on[:-1].view(np.uint8) * np.uint8(10) + digits[1:]
    octets = numbers.take(np.flatnonzero(is_digit[:-1] & ~goes_on))
    words = np.zeros((2, len(starts)), WORD)
    words[1] = octets.view("<u4").astype(WORD) << np.uint64(32) | to_words([MAPPED])[0, 1]
    return words.T


def spell(address: bytes) -> str | None:
    """An address, or a network in CIDR notation."""
    if address in (ANY, UNNAMED):
        return None
    whole, skipped = address.ljust(SIZE, b"\0"), len(MAPPED) * address.startswith(MAPPED)
    text = socket.inet_ntop(socket.AF_INET if skipped else socket.AF_INET6, whole[skipped:])
    return text if len(address) == SIZE else f"{text}/{8 * (len(address) - skipped)}"


def widen(address: bytes, sizes: tuple[int, int] = NETWORK) -> bytes:
    return address[: sizes[address.startswith(MAPPED)]]


def span_of(text: str, setting: str) -> tuple[bytes, bytes]:
    """The first and last address of a network. An address is a network of one."""
    try:
        network = ipaddress.ip_network(text.strip(), strict=False)
    except ValueError:
        raise GreywatchError(
            f"{setting} has {text[:100]!r}; it must be an address or a network, such as 192.0.2.0/24"
        ) from None
    prefix = MAPPED if network.version == 4 else b""
    return prefix + network.network_address.packed, prefix + network.broadcast_address.packed


class Networks:
    def __init__(self, texts: Iterable[str], setting: str) -> None:
        self._masked: list[tuple[Words, Words]] = []
        for text in texts:
            first, last = to_words(span_of(text, setting))
            self._masked.append((first, ~(first ^ last)))

    def hold(self, addresses: Words) -> NDArray[np.bool_]:
        held = np.zeros(len(addresses), bool)
        high, low = np.ascontiguousarray(addresses.T)
        for first, mask in self._masked:
            if (agree := high & mask[0] == first[0]).any():
                held |= agree & (low & mask[1] == first[1])
        return held


_IPV4 = Networks(["0.0.0.0/0"], "IPv4")
_NETWORK_MASKS = to_words(b"\xff" * size for size in NETWORK)


def networks_of(addresses: Words) -> tuple[Words, NDArray[np.uint64]]:
    """`widen` for a column: each address's network, and its size in bytes."""
    is_ipv4 = _IPV4.hold(addresses).view(np.uint8)
    return addresses & _NETWORK_MASKS.take(is_ipv4, axis=0), np.array(NETWORK, np.uint64)[is_ipv4]
