"""Delivers one receiver's notices, oldest first. No transaction is open while it sends."""

import logging
import time
from collections.abc import Callable

from greywatch_service.outputs import outbox
from greywatch_service.outputs.metrics import OutboxMetrics
from greywatch_service.outputs.receiver import DeliveryError, Receiver
from greywatch_service.store.database import Database

log = logging.getLogger(__name__)

# Seconds between attempts.
FIRST_PAUSE = 1
LONGEST_PAUSE = 300
LONGEST_RETRY_AFTER = 3600

ATTEMPTS_IF_REFUSED = 5  # then the notice is dropped, or it would hold up all that follow


class Courier:
    def __init__(
        self,
        name: str,
        receiver: Receiver,
        database: Database,
        metrics: OutboxMetrics,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self._name, self._receiver = name, receiver
        self._database, self._metrics, self._clock = database, metrics, clock
        self._part = [f"outbox {name}"]

    def step(self) -> bool:
        """Returns whether more may be sent at once."""
        with self._database.reading() as connection:
            backlog = self._metrics.backlogs[self._name] = outbox.backlog(connection, self._name)
            if not backlog.notices or not outbox.is_free(connection, self._name, self._clock()):
                return False
        with self._database.writing(self._part) as connection:
            lease = outbox.claim(connection, self._name, self._receiver.batch, self._clock())
        if lease is None:
            return False
        until = self._deliver(lease) if lease.notices else None
        with self._database.writing(self._part) as connection:
            if until is None:
                outbox.finish(connection, lease)
            else:
                outbox.postpone(connection, lease, until)
        return until is None

    def _deliver(self, lease: outbox.Lease) -> float | None:
        """Returns when to try again, or None if the notices are done with."""
        try:
            self._receiver.send(list(lease.notices.values()))
        except DeliveryError as error:
            self._metrics.failures.labels(self._name).inc()
            if error.refused and lease.failures + 1 >= ATTEMPTS_IF_REFUSED:
                log.error("%s keeps refusing a notice, which is dropped: %s", self._name, error)
                self._metrics.dropped.labels(self._name, "refused").inc(len(lease.notices))
                return None
            backoff = min(FIRST_PAUSE << min(lease.failures, 16), LONGEST_PAUSE)
            pause = max(backoff, min(error.retry_after, LONGEST_RETRY_AFTER))
            log.warning("cannot deliver to %s: %s; next attempt in %.0f s", self._name, error, pause)
            return self._clock() + pause
        if lease.failures:
            log.info("delivering to %s again", self._name)
        self._metrics.delivered.labels(self._name).inc(len(lease.notices))
        return None
