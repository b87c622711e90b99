"""The outbox's Prometheus metrics. A receiver's name is its kind, and has no part of its address."""

import logging
import time
from collections.abc import Iterable, Iterator

from prometheus_client import CollectorRegistry, Counter
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from greywatch_service.outputs.outbox import Backlog

log = logging.getLogger(__name__)


class OutboxMetrics(Collector):
    def __init__(self, registry: CollectorRegistry, receivers: Iterable[str]) -> None:
        self.backlogs = dict.fromkeys(receivers, Backlog())  # as last read, so that no scrape waits
        self.delivered = Counter(
            "greywatch_notices_delivered", "Notices handed over.", ["receiver"], registry=registry
        )
        self.failures = Counter(
            "greywatch_notice_failures", "Attempts to deliver that failed.", ["receiver"], registry=registry
        )
        self.dropped = Counter(
            "greywatch_notices_dropped", "Notices given up.", ["receiver", "reason"], registry=registry
        )
        for name in self.backlogs:
            self.delivered.labels(name)
            self.failures.labels(name)
            self.dropped.labels(name, "refused")
            self.dropped.labels(name, "overflow")
        registry.register(self)

    def overflowed(self, receiver: str, notices: int) -> None:
        log.warning("the outbox is full; %d notices for %s are dropped", notices, receiver)
        self.dropped.labels(receiver, "overflow").inc(notices)

    def collect(self) -> Iterator[GaugeMetricFamily]:
        notices, size, age = (
            GaugeMetricFamily(f"greywatch_outbox_{name}", meaning, labels=["receiver"])
            for name, meaning in (
                ("notices", "Notices waiting."),
                ("bytes", "Room that the waiting notices take."),
                ("oldest_seconds", "How long the oldest notice has waited."),
            )
        )
        for name, backlog in self.backlogs.items():
            notices.add_metric([name], backlog.notices)
            size.add_metric([name], backlog.size)
            age.add_metric([name], max(0.0, time.time() - backlog.oldest) if backlog.oldest else 0)
        yield from (notices, size, age)
