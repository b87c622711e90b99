"""`--netflow`: exports that arrive on a UDP socket."""

import ipaddress
import logging
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack

import pyarrow as pa

from greywatch_sensor.feeds.feed import Feed
from greywatch_sensor.feeds.outlet import TICK_SECONDS, Outlet, cut
from greywatch_sensor.flowlogs.flow import NETFLOW
from greywatch_sensor.flowlogs.meter import FlowMeter
from greywatch_sensor.meter import MeterSettings
from greywatch_sensor.netflow.collector import COUNTERS, Collector
from greywatch_sensor.netflow.listener import Listener
from greywatch_sensor.remarks import Remarks
from greywatch_sensor.settings import SensorSettings, spell_address

_BYTES_AT_ONCE = 1 << 20

log = logging.getLogger(__name__)


class NetflowFeed(Feed):
    def __init__(self, settings: SensorSettings, metering: MeterSettings, resources: ExitStack) -> None:
        self._listener = Listener(*settings.netflow_address, settings.exporter_networks)
        resources.callback(self._listener.close)
        self._counters = Counter(dict.fromkeys(COUNTERS, 0))
        self._collector = Collector(self._counters, Remarks())
        self._meter = FlowMeter(NETFLOW, metering)

    def counters(self) -> dict[str, int]:
        lost = {"refused_datagrams": self._listener.refused, "dropped_datagrams": self._listener.dropped}
        return dict(self._counters) | self._meter.counters() | lost

    @property
    def open_connections(self) -> int:
        return self._meter.open_connections

    def warm_up(self) -> None:
        Collector.warm_up()
        FlowMeter.warm_up(NETFLOW)

    def run(self, outlet: Outlet) -> bool:
        listener, batcher = self._listener, outlet.batcher()
        if ipaddress.ip_address(listener.host).is_loopback:
            log.info("only this host can export here; for others give --netflow 0.0.0.0:%d", listener.port)
        elif not outlet.settings.exporters:
            log.warning("anyone who can reach this port can make up flows; name the senders with --exporter")
        outlet.announce(f"listening on {spell_address(listener.host, listener.port)} for NetFlow")
        try:
            deadline, awaited = time.monotonic() + outlet.settings.round_seconds, False
            while not outlet.stop.requests:
                if not listener.waiting:
                    time.sleep(TICK_SECONDS)
                outlet.sender.check()
                outlet.put(batcher.add(self._take()))
                if time.monotonic() >= deadline:
                    outlet.put(cut(batcher, self._meter.end_round()))
                    deadline = time.monotonic() + outlet.settings.round_seconds
                    if self._collector.awaits_templates and not awaited:
                        log.info("some data waits for its template, which an exporter repeats every so often")
                    awaited = self._collector.awaits_templates
            listener.close()
            while listener.waiting:
                outlet.put(batcher.add(self._take()))
        finally:
            self._collector.give_up()
            outlet.put(cut(batcher, self._meter.flush()))
        outlet.drain()
        return True

    def _take(self) -> Iterator[pa.RecordBatch]:
        for datagram, address, port in self._listener.take(_BYTES_AT_ONCE):
            self._collector.add(datagram, address, port)
        for flows in self._collector.flows():
            yield from self._meter.feed(flows)
