"""Appends EVE events to a file, which it rotates, or to standard output."""

import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from io import FileIO
from itertools import pairwise
from pathlib import Path

from greywatch.errors import GreywatchError
from greywatch_service.outputs.eve import event
from greywatch_service.outputs.notices import Notice
from greywatch_service.outputs.receiver import DeliveryError

FILES = 4  # the log and its older parts, which share the room


class EveLog:
    """The outbox's lease makes one worker the only writer. No file stays open, so it may be moved."""

    kind, is_log, batch = "eve", True, 100

    def __init__(self, path: Path, room: int) -> None:
        self._path = None if path == Path("-") else path.expanduser().resolve()
        self._part = room // FILES
        if self._path is None:
            return
        if path.exists() and not path.is_file():
            raise GreywatchError(f"--eve-log {path} is not a regular file; - is standard output")
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            _open(self._path).close()
        except OSError as error:
            raise GreywatchError(f"--eve-log {path} cannot be written: {error.strerror}") from None

    def send(self, notices: Sequence[Notice]) -> None:
        lines = b"".join(event(notice) + b"\n" for notice in notices)
        try:
            if self._path is None:
                sys.stdout.buffer.write(lines)
                sys.stdout.buffer.flush()
                return
            if self._path.exists() and self._path.stat().st_size + len(lines) > self._part:
                _rotate(self._path)
            _append(self._path, lines)
        except OSError as error:
            raise DeliveryError(f"{self._path or 'standard output'}: {error.strerror}") from None


def _open(path: Path) -> FileIO:
    return FileIO(path, "a", opener=lambda name, flags: os.open(name, flags, 0o640))


def _rotate(path: Path) -> None:
    parts = [path, *(path.with_name(f"{path.name}.{number}") for number in range(1, FILES))]
    for older, newer in pairwise(reversed(parts)):
        with suppress(FileNotFoundError):
            newer.replace(older)


def _append(path: Path, lines: bytes) -> None:
    """All or nothing: on a full disk, half a line would spoil the event after it too."""
    with _open(path) as file:
        size = file.tell()
        try:
            while lines:
                lines = lines[file.write(lines) :]
            os.fsync(file.fileno())
        except OSError:
            file.truncate(size)
            raise
