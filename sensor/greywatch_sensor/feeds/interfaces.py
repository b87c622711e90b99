"""`--interface`: packets from the wire. It never reads the NetFlow among them."""

import logging
import time
from contextlib import ExitStack
from dataclasses import replace

from greywatch_sensor.feeds.feed import Feed
from greywatch_sensor.feeds.outlet import TICK_SECONDS, Outlet, cut
from greywatch_sensor.live.capture import open_capture
from greywatch_sensor.live.host import own_addresses
from greywatch_sensor.meter import Meter, MeterSettings
from greywatch_sensor.settings import SensorSettings
from greywatch_sensor.shipping.client import Client

LAST_FRAMES_SECONDS = 3.0  # the longest wait, at exit, for frames still in the kernel

log = logging.getLogger(__name__)


class InterfaceFeed(Feed):
    def __init__(
        self, settings: SensorSettings, metering: MeterSettings, client: Client, resources: ExitStack
    ) -> None:
        self._capture = open_capture(settings.interfaces, settings.filter, settings.buffer_mb << 20)
        resources.callback(self._capture.close)
        self.taps = self._capture.taps
        if not (own := client.endpoints()):
            log.warning("%s does not resolve, so this run will report its own connection", client.address)
        self._meter = Meter(replace(metering, ignore=tuple(own)))

    def counters(self) -> dict[str, int]:
        return self._meter.counters()

    @property
    def open_connections(self) -> int:
        return self._meter.open_connections

    def warm_up(self) -> None:
        Meter.warm_up()

    def run(self, outlet: Outlet) -> bool:
        capture, meter, batcher = self._capture, self._meter, outlet.batcher(addresses=own_addresses())

        def take_frames() -> None:
            if (frames := capture.read()) is not None:
                outlet.put(batcher.add(meter.feed(frames, full_only=True)))

        outlet.announce(f"listening on {', '.join(tap.name for tap in self.taps)}")
        try:
            ticked = 0.0
            while not outlet.stop.requests:
                take_frames()
                if time.monotonic() - ticked >= TICK_SECONDS:
                    ticked = time.monotonic()
                    outlet.sender.check()
                    outlet.put(batcher.add(meter.advance(capture.settled)))
                if time.monotonic() - outlet.shipped >= outlet.settings.batch_seconds:
                    outlet.put(batcher.flush())
            end, deadline = time.time_ns(), time.monotonic() + LAST_FRAMES_SECONDS
            while capture.settled < end and time.monotonic() < deadline:
                take_frames()
            capture.check()
        finally:
            outlet.put(cut(batcher, meter.flush()))
        outlet.drain()
        return True
