"""Converts a file in a child process with bounded memory, time and output.

A few kilobytes of workbook or Parquet can unfold into gigabytes, whatever sizes they declare, and the
libraries that read them abort the process when memory is refused.
"""

import io
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import Literal

from greywatch.errors import FormatError, LimitError

MB = 1 << 20
MEMORY_FACTOR = 16  # times the limit: a cell of two characters takes 32 bytes
IMPORTS_MB = {"workbook": 128, "columnar": 768}  # of address space
UNREADABLE, TOO_LARGE = 3, 4  # exit codes
# Threads and pools each reserve address space that they never use.
FRUGAL = {"ARROW_DEFAULT_MEMORY_POOL": "system", "MALLOC_ARENA_MAX": "1", "OPENBLAS_NUM_THREADS": "1"}


def convert(
    job: Literal["workbook", "columnar"], content: bytes, limit_mb: int, sheet: str | None = None
) -> bytes:
    """A workbook as CSV, or a Parquet or Arrow file as an Arrow stream, of `limit_mb` at most."""
    command = [sys.executable, "-P", "-m", __name__, job, str(limit_mb), *([] if sheet is None else [sheet])]
    child = subprocess.run(command, input=content, capture_output=True, env=os.environ | FRUGAL)
    if child.returncode == 0:
        return child.stdout
    if child.returncode == TOO_LARGE or child.returncode < 0:  # the signal of an abort, or of the time limit
        raise LimitError(f"it unfolds past the limit of {limit_mb} MB; save it as CSV, or in parts")
    last_line = child.stderr.decode(errors="replace").strip().rpartition("\n")[2][:300]
    raise FormatError(last_line if child.returncode == UNREADABLE else f"it cannot be converted: {last_line}")


def _confine(job: str, limit_mb: int) -> None:
    with suppress(ImportError):
        import resource

        for kind, most in (
            (resource.RLIMIT_CORE, 0),
            (resource.RLIMIT_CPU, 10 + limit_mb // 2),  # seconds
            (resource.RLIMIT_AS, (IMPORTS_MB[job] + MEMORY_FACTOR * limit_mb) * MB),
        ):
            with suppress(ValueError):  # a lower limit is already in force
                resource.setrlimit(kind, (most, most))


def _as_stream(content: bytes) -> Iterator[bytes]:
    import pyarrow as pa

    from greywatch.records.columnar import read_columnar

    sink, writer = io.BytesIO(), None
    for batch in read_columnar(pa.BufferReader(content)):
        writer = writer or pa.ipc.new_stream(sink, batch.schema)
        writer.write_batch(batch)
        yield sink.getvalue()
        sink.seek(0)
        sink.truncate()


def _main(job: str, limit: str, sheet: str | None = None) -> int:
    _confine(job, int(limit))
    room = int(limit) * MB
    try:
        if job == "workbook":
            from greywatch.records.workbook import as_csv

            pieces = as_csv(sys.stdin.buffer.read(), sheet)
        else:
            pieces = _as_stream(sys.stdin.buffer.read())
        for piece in pieces:
            if (room := room - len(piece)) < 0:
                return TOO_LARGE
            sys.stdout.buffer.write(piece)
    except MemoryError, LimitError:
        return TOO_LARGE
    except FormatError as error:
        print(" ".join(str(error).split()), file=sys.stderr)
        return UNREADABLE
    return 0


if __name__ == "__main__":
    sys.exit(_main(*sys.argv[1:]))
