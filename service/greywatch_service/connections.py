"""Bounds what a connection may cost before its request has been looked at, which uvicorn leaves open."""

from typing import Any

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

LONGEST_HEAD = 64 << 10  # bytes; a head that comes whole in one read may be longer, by at most that read
IDLE_SECONDS = 30


class BoundedProtocol(HttpToolsProtocol):
    _unfinished = 0  # bytes since the last of a body, or the end of a request
    _idle_after: Any = False  # the request that was the last when `close_if_idle` found none in progress

    def data_received(self, data: bytes) -> None:
        self._unfinished += len(data)
        super().data_received(data)
        if self._unfinished > LONGEST_HEAD and not self.transport.is_closing():
            self.send_400_response(f"The request's head is over {LONGEST_HEAD >> 10} KB.")

    def on_body(self, body: bytes) -> None:
        self._unfinished = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._unfinished = 0
        super().on_message_complete()

    def close_if_idle(self) -> None:
        """Call every IDLE_SECONDS. It ends a head that trickles in, and a refused body that goes on."""
        if self.cycle is None or self.cycle.response_complete:
            if self._idle_after is self.cycle:
                self.transport.close()
            self._idle_after = self.cycle
