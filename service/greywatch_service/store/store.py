"""The store as the rest of the service sees it, and the thread that looks after it."""

import logging
import threading
import time
from collections.abc import Callable, Collection
from contextlib import suppress

import pyarrow.compute as pc
from fastapi import APIRouter
from prometheus_client import CollectorRegistry

from greywatch.detector import Detector
from greywatch.incidents import Policy
from greywatch.verdicts import Verdicts
from greywatch_service.bodies import Upload
from greywatch_service.settings import MB, Settings
from greywatch_service.store import routes
from greywatch_service.store.allowances import AllowList
from greywatch_service.store.database import Database, StoreError
from greywatch_service.store.entry import Tally
from greywatch_service.store.gauges import Gauges
from greywatch_service.store.recorder import Recorder
from greywatch_service.store.retention import Retention
from greywatch_service.store.sensors import MOST_SENSORS, Sensors
from greywatch_service.store.traffic import FLOWS, Traffic

log = logging.getLogger(__name__)

TICK_SECONDS = 1.0
TIDY_SECONDS = 30.0
YIELD_SECONDS = 0.05  # between two rounds of deleting, so that batches get the write lock


class Store:
    def __init__(self, settings: Settings, policy: Policy, registry: CollectorRegistry) -> None:
        self.database = database = Database(settings)
        self._allowed, self._sensors = AllowList(database, policy), Sensors(database)
        self._recorder, self._traffic = Recorder(database, self._allowed), Traffic(database)
        self._retention = Retention(database, settings)
        self._gauges = Gauges(database, self._sensors, settings.max_database_mb * MB)
        if not database.trouble:
            self._allowed.refresh()
            self._gauges.refresh()
        registry.register(self._gauges)
        self._logged: str | None = None
        self._closed = threading.Event()
        self._threads = [
            threading.Thread(target=self._repeat, args=job, name="store-upkeep", daemon=True)
            for job in ((self._tick, TICK_SECONDS), (self._tidy, TIDY_SECONDS))
        ]

    async def record(self, detector: Detector, upload: Upload, verdicts: Verdicts, key: str | None) -> Tally:
        tally = await self._recorder.record(detector, upload, verdicts, key)
        alerts = zip(verdicts.classes, tally.alerts, strict=True)
        self._traffic.count([(FLOWS, tally.flows), *(pair for pair in alerts if pair[0] in detector.attacks)])
        if upload.context is not None and "sensor" in upload.context.schema.names:
            self._sensors.saw(filter(None, pc.unique(upload.context["sensor"])[:MOST_SENSORS].to_pylist()))
        return tally

    def router(self, attacks: Callable[[], Collection[str]]) -> APIRouter:
        """`attacks` gives the classes of attack that the bundles now loaded have."""
        router = APIRouter()
        router.include_router(routes.of_incidents(self.database))
        router.include_router(routes.of_allow_list(self._allowed, attacks))
        router.include_router(routes.of_activity(self._sensors, self._traffic, attacks))
        return router

    def allow_rules(self) -> list[str]:
        """Every rule in force. It does not wait for the database."""
        return [allowance.text for allowance in self._allowed.policy.allowances]

    def trouble(self) -> str | None:
        """Anyone may ask, so the cause, which names hosts and files, goes only to the log."""
        return self.database.trouble and "the database cannot be written just now"

    def start(self) -> None:
        for thread in self._threads:
            thread.start()

    def close(self) -> None:
        self._closed.set()
        for thread in filter(threading.Thread.is_alive, self._threads):
            thread.join()
        self._recorder.close()
        if not self.database.trouble:
            with suppress(StoreError):
                self._flush()
        self.database.close()

    def _repeat(self, job: Callable[[], None], seconds: float) -> None:
        while not self._closed.is_set():
            try:
                job()
            except StoreError:
                pass  # `_tick` logs it, if it lasts
            except Exception:
                log.exception("the upkeep of the database failed")
            self._closed.wait(seconds)

    def _tick(self) -> None:
        self._log_trouble()
        self.database.check()
        self._allowed.refresh()  # a read, which notices a dead server while no batch comes
        if not self.database.trouble:
            self._flush()
        self._gauges.refresh()

    def _log_trouble(self) -> None:
        trouble = self.database.trouble
        if trouble and trouble != self._logged:
            log.error("%s; not ready until it works again", trouble)
        elif self._logged and not trouble:
            log.info("the database works again")
        self._logged = trouble

    def _flush(self) -> None:
        self._traffic.flush()
        self._sensors.flush()

    def _tidy(self) -> None:
        while not (self._retention.expire(int(time.time())) and self._retention.make_room()):
            if self._closed.wait(YIELD_SECONDS):
                return
