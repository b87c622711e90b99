"""The bounded queue on disk between capture and the service.

format       "greywatch-spool 1"
lock         held by the one process that uses the spool
waiting/     batches not yet counted by the service
rejected/    batches that the service called invalid
bookmark     how far an unfinished `--read` got
listening    there while a live sensor runs, which touches it every second
gaps         spans without a sensor that the service has not yet been told of
"""

import logging
import os
import shutil
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from greywatch.errors import GreywatchError
from greywatch_sensor.shipping.batches import Batch
from greywatch_sensor.shipping.shelf import Entry, Shelf, disk_size, write_whole

log = logging.getLogger(__name__)

FORMAT = "greywatch-spool 1"
MEMORY_LIMIT = 32 << 20  # for batches that the disk refuses


class SpoolInUseError(GreywatchError):
    pass


class Spool:
    """One thread puts batches in and another takes them out; both hold `changed` while they do."""

    def __init__(self, folder: Path, limit: int) -> None:
        self.folder = folder
        self.limit = limit
        self.overflowed = 0  # records
        self.changed = threading.Condition()
        try:
            self._lock = _claim(folder)
        except OSError as error:
            raise GreywatchError(
                f"cannot keep a spool in {folder}: {error.strerror}; name another folder with --spool"
            ) from error
        for part in folder.glob("waiting/*.part"):
            part.unlink()
        self.waiting = Shelf(folder / "waiting")
        self.rejected = Shelf(folder / "rejected")
        self._disk_failing = False
        self._overflowing = False

    @property
    def size(self) -> int:
        return self.waiting.size + self.rejected.size

    def put(self, batch: Batch) -> None:
        """For live traffic: never waits. The oldest batches give way; memory stands in for a full disk."""
        with self.changed:
            before = self.overflowed
            while self.rejected.entries and not self._fits(batch):
                self._drop(self.rejected, 0)
            while len(self.waiting.entries) > 1 and not self._fits(batch):
                self._drop(self.waiting, 1)  # the first may be on its way to the service
            try:
                self.waiting.append(batch)
                self._disk_failing = False
            except OSError as error:
                if not self._disk_failing:
                    log.warning(
                        "cannot write to %s: %s; holding batches in memory", self.folder, error.strerror
                    )
                self._disk_failing = True
                if self.waiting.in_memory < MEMORY_LIMIT:
                    self.waiting.append(batch, on_disk=False)
                else:
                    self.overflowed += batch.records
            if self.overflowed > before and not self._overflowing:
                self._overflowing = True
                log.warning("the spool %s is full: records are being dropped and counted", self.folder)
            elif len(self.waiting.entries) == 1:
                self._overflowing = False
            self.changed.notify_all()

    def offer(self, batch: Batch, timeout: float) -> bool:
        """For input that can wait: drops nothing. False when there is still no room after `timeout`."""
        with self.changed:
            if self._fits(batch):
                try:
                    self.waiting.append(batch)
                except OSError as error:
                    problem = error.strerror
                else:
                    self.changed.notify_all()
                    return True
            else:
                problem = "it is full of rejected batches"
            if not self.waiting.entries:
                raise GreywatchError(f"cannot add to the spool {self.folder}: {problem}")
            self.changed.wait(timeout)
            return False

    def bookmark(self, reading: str) -> int:
        """How many batches of `reading` an earlier run had put in."""
        try:
            name, batches = (self.folder / "bookmark").read_text().split()
            return max(int(batches), 0) if name == reading else 0
        except FileNotFoundError, ValueError:
            return 0

    def set_bookmark(self, reading: str, batches: int) -> None:
        # A bookmark that lags only makes a later run repeat batches, which their keys make harmless.
        with suppress(OSError):
            write_whole(self.folder / "bookmark", f"{reading} {batches}\n".encode())

    def clear_bookmark(self) -> None:
        (self.folder / "bookmark").unlink(missing_ok=True)

    def close(self, *, discard_if_empty: bool = False) -> None:
        with self.changed:
            self.overflowed += sum(entry.records for entry in self._unsaved())
            notes = any((self.folder / name).exists() for name in ("bookmark", "listening", "gaps"))
            empty = not (self.waiting.entries or self.rejected.entries or notes)
            if empty and discard_if_empty:
                # The format file goes after the rest, so that what a kill leaves is still known as a spool.
                for shelf in (self.waiting, self.rejected):
                    shutil.rmtree(shelf.folder, ignore_errors=True)
                shutil.rmtree(self.folder, ignore_errors=True)
            self._lock.close()

    def _unsaved(self) -> Iterator[Entry]:
        """Gives the disk a last chance at what is held in memory."""
        for entry in [entry for entry in self.waiting.entries if entry.body is not None]:
            try:
                self.waiting.move(entry, self.waiting)
            except OSError:
                self.waiting.remove(entry)
                yield entry

    def _fits(self, batch: Batch) -> bool:
        return not self.size or self.size + disk_size(len(batch.body)) <= self.limit

    def _drop(self, shelf: Shelf, position: int) -> None:
        entry = shelf.entries[position]
        if shelf.remove(entry):
            self.overflowed += entry.records


def check_format(folder: Path) -> None:
    try:
        found = (folder / "format").read_text(errors="replace").strip()
    except FileNotFoundError, NotADirectoryError:
        raise GreywatchError(f"{folder} is not a sensor's spool") from None
    if found != FORMAT:
        raise GreywatchError(
            f"the spool {folder} has the format {found[:40]!r} and this release reads {FORMAT!r}; "
            "drain it with the release that wrote it"
        )


def abandoned_spools(parent: Path) -> Iterator[Path]:
    """Spools under `parent` that hold batches and have no sensor."""
    for folder in sorted(parent.glob("*")):
        with suppress(OSError):
            if any(folder.glob("*/*.zst")):
                with (folder / "lock").open("ab") as lock:
                    free = _try_lock(lock)
                if free:
                    yield folder


def _claim(folder: Path) -> BinaryIO:
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    names = {path.name for path in folder.iterdir()}
    if "format" in names:
        check_format(folder)
    elif names - {"lock", "format.part", "lost+found"}:
        raise GreywatchError(
            f"{folder} holds other files and is not a spool; give --spool a folder of its own"
        )
    lock = (folder / "lock").open("ab")
    if not (locked := _try_lock(lock)):
        time.sleep(0.2)  # another sensor may only be looking for abandoned spools
        locked = _try_lock(lock)
    # A sensor that discards its spool unlinks the lock, and a lock on that file would keep nobody out.
    if not locked or not os.fstat(lock.fileno()).st_nlink:
        lock.close()
        raise SpoolInUseError(
            f"another sensor is using the spool {folder}; stop it, or give this one its own --name or --spool"
        )
    if "format" not in names:
        write_whole(folder / "format", f"{FORMAT}\n".encode())
        with (folder / "format").open("ab") as file:
            os.fsync(file.fileno())  # empty after a power cut, it would stop the sensor from starting
    return lock


def _try_lock(file: BinaryIO) -> bool:
    """The system lets go of it when the process ends, however it ends."""
    try:
        if sys.platform == "win32":
            import msvcrt

            msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError, PermissionError:
        return False
    return True
