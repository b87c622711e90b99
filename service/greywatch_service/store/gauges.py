"""The store's metrics. They are read from the database beforehand, so a scrape never waits for it."""

import time
from collections.abc import Iterator

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from greywatch_service.store.database import Database
from greywatch_service.store.sensors import Sensor, Sensors

REPORTED: tuple[tuple[str, type[CounterMetricFamily | GaugeMetricFamily], str], ...] = (
    ("packets", CounterMetricFamily, "Packets that a sensor has seen"),
    ("drops", CounterMetricFamily, "Packets that the kernel dropped before a sensor saw them"),
    ("lost_records", CounterMetricFamily, "Records that a sensor's full spool has lost"),
    ("spooled_records", GaugeMetricFamily, "Records that wait in a sensor's spool"),
)


class Gauges(Collector):
    def __init__(self, database: Database, sensors: Sensors, limit: int) -> None:
        self._database, self._sensors, self._limit = database, sensors, limit
        self._size = 0
        self._heard: list[Sensor] = []

    def refresh(self) -> None:
        self._heard, self._size = self._sensors.listed(), self._database.size()

    def collect(self) -> Iterator[Metric]:
        is_up = self._database.trouble is None
        yield GaugeMetricFamily("greywatch_database_up", "1 while the database can be written.", is_up)
        yield GaugeMetricFamily("greywatch_database_bytes", "The room that the store takes.", self._size)
        yield GaugeMetricFamily("greywatch_database_limit_bytes", "--max-database-mb.", self._limit)
        meaning = "Time since a sensor's last batch or heartbeat. One that finished its file is left out."
        silence = GaugeMetricFamily("greywatch_sensor_silence_seconds", meaning, labels=["sensor"])
        shown = {
            "".join(letter if letter.isprintable() else "?" for letter in sensor.name): sensor
            for sensor in self._heard
            if sensor.live or not sensor.stopped
        }
        for name, sensor in shown.items():
            silence.add_metric([name], max(time.time() - sensor.last_seen.timestamp(), 0))
        yield silence
        for field, kind, meaning in REPORTED:
            family = kind(
                f"greywatch_sensor_reported_{field}", f"{meaning}, by its heartbeat.", labels=["sensor"]
            )
            for name, sensor in shown.items():
                family.add_metric([name], getattr(sensor, field))
            yield family
