"""Receives exports on a UDP socket. A thread empties it, so a burst is not lost while records are made."""

import ipaddress
import math
import socket
import struct
import sys
import threading
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache

from greywatch.errors import GreywatchError
from greywatch_sensor.settings import Network, spell_address

QUEUE_BYTES = 64 << 20
SOCKET_BYTES = 16 << 20

_LARGEST = 65_535
_DATAGRAM_COST = 256  # bytes that Python takes to hold one
_WAKE_SECONDS = 0.02
_LAST_SECONDS = 1.0  # the longest wait, at exit, for what is still in the kernel
_SO_RCVBUFFORCE, _SO_MEMINFO = 33, 55  # Linux's
_MEMINFO = struct.Struct("9I")  # the last is the number of datagrams dropped


class Listener:
    """With `exporters`, datagrams from any other address are counted and left unread."""

    def __init__(self, host: str, port: int, exporters: Sequence[Network] = ()) -> None:
        self.refused = self._overflowed = self._dropped = 0
        self._exporters = exporters
        self._sender = lru_cache(4096)(self._admitted)
        self._queue: deque[tuple[bytes, str, int]] = deque()
        self._queued = self._taken = 0  # bytes; each is written by one thread
        self._socket = _bound(host, port)
        self.host, self.port = self._socket.getsockname()[:2]
        self._deadline = math.inf  # set on closing
        self._thread = threading.Thread(target=self._receive, name="netflow", daemon=True)
        self._thread.start()

    @property
    def dropped(self) -> int:
        """Datagrams that found the socket's buffer or the queue full."""
        if sys.platform == "linux":
            with suppress(OSError, struct.error):
                self._dropped = _MEMINFO.unpack(
                    self._socket.getsockopt(socket.SOL_SOCKET, _SO_MEMINFO, _MEMINFO.size)
                )[-1]
        return self._dropped + self._overflowed

    @property
    def waiting(self) -> int:
        return len(self._queue)

    def take(self, most_bytes: int) -> Iterator[tuple[bytes, str, int]]:
        """The oldest datagrams, with their senders' addresses and ports."""
        end = self._taken + most_bytes
        while self._queue and self._taken < end:
            item = self._queue.popleft()
            self._taken += len(item[0]) + _DATAGRAM_COST
            yield item

    def close(self) -> None:
        """What was received can still be taken."""
        self._deadline = min(self._deadline, time.monotonic() + _LAST_SECONDS)
        self._thread.join()
        self._dropped = self.dropped - self._overflowed
        self._socket.close()

    def _receive(self) -> None:
        while time.monotonic() < self._deadline:
            try:
                datagram, (address, port, *_) = self._socket.recvfrom(_LARGEST)
            except TimeoutError:
                if self._deadline < math.inf:
                    return
                continue
            if not (sender := self._sender(address)):
                self.refused += 1
            elif self._queued - self._taken > QUEUE_BYTES:
                self._overflowed += 1
            else:
                self._queued += len(datagram) + _DATAGRAM_COST
                self._queue.append((datagram, sender, port))

    def _admitted(self, address: str) -> str | None:
        """An IPv6 socket spells an IPv4 sender as ::ffff:a.b.c.d."""
        parsed = ipaddress.ip_address(address)
        parsed = getattr(parsed, "ipv4_mapped", None) or parsed
        return (
            str(parsed)
            if not self._exporters or any(parsed in network for network in self._exporters)
            else None
        )


def _bound(host: str, port: int) -> socket.socket:
    listener = None
    try:
        family, kind, _, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_DGRAM)[0]
        listener = socket.socket(family, kind)
        # The first is capped by net.core.rmem_max, and the second needs CAP_NET_ADMIN.
        for option in (socket.SO_RCVBUF, *[_SO_RCVBUFFORCE] * (sys.platform == "linux")):
            with suppress(OSError):
                listener.setsockopt(socket.SOL_SOCKET, option, SOCKET_BYTES)
        listener.bind(address)
    except (OSError, UnicodeError) as error:
        if listener:
            listener.close()
        raise GreywatchError(
            f"cannot listen for NetFlow on {spell_address(host, port)}: {getattr(error, 'strerror', error)}"
        ) from None
    listener.settimeout(_WAKE_SECONDS)
    return listener
