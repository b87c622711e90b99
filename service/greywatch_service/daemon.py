"""Runs the service from start to stop, in one process or several."""

import logging
import socket
from contextlib import suppress
from functools import partial
from urllib.parse import urlsplit

from greywatch.logs import start_daemon_logging
from greywatch.tokens import is_loopback
from greywatch_service.app import create_app
from greywatch_service.server import Server, listen
from greywatch_service.settings import Settings
from greywatch_service.signals import Signals
from greywatch_service.supervisor import supervise
from greywatch_service.tokens import Tokens, load_tokens

log = logging.getLogger(__name__)


def run_service(settings: Settings, signals: Signals) -> None:
    """Returns when told to stop. A bad setting, bundle or database is an error before anything is served."""
    listen(settings).close()  # a mistyped address must fail before tokens are made for it
    tokens = load_tokens(settings)
    start_daemon_logging([*settings.secrets, *tokens.secrets])
    if settings.workers > 1:
        with listen(settings) as listener:
            supervise(settings, tokens, listener, signals, partial(_announce, settings, tokens, listener))
        return

    def poll(server: Server) -> None:
        if signals.stop.requests:
            server.should_exit = True
        elif signals.take_reload():
            server.reload_models()

    with signals.stop.interruptible():
        app = create_app(settings, tokens=tokens)
    with listen(settings) as listener:
        Server(app, settings, partial(_announce, settings, tokens, listener), poll).run([listener])


def _announce(settings: Settings, tokens: Tokens, listener: socket.socket) -> None:
    host = f"[{settings.host}]" if ":" in settings.host else settings.host
    scheme = "https" if settings.tls_cert else "http"
    log.info("Greywatch is listening on %s://%s:%d", scheme, host, listener.getsockname()[1])
    is_local = is_loopback(settings.host)
    if tokens.folder:
        undo = " Delete that folder to serve this machine without them." if is_local else ""
        log.info("Requests need a token: send, read and admin are in %s.%s", tokens.folder, undo)
        if settings.database and not settings.database.startswith("sqlite"):
            log.warning("Replicas that do not share that folder make other tokens; give them all the same.")
    if tokens and tokens.unheld:
        log.warning(
            "No token was given for the role %s, so nobody has it.", " or ".join(sorted(tokens.unheld))
        )
    if not is_local and not settings.tls_cert:
        log.warning("Tokens cross the network unencrypted; use --tls-cert, or a proxy that has TLS.")
    if settings.public_url and not tokens:
        with suppress(ValueError):
            if not is_loopback(urlsplit(settings.public_url).hostname or ""):
                log.warning("Requests through --public-url are refused until the service has tokens.")
