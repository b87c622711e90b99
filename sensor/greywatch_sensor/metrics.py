"""The sensor's own /metrics. Values are read when scraped, so capture pays nothing for them."""

import errno
import logging
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from prometheus_client import CollectorRegistry, start_http_server
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from greywatch.errors import GreywatchError
from greywatch_sensor.live.tap import Tap
from greywatch_sensor.meter import Metering
from greywatch_sensor.settings import spell_address
from greywatch_sensor.shipping.heartbeat import Heartbeat
from greywatch_sensor.shipping.sender import Sender
from greywatch_sensor.shipping.spool import Spool

log = logging.getLogger(__name__)

PREFIX = "greywatch_sensor_"


class SensorCollector(Collector):
    def __init__(self, meter: Metering, taps: Sequence[Tap], spool: Spool, sender: Sender) -> None:
        self._meter = meter
        self._taps = taps
        self._spool = spool
        self._sender = sender

    def collect(self) -> Iterator[Metric]:
        for name, value in self._meter.counters().items():
            yield CounterMetricFamily(PREFIX + name, f"The meter's count of {name.replace('_', ' ')}.", value)
        yield GaugeMetricFamily(PREFIX + "open_connections", "Tracked now.", self._meter.open_connections)
        yield from self._interfaces()
        yield from self._shipping()

    def _interfaces(self) -> Iterator[Metric]:
        drops = CounterMetricFamily(
            PREFIX + "kernel_drops", "Packets the kernel had no room for.", labels=["interface"]
        )
        up = GaugeMetricFamily(
            PREFIX + "interface_up", "1 while it is up and has a link.", labels=["interface"]
        )
        for tap in self._taps:
            drops.add_metric([tap.name], tap.drops)
            up.add_metric([tap.name], tap.up)
        yield from (drops, up)

    def _shipping(self) -> Iterator[Metric]:
        spool, tally = self._spool, self._sender.tally
        for name, meaning, value in (
            ("delivered_records", "Records the service accepted.", tally.delivered),
            (
                "rejected_records",
                "Records set aside because the service called them invalid.",
                tally.rejected,
            ),
            ("overflow_records", "Records dropped because the spool had no room.", spool.overflowed),
            ("retries", "Requests that have to be repeated.", tally.retries),
            ("splits", "Batches halved because they were too large.", tally.splits),
        ):
            yield CounterMetricFamily(PREFIX + name, meaning, value)
        for name, meaning, value in (
            ("spool_batches", "Batches waiting to be sent.", len(spool.waiting.entries)),
            ("spool_records", "Records waiting to be sent.", spool.waiting.records),
            ("spool_bytes", "Room taken by waiting and rejected batches.", spool.size),
            ("spool_limit_bytes", "Room at which the spool overflows.", spool.limit),
            ("delivery_failing", "1 while the last request has to be repeated.", bool(self._sender.trouble)),
        ):
            yield GaugeMetricFamily(PREFIX + name, meaning, value)


class HeartbeatCollector(Collector):
    def __init__(self, heartbeat: Heartbeat) -> None:
        self._heartbeat = heartbeat

    def collect(self) -> Iterator[Metric]:
        meaning = "How long nothing listened between the last run being killed and this one starting."
        yield GaugeMetricFamily(PREFIX + "gap_seconds", meaning, self._heartbeat.gap_seconds)
        meaning = "Heartbeats that the service did not take."
        yield CounterMetricFamily(PREFIX + "failed_heartbeats", meaning, self._heartbeat.failures)


@contextmanager
def serve_metrics(registry: CollectorRegistry, host: str, port: int, *, insist: bool) -> Iterator[None]:
    """Unless the user chose the port, a second sensor on a host takes a free one rather than not start."""
    try:
        try:
            server, _ = start_http_server(port, host, registry)
        except OSError as error:
            if insist or error.errno != errno.EADDRINUSE:
                raise
            log.warning("port %d is taken; --metrics gives this sensor a fixed one", port)
            server, _ = start_http_server(0, host, registry)
    except OSError as error:
        raise GreywatchError(
            f"cannot serve metrics on {host}:{port}: {error.strerror}; give --metrics another address, or off"
        ) from error
    log.info("metrics at http://%s/metrics", spell_address(host, server.server_port))

    def close() -> None:
        server.shutdown()
        server.server_close()

    try:
        yield
    finally:
        threading.Thread(target=close, daemon=True).start()  # it takes up to half a second
