"""Runs the announcer and each receiver's courier on threads of their own, which no request waits for."""

import logging
import threading
import time
from collections.abc import Callable

from prometheus_client import CollectorRegistry

from greywatch_service.outputs.announcer import Announcer
from greywatch_service.outputs.courier import Courier
from greywatch_service.outputs.metrics import OutboxMetrics
from greywatch_service.outputs.settings import receivers_of
from greywatch_service.settings import Settings
from greywatch_service.store.database import Database, StoreError

log = logging.getLogger(__name__)

POLL_SECONDS = 0.5
CLOSE_SECONDS = 2  # a delivery that takes longer is left to its lease, and repeated


class Outputs:
    """Any number of workers and replicas may run one on the same database."""

    def __init__(
        self,
        settings: Settings,
        database: Database,
        registry: CollectorRegistry,
        clock: Callable[[], float] = time.time,
    ) -> None:
        receivers = receivers_of(settings)
        metrics = OutboxMetrics(registry, receivers)
        announcer = Announcer(settings, database, receivers, metrics)
        self.steps: dict[str, Callable[[], bool]] = {"announcer": lambda: announcer.step(clock())}
        for name, receiver in receivers.items():
            self.steps[name] = Courier(name, receiver, database, metrics, clock).step
        self._stopped = threading.Event()
        self._threads: list[threading.Thread] = []

    def start(self) -> None:
        for name, step in self.steps.items():
            thread = threading.Thread(target=self._repeat, args=(name, step), name=name, daemon=True)
            self._threads.append(thread)
            thread.start()

    def close(self) -> None:
        self._stopped.set()
        deadline = time.monotonic() + CLOSE_SECONDS
        for thread in self._threads:
            thread.join(max(0.0, deadline - time.monotonic()))

    def _repeat(self, name: str, step: Callable[[], bool]) -> None:
        trouble = ""
        while not self._stopped.is_set():
            started, busy = time.monotonic(), False
            try:
                busy, trouble = step(), ""
            except Exception as error:  # a thread that died would leave the operator untold for good
                if str(error) != trouble:
                    log.error("%s is held up: %s", name, error, exc_info=not isinstance(error, StoreError))
                trouble = str(error)
            # A backlog is worked off half of the time at most, which leaves the database to classification.
            self._stopped.wait(min(time.monotonic() - started, POLL_SECONDS) if busy else POLL_SECONDS)
