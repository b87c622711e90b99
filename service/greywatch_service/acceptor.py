"""Takes connections from the service's port, as many as there are descriptors for."""

import asyncio
import logging
import socket
import ssl
import sys
from collections.abc import Callable
from contextlib import suppress

from greywatch_service.connections import Connection
from greywatch_service.crowd import MOST_CONNECTIONS, Crowd

log = logging.getLogger(__name__)

AT_ONCE = 32  # connections in one round of the event loop
PAUSE_SECONDS = 0.1
SPARE_FILES = 256  # for the database, the outputs, child processes, and connections that are closing


def room_for_connections() -> int:
    """Raises this process's limit on open files, often 1,024, as far as is needed and allowed."""
    if sys.platform == "win32":
        return MOST_CONNECTIONS
    import resource

    wanted, limits = MOST_CONNECTIONS + SPARE_FILES, resource.getrlimit(resource.RLIMIT_NOFILE)
    soft, hard = (wanted if limit == resource.RLIM_INFINITY else min(limit, wanted) for limit in limits)
    if soft < hard:
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, limits[1]))
    return max(hard - SPARE_FILES, hard // 4)


class Acceptor:
    """Stands in for the event loop's server, which has two faults here.

    It shows no connection before the end of its TLS handshake, so silent ones could use up the descriptors.
    And it takes one in each round of the loop, so under load a probe would wait behind every other newcomer.
    """

    def __init__(
        self, listener: socket.socket, tls: ssl.SSLContext | None, crowd: Crowd, new: Callable[[], Connection]
    ) -> None:
        self._listener, self._tls, self._crowd, self._new = listener, tls, crowd, new
        self._loop = asyncio.get_running_loop()
        self._tasks = {self._loop.create_task(self._accept())}
        listener.setblocking(False)

    def close(self) -> None:
        for task in self._tasks:
            task.cancel()

    async def wait_closed(self) -> None:
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def _accept(self) -> None:
        while True:
            try:
                self._admit((await self._loop.sock_accept(self._listener))[0])
                for _ in range(AT_ONCE - 1):
                    self._admit(self._listener.accept()[0])
            except BlockingIOError, ConnectionError:
                pass
            except OSError as error:
                log.error("cannot accept a connection: %s", error.strerror)
                await asyncio.sleep(PAUSE_SECONDS)

    def _admit(self, accepted: socket.socket) -> None:
        connection = self._new()
        # Eager, so that the loop owns the socket before anything can cancel the task.
        task = asyncio.Task(self._open(connection, accepted), loop=self._loop, eager_start=True)
        task.add_done_callback(self._tasks.discard)
        self._tasks.add(task)
        connection.opening = task
        self._crowd.admit(connection)

    async def _open(self, connection: Connection, accepted: socket.socket) -> None:
        try:
            with suppress(OSError):  # the client has gone, or does not speak TLS
                await self._loop.connect_accepted_socket(lambda: connection, accepted, ssl=self._tls)
        finally:
            connection.opening = None
            if not connection.transport:
                self._crowd.forget(connection)
