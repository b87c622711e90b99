"""Knows SSH on any port by its greeting, and tells from the sizes of a server's segments that it accepted a
login.

After the key exchange the server's first small message is SERVICE_ACCEPT, with 17 bytes of payload (RFC
4253). USERAUTH_SUCCESS has 1 (RFC 4252). Padded to blocks of 8 or 16, it is 16 bytes shorter under every
cipher, and every refusal is longer.
"""

from greywatch.jit import Array, Row, inline
from greywatch.machine import be32

PORTS = (22, 2222)  # taken for SSH even where the greeting was not captured

_GREETING = int.from_bytes(b"SSH-")
_KEY_EXCHANGE = 200  # bytes; no greeting is as long, and no key exchange shorter
_SMALLEST_ACCEPT, _LARGEST_ACCEPT = 36, 100  # over the known ciphers and MACs
_AWAITED = 1
_SHORTER = 16


@inline
def hear(entry: Row, packet: Row, from_src: bool, data: Array) -> None:
    """Takes a TCP segment that has a payload and is already counted."""
    connection = entry.connection
    is_first = (connection.src.bytes if from_src else connection.dst.bytes) == packet.payload
    if is_first and packet.payload_captured >= 4 and be32(data, packet.payload_at) == _GREETING:
        connection.content.ssh = 1
    if not from_src and (connection.content.ssh or connection.dst_port in PORTS):
        _hear_server(entry.dialogue, connection.content, packet.payload)


@inline
def _hear_server(dialogue: Row, counts: Row, size: int) -> None:
    """`dialogue.accept_size` is 0 before the key exchange, then _AWAITED until SERVICE_ACCEPT has come."""
    if not dialogue.accept_size:
        dialogue.accept_size = _AWAITED * (size >= _KEY_EXCHANGE)
    elif dialogue.accept_size == _AWAITED:
        if _SMALLEST_ACCEPT <= size <= _LARGEST_ACCEPT:
            dialogue.accept_size = size
    elif size == dialogue.accept_size - _SHORTER:
        counts.ssh_accepted = 1
