"""POST /classify. Plain ASGI, because a framework's parameter handling costs more than a verdict."""

import asyncio
import logging
import re
import time
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple
from urllib.parse import parse_qsl

from starlette.requests import ClientDisconnect
from starlette.types import Receive, Scope, Send

from greywatch.errors import GreywatchError, LimitError
from greywatch.records import ipc
from greywatch.records.reader import Form
from greywatch_service import answers, bodies
from greywatch_service.metrics import Metrics
from greywatch_service.models import Models, ServedModel
from greywatch_service.refusals import Reason, Refusal, respond
from greywatch_service.settings import MB
from greywatch_service.shortcut import WHOLE_BODY
from greywatch_service.store.database import StoreError
from greywatch_service.store.store import Store

log = logging.getLogger(__name__)

# Up to these sizes the work takes a few milliseconds at most, and stays on the event loop.
INLINE_BYTES = MB  # no limit on a body is lower
INLINE_RESULTS = 4096
FEW_RECORDS = 16  # which take no more memory than any request is charged
# Once the queue holds this much, all but small bodies take turns to be read.
CROWDED_BYTES, SMALL_BYTES = 8 << 20, 16 << 10

MAX_EXPLAINED = 10_000  # records in a request; each may cost a run of the network for every field

IDEMPOTENCY_KEY = re.compile(rb"[ -~]{1,200}")
SWITCH = {
    "true": True,
    "1": True,
    "yes": True,
    "on": True,
    "false": False,
    "0": False,
    "no": False,
    "off": False,
}

Headers = dict[bytes, bytes]


class Query(NamedTuple):
    model: str | None = None
    probabilities: bool = False
    explain: bool = False


