"""A queue of notices in the database for each receiver, and the lease that lets one worker deliver it."""

import logging
import uuid
from collections.abc import Sequence
from typing import NamedTuple

import msgspec
from sqlalchemy import Connection, delete, func, insert, select, update

from greywatch_service.outputs.notices import Notice
from greywatch_service.outputs.tables import outbox, receivers

log = logging.getLogger(__name__)

LEASE_SECONDS = 30  # longer than a delivery may take
FORGET_SECONDS = 3600  # a receiver that no replica has been set up with for this long is dropped


class Backlog(NamedTuple):
    notices: int = 0
    size: int = 0  # bytes
    oldest: float | None = None


class Lease(NamedTuple):
    holder: str
    failures: int
    notices: dict[int, Notice]  # by their ids in the outbox


def register(connection: Connection, own: dict[str, bool], now: float) -> dict[str, bool]:
    """Takes and returns whether each receiver is a log: this process's receivers, and then everyone's."""
    known = {row.name: row.is_log for row in connection.execute(select(receivers))}
    fresh = insert(receivers).values(seen=now, not_before=0, failures=0)
    for name in own.keys() - known:
        connection.execute(fresh.values(name=name, is_log=own[name]))
    connection.execute(update(receivers).where(receivers.c.name.in_(own)).values(seen=now))
    forget = delete(receivers).where(receivers.c.seen < now - FORGET_SECONDS).returning(receivers.c.name)
    if gone := connection.scalars(forget).all():
        lost = connection.execute(delete(outbox).where(outbox.c.receiver.in_(gone))).rowcount
        log.info("no longer set up: %s; %d waiting notices are dropped", ", ".join(gone), lost)
    return {name: is_log for name, is_log in (known | own).items() if name not in gone}


def add(connection: Connection, receiver: str, notices: Sequence[Notice], room: int) -> int:
    """Returns how many were dropped to stay within `room` bytes: the least severe, oldest first."""
    if not notices:
        return 0
    rows = [
        {"rank": notice.rank, "created": notice.time.timestamp(), "size": len(text), "notice": text.decode()}
        for notice, text in zip(notices, map(msgspec.json.encode, notices), strict=True)
    ]
    connection.execute(insert(outbox).values(receiver=receiver), rows)
    if backlog(connection, receiver).size <= room:
        return 0
    running = func.sum(outbox.c.size).over(order_by=(outbox.c.rank.desc(), outbox.c.id.desc()))
    queue = select(outbox.c.id, running.label("size")).filter_by(receiver=receiver).subquery()
    excess = select(queue.c.id).where(queue.c.size > room)
    return connection.execute(delete(outbox).where(outbox.c.id.in_(excess))).rowcount


def backlog(connection: Connection, receiver: str) -> Backlog:
    query = select(func.count(), func.coalesce(func.sum(outbox.c.size), 0), func.min(outbox.c.created))
    return Backlog(*connection.execute(query.where(outbox.c.receiver == receiver)).one())


def is_free(connection: Connection, receiver: str, now: float) -> bool:
    return connection.scalar(select(receivers.c.not_before <= now).filter_by(name=receiver)) or False


def claim(connection: Connection, receiver: str, most: int, now: float) -> Lease | None:
    """The oldest notices, unless another worker is delivering or the receiver is being given a pause."""
    holder = uuid.uuid4().hex
    take = update(receivers).filter_by(name=receiver).where(receivers.c.not_before <= now)
    take = take.values(holder=holder, not_before=now + LEASE_SECONDS)
    if (failures := connection.scalar(take.returning(receivers.c.failures))) is None:
        return None
    query = select(outbox.c.id, outbox.c.notice).filter_by(receiver=receiver).order_by(outbox.c.id)
    rows = connection.execute(query.limit(most))
    return Lease(holder, failures, {row.id: msgspec.json.decode(row.notice, type=Notice) for row in rows})


def finish(connection: Connection, lease: Lease) -> None:
    _release(connection, lease, failures=0, not_before=0)
    connection.execute(delete(outbox).where(outbox.c.id.in_(lease.notices)))


def postpone(connection: Connection, lease: Lease, until: float) -> None:
    _release(connection, lease, failures=lease.failures + 1, not_before=until)


def _release(connection: Connection, lease: Lease, **values: float) -> None:
    connection.execute(update(receivers).filter_by(holder=lease.holder).values(holder=None, **values))
