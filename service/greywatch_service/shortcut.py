"""Shorter ways than ASGI's for a small request to /classify, whose verdict costs less than its HTTP does."""

import asyncio
from typing import Any

from uvicorn.protocols.http.httptools_impl import STATUS_LINE, RequestResponseCycle

WHOLE_BODY = "greywatch.body"  # in the scope, in place of `receive`, if it came along with the head


class Shortcut:
    """Sends an answer's head and body in one system call. Only for headers of our own, with a length."""

    __slots__ = ("_cycle", "_start")

    def __init__(self, cycle: RequestResponseCycle) -> None:
        self._cycle = cycle
        self._start: Any = None

    async def send(self, message: Any) -> None:
        cycle, start = self._cycle, self._start
        if message["type"] == "http.response.start":
            self._start = message
            # A batch's answers then leave one straight after another, and wake their reader less often.
            await asyncio.sleep(0)
        elif start is None:
            await cycle.send(message)
        elif (
            message.get("more_body") or not cycle.keep_alive or cycle.flow.write_paused or cycle.disconnected
        ):
            self._start = None
            await cycle.send(start)
            await cycle.send(message)
        else:
            lines = b"\r\n".join(map(b": ".join, (*cycle.default_headers, *start["headers"])))
            cycle.transport.write(b"%b%b\r\n\r\n%b" % (STATUS_LINE[start["status"]], lines, message["body"]))
            cycle.response_started = cycle.response_complete = True
            cycle.on_response()
