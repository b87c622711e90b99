"""Holds a table of text in little memory: millions of rows of numbers would not fit as they are written."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

import pyarrow as pa

from greywatch.records.columns import text_to_numbers
from greywatch.records.reader import BATCH_ROWS
from greywatch.schema import Field

FEW = pa.dictionary(pa.int8(), pa.string())
MOST_OF_FEW = 127
NUMBER = Field("", "number")


def packed(batches: Iterable[pa.RecordBatch]) -> pa.Table:
    """Text with few values keeps its spelling, at a byte a cell. Other text becomes numbers if it all can."""
    names: list[str] = []
    chunks: list[list[pa.Array]] = []
    for batch in _gathered(batches):
        names, chunks = batch.schema.names, chunks or [[] for _ in batch.columns]
        for parts, column in zip(chunks, batch.columns, strict=True):
            parts.append(_packed(column))
    return pa.table([of_one_type(chunks.pop(0)) for _ in names], names=names)


def of_one_type(chunks: list[pa.Array]) -> pa.ChunkedArray:
    """Parts of a column, from several batches or files: as they are, or else as numbers, or else as text."""
    types = {chunk.type for chunk in chunks}
    if len(types) == 1:
        return pa.chunked_array(chunks)
    if not types <= {FEW, pa.string()}:
        with suppress(ValueError, pa.ArrowException):
            return pa.chunked_array([_as_numbers(chunk) for chunk in chunks])
    return pa.chunked_array([chunk.cast(pa.string()) for chunk in chunks])


def _gathered(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    waiting: list[pa.RecordBatch] = []
    for batch in filter(len, batches):
        if sum(map(len, waiting)) + len(batch) > BATCH_ROWS and waiting:
            yield pa.concat_batches(waiting)
            waiting = []
        waiting.append(batch)
    if waiting:
        yield pa.concat_batches(waiting)


def _packed(column: pa.Array) -> pa.Array:
    if not pa.types.is_string(column.type):
        return column
    encoded = column.dictionary_encode()
    if len(encoded.dictionary) <= MOST_OF_FEW:
        return encoded.cast(FEW)
    try:
        return _as_numbers(encoded)
    except ValueError:
        return column


def _as_numbers(chunk: pa.Array) -> pa.Array:
    if pa.types.is_dictionary(chunk.type):
        return _as_numbers(chunk.dictionary).take(chunk.indices)
    return text_to_numbers(NUMBER, chunk)
