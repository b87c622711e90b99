"""Reads Parquet and Arrow files, a batch at a time."""

from collections.abc import Callable, Iterator
from typing import BinaryIO

import pyarrow as pa

from greywatch.errors import FormatError, LimitError
from greywatch.records.parts import BATCH_ROWS

PARQUET_MAGIC, ARROW_MAGIC = b"PAR1", b"ARROW1"
READ_BYTES = 1 << 16  # of each column at a time, so that the size of a row group does not matter


def read_columnar(stream: BinaryIO, wanted: Callable[[str], bool] | None = None) -> Iterator[pa.RecordBatch]:
    """At least one batch. Columns that are not `wanted` may be left out."""
    source = stream if stream.seekable() else pa.BufferReader(stream.read())
    is_parquet = source.read(len(PARQUET_MAGIC)) == PARQUET_MAGIC
    try:
        schema, batches = _parquet(source, wanted) if is_parquet else _arrow(source)
        yield from validated(schema, schema.names, batches)
    except MemoryError:
        raise LimitError("a batch needs more memory than there is; the file may be damaged") from None
    except (pa.ArrowException, OSError, UnicodeError) as error:
        cause = (str(error) or repr(error)).splitlines()[0]
        raise FormatError(f"not a valid {'Parquet' if is_parquet else 'Arrow'} file: {cause}") from None


def validated(
    schema: pa.Schema, names: list[str], batches: Iterator[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    """An empty batch stands in where there is none, so that the columns are checked all the same."""
    empty = True
    for batch in batches:
        batch.validate(full=True)
        empty = False
        yield batch
    if empty:
        yield pa.record_batch([pa.nulls(0, field.type) for field in schema], names=names)


def _parquet(
    source: BinaryIO, wanted: Callable[[str], bool] | None
) -> tuple[pa.Schema, Iterator[pa.RecordBatch]]:
    import pyarrow.parquet

    file = pyarrow.parquet.ParquetFile(source, buffer_size=READ_BYTES, pre_buffer=False)
    schema = file.schema_arrow
    columns = list(dict.fromkeys(filter(wanted, schema.names))) if wanted else None
    return schema, file.iter_batches(BATCH_ROWS, columns=columns or None, use_threads=False)


def _arrow(source: BinaryIO) -> tuple[pa.Schema, Iterator[pa.RecordBatch]]:
    file = pa.ipc.open_file(source)
    return file.schema, map(file.get_batch, range(file.num_record_batches))
