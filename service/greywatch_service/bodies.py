"""Receives a request's body within the limits, and turns it into images."""

import asyncio
import gzip
import io
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from starlette.requests import ClientDisconnect
from starlette.types import Receive

from greywatch.detector import Detector
from greywatch.drift import Codes
from greywatch.encoding import Images, Values
from greywatch.errors import FormatError, LimitError
from greywatch.records import conversion, ipc, reader, streams
from greywatch.records.arrays import one_batch
from greywatch.records.reader import Book, Form
from greywatch.records.rules import Records
from greywatch_service.refusals import Reason, Refusal
from greywatch_service.settings import MB, Settings

# The types that say nothing, or whose files have a signature: the content tells the form.
FILE_TYPES = (
    "",
    "application/x-www-form-urlencoded",  # what curl says unless told otherwise
    "application/vnd.ms-excel",  # what Windows also calls CSV
    "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
    "application/vnd.oasis.opendocument.spreadsheet",
    *(f"application/{name}" for name in ("vnd.apache.parquet", "x-parquet", "vnd.apache.arrow.file")),
    *(f"application/{name}" for name in ("octet-stream", "gzip", "x-gzip", "zstd", "x-bzip2", "x-xz")),
    *("application/zip", "application/x-zip-compressed", "text/plain", "text/arff", "text/x-arff"),
)
MEDIA_TYPES: dict[str, Form | None] = {
    **dict.fromkeys(FILE_TYPES),
    "application/json": Form.JSON,
    "application/x-ndjson": Form.JSON_LINES,
    "application/ndjson": Form.JSON_LINES,
    "application/jsonl": Form.JSON_LINES,
    "application/jsonlines": Form.JSON_LINES,
    "text/csv": Form.CSV,
    "text/tab-separated-values": Form.CSV,
    ipc.MEDIA_TYPE: Form.ARROW,
}
ENCODINGS: dict[str, Callable[[bytes], Any] | None] = {
    "": None,
    "identity": None,
    "gzip": lambda body: gzip.open(io.BytesIO(body)),  # noqa: SIM115
    "zstd": lambda body: pa.CompressedInputStream(pa.BufferReader(body), "zstd"),
}
FEW_ARROW_BATCHES, MAX_ARROW_BATCHES = 8, 10_000  # dictionaries count too
MAX_ZIP_MEMBERS, ZIP_MEMBER = 10_000, b"PK\x01\x02"
PACKED = (*streams.DECOMPRESSORS, streams.ZIP_MAGIC)
REQUEST_BYTES = 16 << 10  # what a request costs the queue beside its body


class Upload(NamedTuple):
    images: Images
    context: pa.RecordBatch | None
    sensor_addresses: tuple[str, ...] = ()
    codes: Codes = np.empty((0, 0), np.uint8)  # what the images were painted from
    values: Values | None = None  # what the codes came from; kept only beside a context

    @property
    def nbytes(self) -> int:
        return sum(getattr(part, "nbytes", 0) for part in self)


def form_of(content_type: str) -> Form | None:
    """None where the content must tell."""
    media_type = content_type.partition(";")[0].strip().lower()
    if media_type not in MEDIA_TYPES:
        accepted = f"application/json, application/x-ndjson, text/csv, {ipc.MEDIA_TYPE}"
        raise Refusal(
            Reason.unsupported_type,
            f'Content-Type is "{content_type[:100]}"; it must be {accepted}, or application/octet-stream '
            "for any file sent as the whole body (curl --data-binary @FILE)",
        )
    return MEDIA_TYPES[media_type]


def decompressor_of(content_encoding: str) -> Callable[[bytes], Any] | None:
    try:
        return ENCODINGS[content_encoding.strip().lower()]
    except KeyError:
        detail = f'Content-Encoding is "{content_encoding[:100]}"; it must be gzip, zstd or absent'
        raise Refusal(Reason.unsupported_type, detail) from None


