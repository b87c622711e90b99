"""`--read`: captures and flow logs. A file can wait for room in the spool, so none of it is dropped."""

import logging
from collections.abc import Iterable
from contextlib import suppress
from functools import cache

from greywatch_sensor.feeds.feed import Feed
from greywatch_sensor.feeds.outlet import Outlet, cut
from greywatch_sensor.live.stop import Interrupted, Stop
from greywatch_sensor.meter import Meter, MeterSettings
from greywatch_sensor.reading import Reading
from greywatch_sensor.settings import SensorSettings
from greywatch_sensor.shipping.batches import Batch
from greywatch_sensor.shipping.identity import digest

log = logging.getLogger(__name__)


class FileFeed(Feed):
    is_live = False

    def __init__(self, settings: SensorSettings, metering: MeterSettings, stop: Stop) -> None:
        self._reading = Reading(
            settings.files, metering, waiting=stop.interruptible, before_capture=cache(Meter.warm_up)
        )

    def counters(self) -> dict[str, int]:
        return self._reading.counters()

    @property
    def open_connections(self) -> int:
        return self._reading.open_connections

    def warm_up(self) -> None:
        """It waits for the first capture, so that a wrong file is refused at once."""

    def run(self, outlet: Outlet) -> bool:
        reading, repeatable, name = (
            self._reading,
            outlet.run.repeatable,
            digest(outlet.run.name, outlet.client.address),
        )
        if done := outlet.spool.bookmark(name):
            log.info("going on from batch %d, where an earlier run stopped", done)
        batcher = outlet.batcher(skip=done)

        def offer(batches: Iterable[Batch]) -> None:
            for batch in batches:
                if not outlet.offer(batch, patient=not repeatable):
                    if repeatable:
                        raise Interrupted
                    outlet.spool.put(batch)
                if repeatable:
                    outlet.spool.set_bookmark(name, batcher.made)

        try:
            for records in reading.blocks():
                # A pipe may now fall silent.
                offer(batcher.add(records) if repeatable else cut(batcher, records))
        except Interrupted:
            if repeatable:
                # Flushing now would send cut-off records in place of the whole ones that a later run makes.
                log.warning("stopped; the same command goes on from here")
                return False
        if reading.damage:
            # A later run may get further, so what is flushed here must use up neither its keys nor its place.
            repeatable = False
            batcher.run += "-cut"
        with suppress(Interrupted):
            offer(cut(batcher, reading.flush()))
        finished = outlet.drain() and not outlet.stop.requests
        if finished:
            outlet.spool.clear_bookmark()
        if reading.damage:
            raise reading.damage
        return finished and not (outlet.sender.tally.rejected or (done and outlet.spool.rejected.entries))
