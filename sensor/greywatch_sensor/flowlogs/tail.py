"""Reads the lines that are added to a log, through rotation.

A file is known by its content and not by its name or inode, so one rule serves for renaming, for copying and
truncating, for compression, and for all of them while nothing was reading.
"""

import glob
import io
import logging
import os
import re
import shutil
import stat
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Annotated, BinaryIO, cast

import msgspec

from greywatch.errors import FormatError, GreywatchError
from greywatch.records.streams import DECOMPRESSORS, FAULTS, unpacked
from greywatch_sensor.flowlogs.logs import BLOCK_BYTES, whole_lines

MARK_BYTES = 1024
GRACE_SECONDS = 1.0  # for a writer to finish with a file that has been renamed

_PACKED = r"\.(gz|bz2|xz|zst)$"

log = logging.getLogger(__name__)


class Place(msgspec.Struct, frozen=True):
    """The end of a line in some file."""

    offset: Annotated[int, msgspec.Meta(ge=0)] = 0
    head: bytes = b""  # the file's first bytes
    mark: bytes = b""  # those before `offset`
    modified: int = 0  # the file's time when they were read


class _File:
    def __init__(self, path: Path, place: Place) -> None:
        self.place = place
        self._file = cast(BinaryIO, path.open("rb", buffering=0))
        self._status = os.fstat(self._file.fileno())
        self.is_packed = self._file.read(MARK_BYTES).startswith(tuple(DECOMPRESSORS))

    def unpack(self) -> None:
        """Into a temporary file, which can be read at any place."""
        with io.BufferedReader(cast(io.RawIOBase, self._file)) as packed:
            packed.seek(0)
            self._file = cast(BinaryIO, tempfile.TemporaryFile())  # noqa: SIM115
            shutil.copyfileobj(unpacked(packed)[1], self._file)

    @property
    def modified(self) -> int:
        return (self._status if self.is_packed else os.fstat(self._file.fileno())).st_mtime_ns

    def is_at(self, path: Path) -> bool:
        try:
            return os.path.samestat(path.stat(), self._status)
        except OSError:
            return False

    def rest(self) -> bytes | None:
        """Some of the bytes after its place; None if it no longer has the ones before."""
        mark = self.place.mark
        self._file.seek(self.place.offset - len(mark))
        data = self._file.read(len(mark) + BLOCK_BYTES)
        return data[len(mark) :] if data.startswith(mark) else None

    def advance(self, data: bytes) -> None:
        place = self.place
        head = place.head + data[: MARK_BYTES - len(place.head)]
        self.place = Place(
            place.offset + len(data), head, (place.mark + data[-MARK_BYTES:])[-MARK_BYTES:], self.modified
        )

    def close(self) -> None:
        self._file.close()


class Tail:
    def __init__(self, path: Path, place: Place | None = None) -> None:
        self.path = path
        self.place = place or Place(modified=time.time_ns())  # after the lines given so far
        self.starts_file = False  # whether the last lines given were a file's first
        self._file: _File | None = None
        self._moved_on: float | None = None
        self._warned = False

    def read(self) -> bytes:
        """The next whole lines, if there are any yet."""
        try:
            return self._read()
        except FAULTS as fault:  # as while a rotated file is being compressed, or has the wrong owner
            self.close()
            self._warn(
                f"cannot read {self.path} or a rotated copy: {getattr(fault, 'strerror', None) or fault}"
            )
            return b""

    def close(self) -> None:
        if self._file:
            self._file.close()
        self._file = self._moved_on = None

    def _read(self) -> bytes:
        if not (self._file or self._find()):
            return b""
        file = cast(_File, self._file)
        if (data := file.rest()) is None:
            self.close()
            return b""
        block, size = whole_lines(data)
        if not size and self._is_finished(file, data):
            if not data:
                self._begin(self._next_after(file.modified))
                return b""
            block, size = data + b"\n", len(data)
        if size:
            self.starts_file = not file.place.offset
            file.advance(data[:size])
            self.place, self._warned = file.place, False
        return block

    def _is_finished(self, file: _File, data: bytes) -> bool:
        """Whether the writer has gone on to another file, and left `data` as the last of this one."""
        if file.is_at(self.path) or not self._next_after(file.modified):
            return False
        self._moved_on = self._moved_on or time.monotonic()
        return time.monotonic() - self._moved_on >= GRACE_SECONDS and file.rest() == data

    def _find(self) -> bool:
        """Open the file that has the place, or else the first one written since."""
        for path in (self.path, *self._neighbours()) if self.place.offset else ():
            if self._is_current(path) and self._resume(path):
                return True
        following = self._next_after(self.place.modified)
        if following and self.place.offset:
            log.warning(
                "%s was rotated and its old file is not beside it; any unread lines there are lost", self.path
            )
        if not self.place.offset and self.path.exists():
            following = following or self.path
        self._begin(following)
        return following is not None

    def _resume(self, path: Path) -> bool:
        self._open(path, self.place)
        if cast(_File, self._file).rest() is None:
            self.close()
        return self._file is not None

    def _begin(self, path: Path | None) -> None:
        if path and not (
            path == self.path and self.place.offset and self._is_current(path) and self._resume(path)
        ):
            self._open(path, Place())

    def _open(self, path: Path, place: Place) -> None:
        self.close()
        self._file = _File(path, place)
        if self._file.is_packed:
            self._file.unpack()

    def _next_after(self, modified: int) -> Path | None:
        """The oldest rotated file that is newer, or else the log itself once it has something."""
        stem, suffix = re.escape(self.path.stem), re.escape(self.path.suffix)
        rotated = re.compile(rf"{stem}({suffix})?[._-]\d[\d._:T-]*({suffix})?({_PACKED})?")
        times = {}
        for path in self._neighbours():
            with suppress(FileNotFoundError):
                if (
                    rotated.fullmatch(path.name)
                    and (status := path.stat()).st_size
                    and status.st_mtime_ns > modified
                ):
                    times[path] = status.st_mtime_ns
        for path in sorted(times, key=times.__getitem__):
            if not self._is_current(path):
                return path
        with suppress(FileNotFoundError):
            return self.path if self.path.stat().st_size else None
        return None

    def _neighbours(self) -> Iterator[Path]:
        """Files that may be rotated ones. A compressed one is not whole while its original is still there."""
        for path in sorted(self.path.parent.glob(f"{glob.escape(self.path.stem)}*")):
            original = path.with_name(re.sub(_PACKED, "", path.name) or path.name)
            if path != self.path and path.is_file() and (original == path or not original.exists()):
                yield path

    def _is_current(self, path: Path) -> bool:
        """Whether it starts as the file last read does."""
        try:
            with path.open("rb") as file:
                return bool(self.place.head) and unpacked(file)[0].startswith(self.place.head)
        except (*FAULTS, FormatError):
            return False

    def _warn(self, trouble: str) -> None:
        if not self._warned:
            log.warning("%s; trying on", trouble)
        self._warned = True


def check_followable(path: Path) -> None:
    try:
        if not stat.S_ISREG(path.stat().st_mode):
            raise GreywatchError(f"{path} is not a regular file; --follow needs a log that grows")
        file = _File(path, Place())
    except OSError as error:
        if not isinstance(error, FileNotFoundError) or not path.parent.is_dir():
            raise GreywatchError(f"{path}: {error.strerror}") from None
        log.warning("%s does not exist yet; waiting for it", path)
        return
    file.close()
    if file.is_packed:
        raise GreywatchError(f"{path} is compressed, so it does not grow; give it to --read")