class Intake:
    """Bounds one body, and the bytes that all the requests in progress hold together."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.body_limit = settings.max_body_mb * MB
        self.queue_limit = max(settings.max_queue_mb * MB, self.body_limit + REQUEST_BYTES)
        self.queued = 0
        self.unpacked = 0  # the part of `queued` that was read on a thread, and is not yet answered
        self.relieved = asyncio.Event()

    def check_size(self, size: int, when: str = "") -> None:
        if size > self.body_limit:
            limit = self.settings.max_body_mb
            raise LimitError(f"the body is over the limit of {limit} MB{when}; send it in parts")

    def check_room(self, size: int) -> None:
        if self.queued + size > self.queue_limit:
            raise Refusal(Reason.unavailable, "the queue is full; try again after Retry-After seconds")

    async def room_to_unpack(self) -> None:
        """Bodies wait packed. Unpacked ahead of their turn, they would fill the queue and be refused late."""
        while self.unpacked > self.queue_limit // 8:
            self.relieved.clear()
            await self.relieved.wait()


class Ticket:
    """One request's share of the queue, given back when it leaves the `with` block."""

    def __init__(self, intake: Intake) -> None:
        self._intake = intake
        self._held = self._unpacked = 0

    def __enter__(self) -> Ticket:
        return self

    def __exit__(self, *error: object) -> None:
        self._intake.queued -= self._held
        self.end_work()

    def hold(self, size: int, anyway: bool = False) -> None:
        """Make this request's share at least `size` bytes; if there is no room, only `anyway`."""
        more = min(size + REQUEST_BYTES, self._intake.queue_limit) - self._held
        if more > 0:
            if not anyway:
                self._intake.check_room(more)
            self._intake.queued += more
            self._held += more

    def hold_unpacked(self, size: int) -> None:
        self.hold(size, anyway=True)
        self._unpacked = size
        self._intake.unpacked += size

    def end_work(self) -> None:
        if self._unpacked:
            self._intake.unpacked -= self._unpacked
            self._unpacked = 0
            self._intake.relieved.set()

    async def receive(self, receive: Receive, declared: int) -> bytes:
        """Only bytes that have come count against the queue, so a promise of a large body blocks nobody."""
        self._intake.check_size(declared)
        self._intake.check_room(declared)
        chunks: list[bytes] = []
        size = 0
        try:
            async with asyncio.timeout(self._intake.settings.body_timeout):
                while True:
                    message = await receive()
                    if message["type"] == "http.disconnect":
                        raise ClientDisconnect
                    chunks.append(message.get("body", b""))
                    size += len(chunks[-1])
                    self._intake.check_size(size)
                    self.hold(size)
                    if not message.get("more_body"):
                        return b"".join(chunks)
        except TimeoutError:
            seconds = self._intake.settings.body_timeout
            raise Refusal(Reason.timeout, f"the body did not arrive within {seconds:g} s") from None


def decompressed(body: bytes, decompressor: Callable[[bytes], Any], intake: Intake) -> bytes:
    try:
        content: bytes = decompressor(body).read(intake.body_limit + 1)
    except (*streams.FAULTS, pa.ArrowException) as error:
        raise FormatError(f"the body cannot be decompressed: {error}") from None
    intake.check_size(len(content), " once decompressed")
    return content


def read_small(body: bytes, declared: Form | None, detector: Detector, intake: Intake) -> Upload | None:
    """For the event loop. None unless the body is text that is sure to be quick to read."""
    if body.startswith(PACKED):
        return None
    form = declared or reader.form_of(body[: streams.HEAD_BYTES])
    records = detector.reader.json(body) if form is Form.JSON else detector.reader.plain(body, form)
    return records and _upload([records], detector, intake)


def small_stream(body: bytes, most_bytes: int) -> ipc.Stream | None:
    """For the event loop. None unless the body is an Arrow stream that is sure to be quick to read."""
    if not body.startswith(ipc.MAGIC):
        return None
    size, batches = ipc.measure(body, FEW_ARROW_BATCHES)
    return (
        ipc.open_stream(pa.py_buffer(body)) if size <= most_bytes and batches <= FEW_ARROW_BATCHES else None
    )


