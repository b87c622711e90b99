"""Remembers, in a spool's folder, the spans in which a live sensor should have listened and did not.

A disk that is full or read-only costs at most the memory of a gap, never the capture.
"""

from contextlib import suppress
from pathlib import Path

import msgspec

from greywatch_sensor.shipping.shelf import write_whole

MOST_UNTOLD = 100

Span = tuple[float, float]  # seconds since the epoch


class Gaps:
    def __init__(self, folder: Path) -> None:
        self._mark, self._file = folder / "listening", folder / "gaps"
        self.untold: list[Span] = []  # oldest first
        with suppress(OSError, msgspec.DecodeError):
            self.untold = msgspec.json.decode(self._file.read_bytes(), type=list[Span])

    def begin(self, now: float) -> Span | None:
        """The gap that ends now, if the last run did not `end`."""
        gap = None
        with suppress(OSError):
            gap = (min(self._mark.stat().st_mtime, now), now)  # the clock may have been set back
            self.untold.append(gap)
            if len(self.untold) > MOST_UNTOLD:
                self.untold[:2] = [(self.untold[0][0], self.untold[1][1])]
            self._save()
        self.mark()
        return gap

    def mark(self) -> None:
        """Says that the sensor is listening now. Only the file's time changes, which takes no room."""
        with suppress(OSError):
            self._mark.touch()

    def end(self) -> None:
        with suppress(OSError):
            self._mark.unlink()

    def told(self) -> None:
        """The service has the oldest."""
        del self.untold[0]
        self._save()

    def _save(self) -> None:
        with suppress(OSError):
            if self.untold:
                write_whole(self._file, msgspec.json.encode(self.untold))
            else:
                self._file.unlink()
