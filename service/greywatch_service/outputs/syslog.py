"""Sends notices as RFC 5424 syslog messages: over UDP (RFC 5426), TCP (RFC 6587) or a Unix socket."""

import errno
import json
import os
import re
import socket
from collections.abc import Sequence
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

from greywatch.errors import GreywatchError
from greywatch_service.outputs.eve import event
from greywatch_service.outputs.notices import Notice, facts, one_line
from greywatch_service.outputs.receiver import DeliveryError

PORT = 514
TIMEOUT = 5  # seconds
FACILITY = 16  # local0
LEVELS = {"critical": 2, "high": 3, "medium": 4, "low": 5}  # crit, err, warning, notice
EVE_PREFIX = "eve+"


class Syslog:
    def __init__(self, address: str) -> None:
        self.is_log = address.startswith(EVE_PREFIX)
        self.kind, self.batch = ("syslog-eve", 100) if self.is_log else ("syslog", 1)
        self._scheme, self._place, self._port = _parse(address.removeprefix(EVE_PREFIX))

    def send(self, notices: Sequence[Notice]) -> None:
        messages = [_header(notice) + (event(notice) if self.is_log else _text(notice)) for notice in notices]
        try:
            with self._connect() as link:
                if link.type == socket.SOCK_DGRAM:
                    for message in messages:
                        link.send(message)
                    # Where nothing listens on this host, the refusal is already back.
                    if code := link.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
                        raise OSError(code, os.strerror(code))
                elif self._scheme == "tcp":
                    link.sendall(b"".join(b"%d %s" % (len(message), message) for message in messages))
                else:
                    link.sendall(b"".join(message + b"\n" for message in messages))
        except OSError as error:
            reason = f"{self._place}: {error.strerror or error}"
            raise DeliveryError(reason, refused=error.errno == errno.EMSGSIZE) from None

    def _connect(self) -> socket.socket:
        if self._scheme == "tcp":
            return socket.create_connection((self._place, self._port), TIMEOUT)
        if self._scheme == "udp":
            # IPv4 first: nothing tells a sender of datagrams that it chose the wrong address of a name.
            found = socket.getaddrinfo(self._place, self._port, type=socket.SOCK_DGRAM)
            family, kind, *_, address = min(found, key=lambda entry: entry[0] != socket.AF_INET)
            return _connected(family, kind, address)
        try:
            return _connected(socket.AF_UNIX, socket.SOCK_DGRAM, self._place)
        except OSError as error:
            if error.errno != errno.EPROTOTYPE:
                raise
        return _connected(socket.AF_UNIX, socket.SOCK_STREAM, self._place)


def _parse(address: str) -> tuple[str, str, int]:
    """The scheme, the host or path, and the port."""
    path = address.removeprefix("unix://")
    if path.startswith("/"):
        return "unix", path, 0
    with suppress(ValueError):
        url = urlsplit(address if "://" in address else f"udp://{address}")
        if url.scheme in ("udp", "tcp") and url.hostname and url.port != 0 and url.path in ("", "/"):
            return url.scheme, url.hostname.encode("idna").decode(), url.port or PORT
    raise GreywatchError("--syslog must be udp://HOST[:PORT], tcp://HOST[:PORT] or a socket's full path")


def _connected(family: int, kind: int, address: Any) -> socket.socket:
    link = socket.socket(family, kind)
    try:
        link.settimeout(TIMEOUT)
        link.connect(address)
    except OSError:
        link.close()
        raise
    return link


def _header(notice: Notice) -> bytes:
    """Up to the message: priority, version, time, host, program, no process id, kind, no structured data."""
    host = re.sub("[^!-~]", "-", socket.gethostname()) or "-"
    time = notice.time.isoformat(timespec="microseconds")
    return f"<{8 * FACILITY + LEVELS[notice.severity]}>1 {time} {host} greywatch - {notice.kind} - ".encode()


def _text(notice: Notice) -> bytes:
    """`name="value"` pairs in ASCII. A value is a JSON string, so none can end early or pose as a pair."""
    pairs = {"severity": notice.severity, "summary": one_line(notice.summary)}
    if notice.incident:
        pairs |= facts(notice.incident)
    if notice.url:
        pairs["url"] = notice.url
    return " ".join(f"{name}={json.dumps(value)}" for name, value in pairs.items()).encode()
