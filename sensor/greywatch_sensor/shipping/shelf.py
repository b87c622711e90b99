"""A folder of batches in order, one file each, named `<place>_<key>_<records>.arrows.zst`.

A file holds a request's body and nothing else. It gets its name only once it is whole, so a process
killed at any moment leaves whole batches and, at worst, a `.part` file.
"""

import re
import time
from collections import deque
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from greywatch_sensor.shipping.batches import Batch

NAME = re.compile(r"(\d{20})_([A-Za-z0-9.-]+)_(\d+)\.arrows\.zst")
DISK_BLOCK = 4096  # a quiet link makes many small files, and each takes this much


class Entry(NamedTuple):
    place: int  # nanoseconds since the epoch when it was stored, but never before the entry ahead of it
    key: str
    records: int
    size: int
    body: bytes | None = None  # only when the disk refused it

    @property
    def name(self) -> str:
        return f"{self.place:020d}_{self.key}_{self.records}.arrows.zst"


def disk_size(length: int) -> int:
    return -(-length // DISK_BLOCK) * DISK_BLOCK


def write_whole(path: Path, content: bytes) -> None:
    part = path.with_name(f"{path.name}.part")
    try:
        part.write_bytes(content)
        part.replace(path)
    except OSError:
        with suppress(OSError):
            part.unlink()
        raise


class Shelf:
    """Not safe across threads by itself."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.entries: deque[Entry] = deque()
        self.records = 0
        self.size = 0
        self.in_memory = 0
        for entry in sorted(filter(None, map(_entry_of, folder.glob("*.zst")))):
            last = self.entries[-1] if self.entries else None
            if last and last.place == entry.place and entry.key.startswith(f"{last.key}."):
                # A split was cut short. No half is sent while the whole is there, so the whole stands.
                (folder / entry.name).unlink(missing_ok=True)
            else:
                self._insert(len(self.entries), entry)

    def append(self, batch: Batch, *, on_disk: bool = True) -> None:
        place = max(time.time_ns(), self.entries[-1].place + 1 if self.entries else 0)
        self._insert(len(self.entries), self._store(place, batch, on_disk))

    def load(self, entry: Entry) -> Batch:
        return Batch(entry.key, entry.records, entry.body or (self.folder / entry.name).read_bytes())

    def remove(self, entry: Entry) -> bool:
        """False when someone else had already taken its file away."""
        self._forget(entry)
        if entry.body is None:
            try:
                (self.folder / entry.name).unlink()
            except FileNotFoundError:
                return False
            except OSError:
                pass  # a disk gone read-only; the next run sends it again under the same key
        return True

    def replace(self, entry: Entry, halves: tuple[Batch, Batch]) -> None:
        """Stored before either is sent: if the whole went again after a half, that could count twice."""
        stored = [self._store(entry.place, halves[0], entry.body is None)]
        try:
            stored.append(self._store(entry.place, halves[1], entry.body is None))
        except OSError:
            (self.folder / stored[0].name).unlink()
            raise
        position = self.entries.index(entry)
        self.remove(entry)
        for half in reversed(stored):
            self._insert(position, half)

    def move(self, entry: Entry, other: Shelf) -> None:
        other.folder.mkdir(exist_ok=True)
        if entry.body is None:
            (self.folder / entry.name).replace(other.folder / entry.name)
        else:
            write_whole(other.folder / entry.name, entry.body)
        self._forget(entry)
        other._insert(len(other.entries), entry._replace(body=None))

    def _store(self, place: int, batch: Batch, on_disk: bool) -> Entry:
        entry = Entry(place, batch.key, batch.records, disk_size(len(batch.body)))
        if not on_disk:
            return entry._replace(body=batch.body)
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_whole(self.folder / entry.name, batch.body)
        return entry

    def _insert(self, position: int, entry: Entry) -> None:
        self.entries.insert(position, entry)
        self._count(entry, 1)

    def _forget(self, entry: Entry) -> None:
        self.entries.remove(entry)
        self._count(entry, -1)

    def _count(self, entry: Entry, sign: int) -> None:
        self.records += sign * entry.records
        self.size += sign * entry.size
        if entry.body is not None:
            self.in_memory += sign * entry.size


def _entry_of(path: Path) -> Entry | None:
    if match := NAME.fullmatch(path.name):
        with suppress(FileNotFoundError):
            return Entry(int(match[1]), match[2], int(match[3]), disk_size(path.stat().st_size))
    return None
