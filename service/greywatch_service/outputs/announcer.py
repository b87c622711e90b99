"""Finds the incidents that are new or have grown graver, and puts their notices into the outbox."""

from collections import Counter
from collections.abc import Iterator

import msgspec
from sqlalchemy import Connection, select, update

from greywatch.incidents.incident import Incident
from greywatch_service.outputs import notices, outbox, tables
from greywatch_service.outputs.metrics import OutboxMetrics
from greywatch_service.outputs.notices import Kind, Notice
from greywatch_service.outputs.pacing import Lane
from greywatch_service.outputs.receiver import Receiver
from greywatch_service.outputs.settings import console_url
from greywatch_service.settings import MB, Settings
from greywatch_service.store.database import Database
from greywatch_service.store.incidents import decode
from greywatch_service.store.tables import UNANNOUNCED, incidents

HOLD_SECONDS = 5  # an incident's next few batches may merge it, withdraw it or change its class
REGISTER_SECONDS = 60
HELD_AT_ONCE = 5000
ANNOUNCED_AT_ONCE = 250  # in one transaction, which keeps classification's writes waiting


class Announcer:
    """Every worker has one, and with no receiver too, so that one added later gets no history."""

    def __init__(
        self, settings: Settings, database: Database, receivers: dict[str, Receiver], metrics: OutboxMetrics
    ) -> None:
        self._database, self._metrics = database, metrics
        self._own = {name: receiver.is_log for name, receiver in receivers.items()}
        self._console = console_url(settings)
        self._digest_seconds = settings.digest_minutes * 60
        self._room = settings.max_outbox_mb * MB
        self._held: dict[str, float] = {}  # since when, by incident id
        self._registered = 0.0

    def step(self, now: float) -> bool:
        """Returns whether more is waiting. It writes only when there is something to write."""
        with self._database.reading() as connection:
            query = select(incidents.c.id).where(UNANNOUNCED).order_by(incidents.c.severity_rank.desc())
            untold = connection.scalars(query.limit(HELD_AT_ONCE)).all()
            is_due = any(lane.is_due(now, self._digest_seconds) for lane in _lanes(connection).values())
        self._held = {name: self._held.get(name, now) for name in untold}
        ripe = [name for name, since in self._held.items() if now - since >= HOLD_SECONDS]
        if not (ripe or is_due or (self._own and now - self._registered >= REGISTER_SECONDS)):
            return False
        # The lock is the whole store's, so no incident is merged while it is being announced.
        with self._database.writing() as connection:
            lanes = _lanes(connection)
            receivers = outbox.register(connection, self._own, now)
            taken = _take(connection, ripe[:ANNOUNCED_AT_ONCE])
            every = [notices.of_incident(*one, now, self._console) for one in taken] if receivers else []
            paced = list(self._paced(lanes, every, now))
            dropped: Counter[str] = Counter()
            for name, is_log in receivers.items():
                share = self._room // len(receivers)
                dropped[name] = outbox.add(connection, name, every if is_log else paced, share)
            for severity, lane in lanes.items():
                state = msgspec.json.encode(lane).decode()
                connection.execute(update(tables.lanes).filter_by(severity=severity).values(state=state))
        self._registered = now
        for name, count in (+dropped).items():
            self._metrics.overflowed(name, count)
        return len(ripe) > ANNOUNCED_AT_ONCE

    def _paced(self, lanes: dict[str, Lane], every: list[Notice], now: float) -> Iterator[Notice]:
        for notice in every:
            if notice.incident and lanes[notice.severity].admit(notice.incident, now):
                yield notice
        for severity, lane in lanes.items():
            if digest := lane.take_digest(now, self._digest_seconds):
                yield notices.of_digest(digest, severity, now, self._console)


def _lanes(connection: Connection) -> dict[str, Lane]:
    rows = connection.execute(select(tables.lanes))
    return {row.severity: msgspec.json.decode(row.state, type=Lane) for row in rows}


def _take(connection: Connection, ids: list[str]) -> list[tuple[Incident, Kind]]:
    """Those that no other worker has announced meanwhile, which it marks as announced."""
    query = select(incidents.c.id, incidents.c.announced_rank, incidents.c.document)
    query = query.where(incidents.c.id.in_(ids), UNANNOUNCED)
    query = query.order_by(incidents.c.severity_rank.desc(), incidents.c.first_seen)
    rows = list(connection.execute(query))
    taken = incidents.c.id.in_([row.id for row in rows])
    connection.execute(update(incidents).where(taken).values(announced_rank=incidents.c.severity_rank))
    return [(decode(row.document), "escalation" if row.announced_rank else "incident") for row in rows]
