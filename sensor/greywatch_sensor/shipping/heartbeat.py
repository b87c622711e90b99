"""Tells the service that a sensor is alive, so that a quiet network is not taken for a dead sensor."""

import logging
import secrets
import threading
import time
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Self

from greywatch_sensor.shipping.client import Client
from greywatch_sensor.shipping.gaps import Gaps
from greywatch_sensor.shipping.spool import Spool

log = logging.getLogger(__name__)

BEAT_SECONDS = 10.0
MARK_SECONDS = 1.0  # a gap's start is early by up to this
FAREWELL_SECONDS = 2.0  # the longest that an exit waits for the last heartbeat


class Heartbeat:
    """Beats while its `with` block runs. `counts` gives this run's packets and drops.

    A block that ends in an exception is not a stop: the service sees silence, and the next run reports a gap.
    """

    def __init__(
        self, client: Client, spool: Spool, name: str, live: bool, counts: Callable[[], tuple[int, int]]
    ) -> None:
        self.gap_seconds = 0.0
        self.failures = 0
        self._client, self._spool, self._counts, self._live = client, spool, counts, live
        self._run = {"name": name, "run": secrets.token_hex(16), "live": live, "started": time.time()}
        self._gaps = Gaps(spool.folder)
        self._ended = threading.Event()
        self._stopping = False
        self._beating = threading.Thread(target=self._beat_on, name="heartbeat", daemon=True)
        # Apart, since a service that hangs would otherwise make the sensor look dead for that long.
        self._marking = threading.Thread(target=self._mark_on, name="listening", daemon=True)

    def __enter__(self) -> Self:
        if self._live:
            if gap := self._gaps.begin(time.time()):
                self.gap_seconds = gap[1] - gap[0]
                start, end = (f"{datetime.fromtimestamp(at, UTC):%Y-%m-%dT%H:%M:%SZ}" for at in gap)
                text = "the last run did not stop cleanly: a gap of %.1f s, not listening from %s to %s"
                log.warning(text, self.gap_seconds, start, end)
            self._marking.start()
        self._beating.start()
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        self._stopping = error is None
        self._ended.set()
        if self._live:
            self._marking.join()
            if self._stopping:
                self._gaps.end()
        self._beating.join(FAREWELL_SECONDS)

    def _mark_on(self) -> None:
        while not self._ended.wait(MARK_SECONDS):
            self._gaps.mark()

    def _beat_on(self) -> None:
        self._beat(stopping=False)
        while not self._ended.wait(BEAT_SECONDS):
            self._beat(stopping=False)
        self._beat(self._stopping)

    def _beat(self, stopping: bool) -> None:
        """A heartbeat carries one gap, so it is repeated until all are told."""
        while self._send(stopping):
            if self._gaps.untold:
                self._gaps.told()
            if not self._gaps.untold:
                return
        self.failures += 1

    def _send(self, stopping: bool) -> bool:
        try:
            packets, drops = self._counts()
            state = {
                "now": time.time(),
                "stopping": stopping,
                "packets": int(packets),
                "drops": int(drops),
                "lost_records": self._spool.overflowed,
                "spooled_records": self._spool.waiting.records,
                "gap": next(iter(self._gaps.untold), None),
            }
            return self._client.beat(self._run | state)
        except Exception as error:  # whatever it is, the next heartbeat must still be tried
            if not self._ended.is_set():
                log.warning("a heartbeat failed: %r", error)
            return False
