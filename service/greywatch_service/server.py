"""Runs the application under uvicorn, in one process."""

import errno
import gc
import socket
import threading
from collections.abc import Callable
from functools import partial

import uvicorn
from fastapi import FastAPI

from greywatch.errors import GreywatchError
from greywatch.tls import server_context
from greywatch_service.acceptor import Acceptor, room_for_connections
from greywatch_service.connections import Connection
from greywatch_service.crowd import PATIENCE_SECONDS, Crowd
from greywatch_service.settings import Settings

BACKLOG = 4096  # Linux's most, by default
DRAIN_SECONDS = 30
TICKS_A_SECOND = 10  # uvicorn's


class Server(uvicorn.Server):
    """`on_start` is called once requests are being answered, and `poll` ten times a second from then on."""

    def __init__(
        self,
        app: FastAPI,
        settings: Settings,
        on_start: Callable[[], None] = lambda: None,
        poll: Callable[[Server], None] = lambda server: None,
    ) -> None:
        self._tls = None
        if settings.tls_cert:
            self._tls = server_context(settings.tls_client_ca, settings.tls_cert, settings.tls_key)
        self._crowd = Crowd(room_for_connections(), max(PATIENCE_SECONDS, settings.body_timeout))
        config = uvicorn.Config(
            app,
            ws="none",
            lifespan="on",
            workers=1,
            log_config=None,
            log_level="warning",
            access_log=False,
            server_header=False,
            proxy_headers=False,
            timeout_lame_duck=settings.stop_delay,
            timeout_graceful_shutdown=DRAIN_SECONDS,
        )
        super().__init__(config)
        self._state, self._on_start, self._poll = app.state, on_start, poll

    def reload_models(self) -> None:
        """Returns at once; the log has the outcome."""
        threading.Thread(target=self._state.reloader.attempt, name="reload").start()

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup([])
        new = partial(
            Connection,
            self._crowd,
            self._state.metrics.count_refusal,
            config=self.config,
            server_state=self.server_state,
            app_state=self.lifespan.state,
        )
        self.servers = [Acceptor(each, self._tls, self._crowd, new) for each in sockets or ()]  # type: ignore[misc]

    async def main_loop(self) -> None:
        gc.freeze()  # the collector need not walk the libraries' objects between requests
        self._on_start()
        await super().main_loop()

    async def on_tick(self, counter: int) -> bool:
        self._poll(self)
        self._state.metrics.sample()
        if counter % TICKS_A_SECOND == 0:
            self._crowd.sweep(self._state.intake.queued, self._state.intake.queue_limit)
        return await super().on_tick(counter)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._state.stopping = True
        await super().shutdown(sockets)


def listen(settings: Settings) -> socket.socket:
    try:
        listener = socket.create_server(
            (settings.host, settings.port),
            family=socket.AF_INET6 if ":" in settings.host else socket.AF_INET,
            backlog=BACKLOG,
        )
    except OSError as error:
        cause = (error.strerror or "").partition(" (while attempting")[0]  # which names the address again
        advice = "; choose another --port" if error.errno in (errno.EADDRINUSE, errno.EACCES) else ""
        raise GreywatchError(
            f"cannot listen on {settings.host} port {settings.port}: {cause}{advice}"
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
