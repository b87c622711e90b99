"""Where a feed puts its batches: the spool, and the thread that sends them on."""

import logging
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack

import pyarrow as pa

from greywatch_sensor.live.stop import Stop
from greywatch_sensor.settings import SensorSettings
from greywatch_sensor.shipping.batches import Batch, Batcher
from greywatch_sensor.shipping.client import Client
from greywatch_sensor.shipping.identity import Run, default_spool
from greywatch_sensor.shipping.sender import Sender
from greywatch_sensor.shipping.spool import Spool, abandoned_spools

TICK_SECONDS = 0.1  # how often a feed that waits looks round

log = logging.getLogger(__name__)


class Outlet:
    def __init__(
        self, settings: SensorSettings, run: Run, client: Client, stop: Stop, resources: ExitStack, keep: bool
    ) -> None:
        self.settings, self.run, self.client, self.stop = settings, run, client, stop
        self.spool = Spool(
            settings.spool or default_spool(settings, run, client.address), settings.spool_mb << 20
        )
        resources.callback(self.spool.close, discard_if_empty=settings.spool is None and not keep)
        self._tell_of_spools()
        self.sender = Sender(self.spool, client)
        resources.callback(self.sender.stop)
        self.shipped = 0.0  # when a batch was last put in

    def batcher(self, skip: int = 0, addresses: Iterable[str] = ()) -> Batcher:
        return Batcher(self.settings.name, self.run.name, self.settings.batch_records, skip, addresses)

    def announce(self, doing: str) -> None:
        log.info("%s as %s, sending to %s", doing, self.settings.name, self.client.address)

    def put(self, batches: Iterable[Batch]) -> None:
        """For input that cannot wait."""
        for batch in batches:
            self.spool.put(batch)
            self.shipped = time.monotonic()

    def offer(self, batch: Batch, *, patient: bool = False) -> bool:
        """Wait for room in the spool. False once the sensor is stopped or, if `patient`, out of time."""
        while not self.spool.offer(batch, TICK_SECONDS):
            self.sender.check()
            if self.out_of_time() if patient else self.stop.requests:
                return False
        return True

    def drain(self) -> bool:
        return self.sender.drain(self.out_of_time)

    def out_of_time(self) -> bool:
        return self.stop.overdue(self.settings.drain_seconds)

    def _tell_of_spools(self) -> None:
        if self.spool.waiting.records:
            log.info("%s records from an earlier run are waiting", f"{self.spool.waiting.records:,}")
        if self.spool.rejected.records:
            log.warning(
                "batches are set aside; `greywatch resend %s --url URL` sends them", self.spool.folder
            )
        if self.settings.spool is None:
            for folder in abandoned_spools(self.spool.folder.parent):
                log.warning(
                    "a stopped sensor left records; `greywatch resend %s --url URL` sends them", folder
                )


def cut(batcher: Batcher, records: Iterable[pa.RecordBatch]) -> Iterator[Batch]:
    """Batches of these records and of all before them, however short the last is."""
    yield from batcher.add(records)
    yield from batcher.flush()
