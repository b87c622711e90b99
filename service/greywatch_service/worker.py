"""One of several processes that serve. It has two pipes to its supervisor.

orders      bring a list of bundle folders to load, or None to begin a reload as a request would
requests    ask for all the workers to be reloaded

A start, a list of folders and a request are each answered with what went wrong, or None.
"""

import os
import shutil
import signal
import socket
import threading
from contextlib import suppress
from dataclasses import replace
from multiprocessing import parent_process
from multiprocessing.connection import Connection

from greywatch.errors import GreywatchError
from greywatch.logs import start_daemon_logging
from greywatch_service.app import create_app
from greywatch_service.metrics import SHARED_FOLDER
from greywatch_service.models import Models, load_detectors
from greywatch_service.server import Server
from greywatch_service.settings import Settings
from greywatch_service.tokens import Tokens


def work(
    settings: Settings,
    tokens: Tokens,
    listener: socket.socket,
    bundles: list[str],
    orders: Connection,
    requests: Connection,
) -> None:
    start_daemon_logging([*settings.secrets, *tokens.secrets])

    def reload_all() -> None:
        try:
            requests.send(None)
            problem = requests.recv()
        except EOFError, OSError:
            problem = "the service is stopping"
        if problem:
            raise GreywatchError(problem)

    def on_start() -> None:
        arguments = (orders, settings, app.state.models, server)
        threading.Thread(target=_obey, args=arguments, name="orders", daemon=True).start()

    try:
        app = create_app(replace(settings, models=tuple(bundles)), tokens=tokens, reload_all=reload_all)
        server = Server(app, settings, on_start)
    except (GreywatchError, OSError) as error:
        orders.send(str(error))
        return
    # uvicorn raises the signal again when it has drained, which by default would cut the exit short.
    signal.signal(signal.SIGTERM, server.handle_exit)
    server.run([listener])
    if (supervisor := parent_process()) and not supervisor.is_alive():
        shutil.rmtree(os.environ[SHARED_FOLDER], ignore_errors=True)


def _obey(orders: Connection, settings: Settings, models: Models, server: Server) -> None:
    with suppress(EOFError, OSError):
        orders.send(None)
        while True:
            bundles = orders.recv()
            if bundles is None:
                server.reload_models()
                continue
            try:
                models.replace(load_detectors(replace(settings, models=tuple(bundles))))
            except GreywatchError as error:
                orders.send(str(error))
            else:
                orders.send(None)
    # The supervisor was killed. A worker that stayed would keep the port from the next start.
    server.should_exit = True
