"""Opens files and pipes of traffic, whatever their compression, and reads their bytes in blocks."""

import io
import lzma
import os
import select
import stat
import sys
import time
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, cast

import numpy as np

from greywatch.errors import FormatError, GreywatchError
from greywatch.jit import Array
from greywatch.records.streams import DECOMPRESSORS
from greywatch_sensor.recognition import MAGIC_BYTES

Paths = Iterable[str | os.PathLike[str]] | str | os.PathLike[str] | BinaryIO

STDIN = "-"

_CHUNK_BYTES = 1 << 16
_PIPE_PATIENCE = 0.1  # seconds


class Source:
    """A file's bytes, decompressed. A fault in the compression ends them, and is noted for afterwards."""

    def __init__(self, file: io.BufferedReader, name: str) -> None:
        self.name = name
        self.cut_off = False
        self.damage = ""
        self._ahead: Array = np.zeros(0, np.uint8)
        self._pipe = None if file.seekable() else file
        self._stream = file if hasattr(file, "peek") else io.BufferedReader(file)
        head = self._stream.peek(MAGIC_BYTES)
        self._is_direct = not self._pipe
        for magic, opener in DECOMPRESSORS.items():
            if head.startswith(magic):
                self._stream, self._is_direct = opener(self._stream), False

    @property
    def is_live(self) -> bool:
        """Whether it may fall silent before it ends."""
        return self._pipe is not None

    def head(self, size: int) -> bytes:
        """The first bytes, which `extend` then gives again."""
        if (more := size - len(self._ahead)) > 0:
            self._ahead = self.extend(np.zeros(0, np.uint8), more, more)
        if self.damage and len(self._ahead) < MAGIC_BYTES:
            raise FormatError(f"{self.name} cannot be decompressed: {self.damage}")
        return self._ahead[:size].tobytes()

    def extend(self, rest: Array, most: int, least: int) -> Array:
        """`rest` and up to `most` new bytes. A pipe may be live, so past `least` the wait is short."""
        if len(self._ahead):
            rest, self._ahead = np.concatenate([rest, self._ahead]), self._ahead[:0]
        data = np.empty(len(rest) + most, np.uint8)
        data[: len(rest)] = rest
        size, deadline = len(rest), time.monotonic() + _PIPE_PATIENCE
        while size < len(data) and not (self.cut_off or self.damage):
            if self._pipe and size >= len(rest) + least and not _is_ready(self._pipe, deadline):
                break
            count = self._read(data.data[size:])
            if not count:
                break
            size += count
        return data[:size]

    def _read(self, room: memoryview) -> int:
        try:
            if self._is_direct:
                return self._stream.readinto1(room)
            # With bytes in hand, readinto1 reads on: it waits on a pipe, and loses them to an error.
            chunk = self._stream.read1(min(len(room), _CHUNK_BYTES))
            room[: len(chunk)] = chunk
            return len(chunk)
        except EOFError:
            self.cut_off = True
        except (OSError, zlib.error, lzma.LZMAError) as error:
            self.damage = str(error)
        return 0


def _is_ready(pipe: io.BufferedReader, deadline: float) -> bool:
    patience = deadline - time.monotonic()
    try:
        return patience > 0 and bool(select.select([pipe], [], [], patience)[0])
    except OSError, ValueError:  # Windows cannot ask
        return False


def sources_of(paths: Paths, first_time: Callable[[Source], int]) -> Iterator[Source]:
    """Each file in turn, open until the next is asked for. "-" is standard input.

    Regular files come in order of `first_time`, since a rotated series seldom sorts by name.
    """
    if isinstance(paths, io.IOBase):
        yield Source(cast(io.BufferedReader, paths), "the file")
        return
    names = [str(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)]
    modes = [0 if name == STDIN else _mode_of(name) for name in names]

    def start(name: str) -> int:
        with _opened(name) as source:
            return first_time(source)

    if len(names) > 1 and all(map(stat.S_ISREG, modes)):
        names.sort(key=start)
    for name in names:
        with _opened(name) as source:
            yield source


def _mode_of(name: str) -> int:
    try:
        mode = Path(name).stat().st_mode
    except OSError as error:
        raise GreywatchError(f"{name}: {error.strerror}") from None
    if stat.S_ISDIR(mode):
        raise GreywatchError(f"{name} is a folder; name the files in it, as in {Path(name) / '*.pcap'}")
    return mode


@contextmanager
def _opened(name: str) -> Iterator[Source]:
    if name == STDIN:
        yield Source(cast(io.BufferedReader, sys.stdin.buffer), "standard input")
    else:
        with Path(name).open("rb") as file:
            yield Source(file, name)
