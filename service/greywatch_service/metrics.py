"""The service's Prometheus metrics. Every series exists from the start, and no label comes from a request."""

import os
from collections.abc import Callable, Iterator
from functools import partial

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector

from greywatch.detector import Detector
from greywatch.drift import Codes
from greywatch_service.bodies import Intake
from greywatch_service.drift import Drift
from greywatch_service.refusals import Reason
from greywatch_service.store.entry import Tally

# Workers keep their values in files in this folder. prometheus_client reads the variable when imported.
SHARED_FOLDER = "PROMETHEUS_MULTIPROC_DIR"

LATENCY_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10)
BATCH_BUCKETS = (1, 4, 16, 64, 256, 1024, 4096, 16384)
INFO_LABELS = ("model", "kind", "schema", "device", "runtime", "fingerprint")


class Metrics(Collector):
    def __init__(
        self, registry: CollectorRegistry, intake: Intake, trouble: Callable[[], str | None]
    ) -> None:
        self._registry, self._intake, self._trouble = registry, intake, trouble
        self.folder = os.environ.get(SHARED_FOLDER)
        self.serving: list[ModelMetrics] = []
        self.flows = Counter("greywatch_flows", "Flows classified.", ["model"], registry=registry)
        self.alerts = Counter(
            "greywatch_alerts", "Flows judged an attack.", ["model", "class"], registry=registry
        )
        self.suppressed = Counter(
            "greywatch_suppressed_flows",
            "Flows judged an attack that the allow-list kept out of incidents.",
            ["model", "class"],
            registry=registry,
        )
        self.incidents = Counter("greywatch_incidents", "Incidents opened.", ["class"], registry=registry)
        self.batch_size = Histogram(
            "greywatch_batch_records",
            "Records in each run of the network.",
            ["model"],
            buckets=BATCH_BUCKETS,
            registry=registry,
        )
        self.latency = Histogram(
            "greywatch_request_seconds",
            "Time from a /classify request's headers to its answer.",
            buckets=LATENCY_BUCKETS,
            registry=registry,
        )
        refused = Counter(
            "greywatch_rejected_requests",
            "Requests refused: to /classify for any reason, and to any route for lack of access.",
            ["reason"],
            registry=registry,
        )
        self._refused = {reason: refused.labels(reason.name) for reason in Reason}
        reloads = Counter("greywatch_model_reloads", "Reloads of the models.", ["result"], registry=registry)
        self.reloads, self.failed_reloads = reloads.labels("loaded"), reloads.labels("failed")
        gauge = partial(Gauge, registry=registry, multiprocess_mode="livesum")
        self._queued = gauge("greywatch_queue_bytes", "What the /classify requests in progress hold.")
        gauge("greywatch_queue_limit_bytes", "What they may hold before 503.").set(intake.queue_limit)

    def count_refusal(self, reason: Reason) -> None:
        self._refused[reason].inc()

    def sample(self) -> None:
        """The queue is read now and then, so that a request pays nothing for its gauge."""
        self._queued.set(self._intake.queued)

    def text(self) -> bytes:
        self.sample()
        return generate_latest(self)

    def collect(self) -> Iterator[Metric]:
        """What the workers count is added up. What is read at a scrape is the same in each of them."""
        summed = list(MultiProcessCollector(None, self.folder).collect()) if self.folder else []
        yield from summed
        names = {family.name for family in summed}
        yield from (family for family in self._registry.collect() if family.name not in names)
        yield GaugeMetricFamily("greywatch_ready", "1 while /readyz answers 200.", not self._trouble())

        info = GaugeMetricFamily("greywatch_model_info", "1 for each loaded model.", labels=INFO_LABELS)
        meaning = "Share of recent records that are unlike anything the model was trained on."
        drift = GaugeMetricFamily("greywatch_drift_ratio", meaning, labels=["model"])
        for model in self.serving:
            info.add_metric(model.info, 1)
            if model.drift:
                drift.add_metric([model.name], model.drift.share())
        yield from (info, drift)


class ModelMetrics:
    def __init__(self, metrics: Metrics, detector: Detector) -> None:
        self.batch_size = metrics.batch_size.labels(detector.name)
        self.name, manifest, runtime = detector.name, detector.manifest, detector.runtime
        self.info = (
            self.name,
            manifest.kind,
            manifest.schema.name,
            runtime.device,
            runtime.name,
            detector.fingerprint.hex(),
        )
        self.drift = Drift(detector, metrics.folder) if manifest.familiar else None
        self._flows = metrics.flows.labels(detector.name)
        places = {detector.classes.index(name): name for name in detector.attacks}
        self._alerts, self._suppressed = (
            {place: counter.labels(detector.name, name) for place, name in places.items()}
            for counter in (metrics.alerts, metrics.suppressed)
        )
        self._incidents = {name: metrics.incidents.labels(name) for name in detector.attacks}

    def count(self, tally: Tally, codes: Codes) -> None:
        if self.drift:
            self.drift.observe(codes)
        self._flows.inc(tally.flows)
        for counters, counts in ((self._alerts, tally.alerts), (self._suppressed, tally.suppressed)):
            for place, count in enumerate(counts):
                if count and place in counters:
                    counters[place].inc(count)
        for name in tally.opened:
            if name in self._incidents:  # an earlier bundle of this name may have had other classes
                self._incidents[name].inc()
