"""Just enough of an HTTP client. A library's would cost more for each request than the service does."""

import asyncio
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.client import HTTPConnection
from threading import Event
from typing import NamedTuple

type Address = tuple[str, int]

PROBE_SECONDS = 0.1
TIMEOUT_SECONDS = 60  # a sensor's


class Reply(NamedTuple):
    status: int
    headers: dict[bytes, bytes]
    body: bytes


def head(path: str, length: int, *lines: str) -> bytes:
    return "\r\n".join(
        (f"POST {path} HTTP/1.1", "Host: localhost", f"Content-Length: {length}", *lines, "\r\n")
    ).encode()


class Client:
    """One connection, opened by its first request."""

    def __init__(self, address: Address) -> None:
        self._address, self._writer = address, None

    async def ask(self, *parts: bytes) -> Reply:
        async with asyncio.timeout(TIMEOUT_SECONDS):
            if self._writer is None or self._reader.at_eof():
                self.close()
                self._reader, self._writer = await asyncio.open_connection(*self._address, limit=1 << 20)
            self._writer.writelines(parts)
            first, *lines = (await self._reader.readuntil(b"\r\n\r\n")).lower().strip().split(b"\r\n")
            headers = dict(line.split(b": ", 1) for line in lines)
            body = await self._reader.readexactly(int(headers[b"content-length"]))
        return Reply(int(first.split()[1]), headers, body)

    def close(self) -> None:
        if self._writer:
            self._writer.transport.abort()


def ask_once(address: Address, path: str, body: bytes | None = None) -> int:
    """On a new connection, as a probe comes. The status, or 0 for no answer."""
    connection = HTTPConnection(*address, timeout=TIMEOUT_SECONDS)
    try:
        connection.request("GET" if body is None else "POST", path, body)
        response = connection.getresponse()
        response.read()
    except OSError:
        return 0
    finally:
        connection.close()
    return response.status


@contextmanager
def timing(ask: Callable[[], int]) -> Iterator[list[float]]:
    """Asks ten times a second, from a thread. Yields the seconds that each took; infinity for no 200."""
    seconds, done = [], Event()

    def repeat() -> None:
        while not done.wait(PROBE_SECONDS):
            started = time.perf_counter()
            seconds.append(time.perf_counter() - started if ask() == 200 else float("inf"))

    with ThreadPoolExecutor(1) as thread:
        asking = thread.submit(repeat)
        try:
            yield seconds
        finally:
            done.set()
        asking.result()