class ClassifyEndpoint:
    def __init__(self, models: Models, intake: bodies.Intake, store: Store, metrics: Metrics) -> None:
        self._models, self._intake, self._store, self._metrics = models, intake, store, metrics
        # One thread, so that only one large body is unpacked at a time, however many are waiting.
        self._thread = ThreadPoolExecutor(1, "bodies")
        self._explaining = ThreadPoolExecutor(1, "explain")  # apart, so that it holds up no plain request
        self._turn, self._unpacking = asyncio.Lock(), asyncio.Lock()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started = time.perf_counter()
        with bodies.Ticket(self._intake) as ticket:
            try:
                media_type, content = await self._answer(scope, receive, ticket)
            except ClientDisconnect:
                return
            except StoreError as error:
                log.error("%s", error)
                await self._refuse(
                    send, Refusal(Reason.unavailable, "the database cannot be written just now")
                )
            except GreywatchError as error:
                await self._refuse(send, Refusal.of(error))
            except Refusal as refusal:
                await self._refuse(send, refusal)
            else:
                self._metrics.latency.observe(time.perf_counter() - started)
                ticket.end_work()  # a slow reader holds up no other body
                await respond(send, 200, media_type, content, [])

    def close(self) -> None:
        self._thread.shutdown()
        self._explaining.shutdown()

    async def _answer(self, scope: Scope, receive: Receive, ticket: bodies.Ticket) -> tuple[bytes, bytes]:
        headers: Headers = dict(scope["headers"])
        query = _query(scope["query_string"])
        key = _idempotency_key(headers)
        named = None if query.model is None else self._models.named(query.model)
        model, upload = await self._upload(named, headers, scope.get(WHOLE_BODY), receive, ticket)
        images, codes = upload.images, upload.codes
        if query.explain and len(images) > MAX_EXPLAINED:
            raise LimitError(f"explain takes up to {MAX_EXPLAINED:,} records; send the body in parts")
        if len(images) > FEW_RECORDS:
            ticket.hold(upload.nbytes)
        verdicts = await model.batcher.judge(images)
        if query.explain:
            verdicts = await asyncio.wrap_future(
                self._explaining.submit(model.detector.explained, verdicts, images)
            )

        name = model.detector.name
        arrow = answers.wants_arrow(headers.get(b"accept", b""))
        write = answers.as_arrow if arrow else answers.as_json
        if len(verdicts) * (1 + len(verdicts.attributions)) <= INLINE_RESULTS:
            content = write(name, verdicts, query.probabilities)
        else:
            content = await asyncio.wrap_future(
                self._thread.submit(write, name, verdicts, query.probabilities)
            )
            ticket.hold(len(content))
        # Last, since nothing that is refused may be counted.
        model.metrics.count(await self._store.record(model.detector, upload, verdicts, key), codes)
        return answers.ARROW if arrow else answers.JSON, content

    async def _upload(
        self,
        named: ServedModel | None,
        headers: Headers,
        whole: bytes | None,
        receive: Receive,
        ticket: bodies.Ticket,
    ) -> tuple[ServedModel, bodies.Upload]:
        model = named or self._models.default
        form = bodies.form_of(headers.get(b"content-type", b"").decode("latin-1"))
        decompressor = bodies.decompressor_of(headers.get(b"content-encoding", b"").decode("latin-1"))
        if whole is None:
            body = await ticket.receive(receive, int(headers.get(b"content-length", 0)))
        else:
            self._intake.check_size(len(body := whole))
            ticket.hold(len(body))

        def read_stream(stream: ipc.Stream) -> tuple[ServedModel, bodies.Upload]:
            chosen = named or self._models.for_columns(stream.names)
            return chosen, bodies.read_stream(stream, chosen.detector, self._intake)

        def read() -> tuple[ServedModel, bodies.Upload]:
            content = body if decompressor is None else bodies.decompressed(body, decompressor, self._intake)
            if form is Form.ARROW and content.startswith(ipc.MAGIC):
                return read_stream(bodies.open_stream(content, self._intake))
            return model, bodies.read(content, form, model.detector, self._intake)

        if decompressor is None and len(body) <= INLINE_BYTES:
            if len(body) > SMALL_BYTES and self._intake.queued > CROWDED_BYTES:
                await self._take_turn()
            if form is Form.ARROW and (stream := bodies.small_stream(body, INLINE_BYTES)):
                return read_stream(stream)
            if upload := bodies.read_small(body, form, model.detector, self._intake):
                return model, upload
        async with self._unpacking:
            await self._intake.room_to_unpack()
            model, unpacked = await asyncio.wrap_future(self._thread.submit(read))
            ticket.hold_unpacked(unpacked.nbytes)
        return model, unpacked

    async def _take_turn(self) -> None:
        """Lets one request through for each round of the event loop, so that a probe waits for few."""
        async with self._turn:
            await asyncio.sleep(0)

    async def _refuse(self, send: Send, refusal: Refusal) -> None:
        self._metrics.count_refusal(refusal.reason)
        await refusal.send(send)


def _query(query_string: bytes) -> Query:
    if not query_string:
        return Query()
    values = dict(parse_qsl(query_string.decode("latin-1"), keep_blank_values=True))
    if unknown := values.keys() - Query._fields:
        known = ", ".join(Query._fields)
        raise Refusal(Reason.invalid, f'there is no parameter "{min(unknown)[:100]}"; there are {known}')
    return Query(values.get("model"), _switch(values, "probabilities"), _switch(values, "explain"))


def _switch(values: dict[str, str], name: str) -> bool:
    is_on = SWITCH.get(values.get(name, "false").lower())
    if is_on is None:
        raise Refusal(Reason.invalid, f'"{name}" must be true or false')
    return is_on


def _idempotency_key(headers: Headers) -> str | None:
    key = headers.get(b"idempotency-key")
    if key is not None and not IDEMPOTENCY_KEY.fullmatch(key):
        raise Refusal(Reason.unreadable, "Idempotency-Key must be 1 to 200 printable ASCII characters")
    return None if key is None else key.decode()
