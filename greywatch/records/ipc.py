"""Reads and writes Arrow streams. Nothing in one is trusted: not its offsets, nor the sizes it claims."""

import struct
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

import flatbuffers
import pyarrow as pa

from greywatch.errors import FormatError
from greywatch.records.columnar import validated

MEDIA_TYPE = "application/vnd.apache.arrow.stream"
MAGIC = b"\xff\xff\xff\xff"

# In a stream's metadata: the addresses of the sensor that made it, with spaces between.
SENSOR_ADDRESSES = b"greywatch.sensor_addresses"
MAX_SENSOR_ADDRESSES = 256

# Field numbers in Arrow's Message.fbs.
MESSAGE_HEADER, DICTIONARY_DATA, BATCH_BUFFERS, BATCH_COMPRESSION = 2, 1, 2, 3
BUFFER = struct.Struct("<qq")  # offset into the message's body, and length

OPTIONS = pa.ipc.IpcReadOptions(use_threads=False)
FAULTS = (pa.ArrowException, OSError, UnicodeError, MemoryError)  # the last from a damaged length


class Stream(NamedTuple):
    schema: pa.Schema
    names: list[str]
    batches: Iterator[pa.RecordBatch]


def open_stream(source: BinaryIO | pa.Buffer) -> Stream:
    def batches() -> Iterator[pa.RecordBatch]:
        try:
            yield from validated(schema, names, reader)
        except FAULTS as error:
            raise _invalid(error) from None

    try:
        reader = pa.ipc.open_stream(source, options=OPTIONS)
        schema = reader.schema
        names = schema.names  # they are decoded only here
        return Stream(schema, names, batches())
    except FAULTS as error:
        raise _invalid(error) from None


def write_stream(batch: pa.RecordBatch) -> bytes:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema) as writer:
        writer.write_batch(batch)
    return bytes(sink.getvalue())


def measure(body: bytes, most_batches: int) -> tuple[int, int]:
    """A stream's size with its buffers decompressed, and its batches, read from its headers alone."""
    size, batches = len(body), 0
    try:
        for message in pa.ipc.MessageReader.open_stream(pa.py_buffer(body)):
            if message.type in ("record batch", "dictionary"):
                size += _growth(message)
                batches += 1
                if batches > most_batches:
                    break
    except (pa.ArrowException, OSError, struct.error, TypeError, IndexError) as error:
        raise _invalid(error) from None
    return size, batches


def _growth(message: pa.Message) -> int:
    metadata = message.metadata.to_pybytes()
    batch = _child(flatbuffers.Table(metadata, struct.unpack_from("<I", metadata)[0]), MESSAGE_HEADER)
    if message.type == "dictionary":
        batch = _child(batch, DICTIONARY_DATA)
    if not batch.Offset(_slot(BATCH_COMPRESSION)):
        return 0
    buffers = batch.Offset(_slot(BATCH_BUFFERS))
    start = batch.Vector(buffers)
    spans = BUFFER.iter_unpack(metadata[start : start + BUFFER.size * batch.VectorLen(buffers)])
    # A compressed buffer starts with its full length, or with -1 where it was left as it is.
    return sum(
        max(struct.unpack_from("<q", message.body, offset)[0] - length, 0)
        for offset, length in spans
        if length > 0
    )


def _slot(field_number: int) -> int:
    return 4 + 2 * field_number


def _child(table: flatbuffers.Table, field_number: int) -> flatbuffers.Table:
    return flatbuffers.Table(table.Bytes, table.Indirect(table.Pos + table.Offset(_slot(field_number))))


def _invalid(error: Exception) -> FormatError:
    return FormatError(f"not a valid Arrow stream: {(str(error) or repr(error)).splitlines()[0]}")
