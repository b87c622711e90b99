"""Writes incidents, keeping what operators and outputs have noted on them, and reads one back."""

import hashlib
from collections.abc import Iterable
from typing import Any, Literal, NamedTuple

import msgspec
from sqlalchemy import Connection, Row, select, update

from greywatch.incidents import Incident
from greywatch.incidents.addresses import span_of
from greywatch.incidents.classes import SEVERITIES
from greywatch.incidents.groups import Group
from greywatch.incidents.incident import microseconds_of
from greywatch_service.store.scoped import Scoped, Values, put, remove
from greywatch_service.store.tables import aliases, incidents, kinds

Status = Literal["open", "acknowledged", "closed", "false"]
ENDED: tuple[Status, ...] = ("closed", "false")

decode = msgspec.json.Decoder(Incident).decode


class Listed(Incident, frozen=True):
    """An incident, and what an operator has said of it."""

    status: Status


class Page(msgspec.Struct):
    """Incidents, newest first. Give `next` as `cursor` for those that follow."""

    incidents: list[Listed]
    next: str | None


class Entry(NamedTuple):
    incident: Incident
    group: Group
    pictures: list[bytes]


class _Notes(NamedTuple):
    status: str = "open"
    announced_rank: int = 0


def free_id(connection: Connection, wanted: str) -> str:
    """An id is taken where its incident was closed, or the same traffic is sent again a day later."""
    while connection.scalar(select(incidents.c.id).filter_by(id=wanted)):
        wanted = hashlib.sha256(wanted.encode()).hexdigest()[: len(wanted)]
    return wanted


def replace(rows: Scoped, heirs: dict[str, str | None], current: list[Entry]) -> None:
    """`heirs` has the incidents that are gone, each with the one that it became part of, if any."""
    connection = rows.connection
    query = select(incidents.c["id", "status", "announced_rank", "kind"])
    stored = list(rows.among(query, incidents.c.id, [*heirs, *(entry.incident.id for entry in current)]))
    notes: dict[str, _Notes] = {}
    for row in stored:
        name = heirs.get(row.id) or row.id
        other = notes.get(name, row)
        # What nobody has seen must not vanish into what somebody has.
        status = row.status if row.status == other.status else "open"
        notes[name] = _Notes(status, max(row.announced_rank, other.announced_rank))

    remove(connection, incidents, [{"id": name} for name in heirs])
    for name, heir in heirs.items():
        if heir:
            connection.execute(update(aliases).filter_by(incident=name).values(incident=heir))
            put(connection, aliases, [{"id": name, "incident": heir, "received": rows.now}])
    noted = [(entry, notes.get(entry.incident.id, _Notes())) for entry in current]
    own = [kind_of(entry.incident, note.status) for entry, note in noted]
    add_kinds(connection, own, known={row.kind for row in stored})
    written = [
        _row(entry) | note._asdict() | {"kind": kind["id"], "received": rows.now}
        for (entry, note), kind in zip(noted, own, strict=True)
    ]
    put(connection, incidents, written)


def kind_of(incident: Incident, status: str) -> Values:
    kind = {
        name: getattr(incident, name) or "" for name in ("model", "sensor", "label", "severity", "direction")
    }
    kind["status"] = status
    return kind | {
        "id": int.from_bytes(hashlib.sha256(msgspec.msgpack.encode(kind)).digest()[:8], signed=True)
    }


def add_kinds(connection: Connection, wanted: Iterable[Values], known: Iterable[int] = ()) -> None:
    new = {kind["id"]: kind for kind in wanted}
    put(connection, kinds, [new[number] for number in new.keys() - known])


def find(connection: Connection, name: str) -> Row[Any] | None:
    """By its id, or by that of an incident that became part of it."""
    if not (name.isascii() and name.isalnum()):
        return None
    row = connection.execute(select(incidents).filter_by(id=name)).first()
    heir = select(aliases.c.incident).filter_by(id=name).scalar_subquery()
    return row or connection.execute(select(incidents).filter_by(id=heir)).first()


def _row(entry: Entry) -> Values:
    incident = entry.incident
    return {
        "id": incident.id,
        "first_seen": microseconds_of(incident.first_seen),
        "source": incident.source and span_of(incident.source, "source")[0],
        "target": incident.target and span_of(incident.target, "target")[0],
        "severity_rank": SEVERITIES.index(incident.severity) + 1,
        "group_key": entry.group.key,
        "pictures": msgspec.msgpack.encode(entry.pictures),
        "document": msgspec.json.encode(incident).decode(),
    }
