"""One HTTP connection: uvicorn's, with bounds on what it may cost, which uvicorn leaves open."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import Any

import httptools
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol, RequestResponseCycle

from greywatch_service.access import NEVER_REFUSED
from greywatch_service.crowd import Crowd
from greywatch_service.refusals import Reason, Refusal
from greywatch_service.shortcut import WHOLE_BODY, Shortcut

LONGEST_HEAD = 64 << 10  # bytes; a head that comes whole in one read may be longer, by at most that read
MOST_HEADERS = 100
LARGE_HEAD = f"the request's head is over {LONGEST_HEAD >> 10} KB or {MOST_HEADERS} lines"
OVERLOADED = "too many requests are waiting; try again after Retry-After seconds"
# Of requests sent before the answer to an earlier one. Past these, that answer closes the connection.
MOST_PIPELINED, PIPELINED_BYTES = 16, 64 << 10
PROGRESS_BYTES = 64 << 10  # less of a body is no sign of life, or a byte now and then would hold a place


class Connection(HttpToolsProtocol):
    """It tells the crowd whenever its client has moved on, and whose turn it then is."""

    opening: asyncio.Task[None] | None = None  # lasts until the end of the TLS handshake
    _serving: RequestResponseCycle | None = None  # `cycle` is the last that was parsed, which may be later
    _unfinished = 0  # bytes since the last of a body, or the end of a request
    _progress = 0

    def __init__(self, crowd: Crowd, on_refusal: Callable[[Reason], None], **uvicorns: Any) -> None:
        super().__init__(**uvicorns)
        self._crowd, self._on_refusal = crowd, on_refusal

    def cut_off(self) -> None:
        if self.transport:
            self.transport.abort()  # `close` would wait for the client to read
        elif self.opening:
            self.opening.cancel()

    def is_held_up(self) -> bool:
        return self.has_request() and self.flow.read_paused and not self.flow.write_paused

    def has_request(self) -> bool:
        return self._serving is not None and not self._serving.response_complete

    def unsent(self) -> int:
        return self.transport.get_write_buffer_size() if self._serving else 0

    def connection_lost(self, exc: Exception | None) -> None:
        self._crowd.forget(self)
        if self._serving:
            self._serving.disconnected = not self._serving.response_complete
            self._serving.message_event.set()
        super().connection_lost(exc)

    def data_received(self, data: bytes | memoryview) -> None:
        self._unfinished += len(data)
        self._parse(data)
        if self.pipeline and sum(len(cycle.body) for cycle, _ in self.pipeline) > PIPELINED_BYTES:
            self._drop_pipeline()
        if self._unfinished > LONGEST_HEAD and self.parser and not self.transport.is_closing():
            self.send_400_response(LARGE_HEAD)

    def on_message_begin(self) -> None:
        if len(self.pipeline) >= MOST_PIPELINED:
            raise OverflowError  # it stops the parser, and uvicorn then calls `send_400_response`
        super().on_message_begin()

    def on_header(self, name: bytes, value: bytes) -> None:
        super().on_header(name, value)
        if len(self.headers) > MOST_HEADERS:
            raise OverflowError

    def send_400_response(self, msg: str) -> None:
        if self.pipeline:  # the client would take it for the answer to an earlier request
            self._drop_pipeline()
        else:
            super().send_400_response(LARGE_HEAD if len(self.headers or ()) > MOST_HEADERS else msg)

    def on_body(self, body: bytes) -> None:
        self._unfinished = 0
        super().on_body(body)
        self._progress += len(body)
        if self._progress >= PROGRESS_BYTES and self.has_request():
            self._moved_on()

    def on_message_complete(self) -> None:
        self._unfinished = 0
        super().on_message_complete()
        if self.has_request():
            self._moved_on()

    def on_response_complete(self) -> None:
        """As uvicorn's, but with no timer: the crowd closes a connection that stays idle."""
        if not self.transport.is_closing():
            self.flow.resume_reading()
            if self.pipeline:
                self._start_asgi_task(*self.pipeline.pop())
        if self._serving and not self._serving.more_body:  # a refusal earns the rest of its body no time
            self._moved_on()

    def pause_writing(self) -> None:
        super().pause_writing()
        self._moved_on()

    def resume_writing(self) -> None:
        super().resume_writing()
        self._moved_on()

    def _parse(self, data: bytes | memoryview) -> None:
        while self.parser:
            try:
                self.parser.feed_data(data)
                return
            except httptools.HttpParserUpgrade as stop:
                if self.parser.get_method() == b"CONNECT":
                    break
                data = self._without_upgrade() + data[stop.args[0] :]
            except httptools.HttpParserError:
                break
        if self.parser:
            self.send_400_response("the request is not valid HTTP")

    def _should_upgrade(self) -> bool:
        """So uvicorn leaves such a request alone, and `_parse` reads it again as a plain one."""
        return True

    def _without_upgrade(self) -> bytes:
        """Its head, for a new parser. httptools drops the body, and Java's client always offers HTTP/2."""
        assert self.parser
        first = self.parser.get_method(), self.url, self.parser.get_http_version().encode()
        lines = (b"%b: %b\r\n" % header for header in self.headers if header[0].strip() != b"upgrade")
        self.parser = httptools.HttpRequestParser(self)
        self.parser.set_dangerous_leniencies(lenient_data_after_close=True)  # as uvicorn's
        return b"%b %b HTTP/%b\r\n%b\r\n" % (*first, b"".join(lines))

    def _start_asgi_task(self, cycle: RequestResponseCycle, app: Any) -> None:
        self._serving = cycle
        self._crowd.wait_for(self)
        super()._start_asgi_task(cycle, partial(self._serve, cycle, self._refusal(cycle), app))

    async def _serve(
        self,
        cycle: RequestResponseCycle,
        refusal: Refusal | None,
        app: Any,
        scope: Any,
        receive: Any,
        send: Any,
    ) -> None:
        if scope["path"] == "/classify" and scope["method"] == "POST":
            send = Shortcut(cycle).send
            if not cycle.more_body:
                scope[WHOLE_BODY], cycle.body = bytes(cycle.body), bytearray()
        try:
            if refusal:
                self._on_refusal(refusal.reason)
                await refusal.send(send)
            else:
                await app(scope, receive, send)
        finally:
            if not cycle.response_complete:
                self._crowd.wait_for(self)

    def _refusal(self, cycle: RequestResponseCycle) -> Refusal | None:
        path, crowd = cycle.scope["path"], self._crowd
        if (crowd.is_full() and path not in NEVER_REFUSED) or (path == "/classify" and crowd.is_behind()):
            return Refusal(Reason.unavailable, OVERLOADED)
        return None

    def _moved_on(self) -> None:
        self._progress, cycle = 0, self._serving
        if cycle is None or cycle.more_body or cycle.response_complete or self.flow.write_paused:
            self._crowd.wait_for(self)
        else:
            self._crowd.work_for(self)

    def _drop_pipeline(self) -> None:
        """A client sends again what a closed connection left unanswered (RFC 9112, 9.3.2)."""
        assert self._serving
        self.pipeline.clear()
        self.cycle, self._serving.keep_alive = self._serving, False
        self.parser = None  # type: ignore[assignment]  # uvicorn then drops whatever comes
        self.flow.resume_reading()  # closing with unread bytes would reset the answer away
