"""The ways a request can be refused. They are also the closed set of reasons in the metrics."""

from enum import Enum
from typing import Any

import msgspec
from starlette.types import Send

from greywatch.errors import GreywatchError, LimitError, RecordError

RETRY_AFTER_SECONDS = 1
SLICE_BYTES = 128 << 10
NO_SNIFFING = (b"x-content-type-options", b"nosniff")


class Reason(Enum):
    unreadable = 400
    unauthorized = 401
    forbidden = 403
    unknown_model = 404
    timeout = 408
    too_large = 413
    unsupported_type = 415
    invalid = 422
    unavailable = 503


class Refusal(Exception):
    def __init__(self, reason: Reason, detail: str, **place: Any) -> None:
        super().__init__(detail)
        self.reason = reason
        self.body = {"detail": detail, **place}

    @classmethod
    def of(cls, error: GreywatchError) -> Refusal:
        if isinstance(error, RecordError):
            return cls(Reason.invalid, str(error), record=error.index, field=error.field)
        return cls(Reason.too_large if isinstance(error, LimitError) else Reason.unreadable, str(error))

    @property
    def headers(self) -> list[tuple[bytes, bytes]]:
        if self.reason is Reason.unauthorized:
            return [(b"www-authenticate", b'Bearer realm="greywatch"')]
        return [(b"retry-after", b"%d" % RETRY_AFTER_SECONDS)] if self.reason is Reason.unavailable else []

    async def send(self, send: Send) -> None:
        await respond(
            send, self.reason.value, b"application/json", msgspec.json.encode(self.body), self.headers
        )


async def respond(
    send: Send, status: int, media_type: bytes, content: bytes, headers: list[tuple[bytes, bytes]]
) -> None:
    """A whole response, for the code that goes round the framework."""
    headers += (b"content-type", media_type), (b"content-length", b"%d" % len(content)), NO_SNIFFING
    await send({"type": "http.response.start", "status": status, "headers": headers})
    # Each slice waits for the client to take the last, so an unread answer stays its caller's to account for.
    start = 0
    while len(content) - start > SLICE_BYTES:
        await send(
            {"type": "http.response.body", "body": content[start : start + SLICE_BYTES], "more_body": True}
        )
        start += SLICE_BYTES
    await send({"type": "http.response.body", "body": content[start:]})