def read(body: bytes, declared: Form | None, detector: Detector, intake: Intake) -> Upload:
    body, form = _opened(body, declared, intake)
    if form is not Form.ARROW:
        book = Book(limit_mb=intake.settings.max_body_mb)
        return _upload(detector.reader.read(io.BytesIO(body), form, book), detector, intake)
    return read_stream(open_stream(body, intake), detector, intake)


def open_stream(body: bytes, intake: Intake) -> ipc.Stream:
    size, batches = ipc.measure(body, MAX_ARROW_BATCHES)
    intake.check_size(size, " once decompressed")
    if batches > MAX_ARROW_BATCHES:
        raise LimitError(f"the stream has over {MAX_ARROW_BATCHES:,} batches; send fewer, larger ones")
    return ipc.open_stream(pa.py_buffer(body))


def read_stream(stream: ipc.Stream, detector: Detector, intake: Intake) -> Upload:
    addresses = _sensor_addresses(stream.schema)
    return _upload(detector.reader.batches(stream.batches), detector, intake, addresses)


def _upload(
    batches: Iterable[Records], detector: Detector, intake: Intake, addresses: tuple[str, ...] = ()
) -> Upload:
    codes, contexts, kept, count = [], [], [], 0
    for values, context in batches:
        count += len(values)
        if count > intake.settings.max_records:
            raise LimitError(f"the body has over {intake.settings.max_records:,} records; send it in parts")
        codes.append(detector.encoder.codes(values))
        contexts.append(context)
        kept.append(None if context is None else values)
    if len(codes) == 1:
        return Upload(detector.encoder.paint(codes[0]), contexts[0], addresses, codes[0], kept[0])
    joined, context = np.concatenate(codes), _joined(contexts, list(map(len, codes)))
    stacked = None if context is None else _stacked(kept, codes)
    return Upload(detector.encoder.paint(joined), context, addresses, joined, stacked)


def _opened(body: bytes, declared: Form | None, intake: Intake) -> tuple[bytes, Form]:
    """A file's content, in a form that is safe to read in this process."""
    if body.startswith(streams.ZIP_MAGIC) and body.count(ZIP_MEMBER) > MAX_ZIP_MEMBERS:
        raise LimitError(f"the archive has over {MAX_ZIP_MEMBERS:,} members; send one file")
    if body.startswith(PACKED):
        body = decompressed(body, lambda packed: streams.unpacked(io.BytesIO(packed))[1], intake)
    form = declared or reader.form_of(body[: streams.HEAD_BYTES])
    if form in (Form.PARQUET, Form.ARROW_FILE):
        return conversion.convert("columnar", body, intake.settings.max_body_mb), Form.ARROW
    return body, form


def _sensor_addresses(schema: pa.Schema) -> tuple[str, ...]:
    listed = (schema.metadata or {}).get(ipc.SENSOR_ADDRESSES, b"").split(maxsplit=ipc.MAX_SENSOR_ADDRESSES)
    if len(listed) > ipc.MAX_SENSOR_ADDRESSES:
        raise FormatError(f"the stream lists over {ipc.MAX_SENSOR_ADDRESSES} addresses of its sensor")
    return tuple(address.decode(errors="replace") for address in listed)


def _stacked(kept: list[Values | None], codes: list[Codes]) -> Values:
    """NaN stands for the batches that had no context, of which no incident will want a sample."""
    parts = [
        np.full(like.shape, np.nan) if part is None else part for part, like in zip(kept, codes, strict=True)
    ]
    return np.concatenate(parts)


def _joined(contexts: list[pa.RecordBatch | None], lengths: list[int]) -> pa.RecordBatch | None:
    """Batches of JSON have only the columns that their own records use."""
    if all(context is None for context in contexts):
        return None
    tables = [
        pa.table({"ts": pa.nulls(length)} if context is None else context)
        for context, length in zip(contexts, lengths, strict=True)
    ]
    return one_batch(pa.concat_tables(tables, promote_options="default"))
