"""Writes incidents, keeping what operators and outputs have noted on them, and reads one back."""

import hashlib
from collections.abc import Iterable
from typing import Any, Literal, NamedTuple

import msgspec
from sqlalchemy import Connection, Row, select, update

from greywatch.detector import Detector
from greywatch.incidents import Incident
from greywatch.incidents.addresses import span_of
from greywatch.incidents.classes import SEVERITIES
from greywatch.incidents.evidence import Evidence
from greywatch.incidents.groups import Group
from greywatch.incidents.incident import Scope, describe, microseconds_of, pictures_of
from greywatch_service.store import parties
from greywatch_service.store.scoped import AMONG, Scoped, Values, put, remove
from greywatch_service.store.tables import aliases, incidents, kinds

Status = Literal["open", "acknowledged", "closed", "false"]
ENDED: tuple[Status, ...] = ("closed", "false")

_STORED = select(incidents).where(incidents.c.id.in_(AMONG))

decode = msgspec.json.Decoder(Incident).decode


class Listed(Incident, frozen=True):
    """An incident, and what an operator has said of it."""

    status: Status


class Page(msgspec.Struct):
    """Incidents, newest first. Give `next` as `cursor` for those that follow."""

    incidents: list[Listed]
    next: str | None


class Entry(NamedTuple):
    id: str
    group: Group
    evidence: Evidence


class _Notes(NamedTuple):
    status: str = "open"
    announced_rank: int = 0


def free_id(connection: Connection, wanted: str) -> str:
    """An id is taken where its incident was closed, or the same traffic is sent again a day later."""
    while connection.scalar(_STORED, {"among": [wanted]}):
        wanted = hashlib.sha256(wanted.encode()).hexdigest()[: len(wanted)]
    return wanted


def replace(rows: Scoped, heirs: dict[str, str | None], current: list[Entry], detector: Detector) -> None:
    """`heirs` has the incidents that are gone, each with the one that it became part of, if any."""
    connection = rows.connection
    stored = {row.id: row for row in rows.among(_STORED, [*heirs, *(entry.id for entry in current)])}
    notes = _merged_notes(stored.values(), heirs)
    remove(connection, incidents, [{"id": name} for name in heirs])
    for name, heir in heirs.items():
        if heir:
            connection.execute(update(aliases).filter_by(incident=name).values(incident=heir))
            put(connection, aliases, [{"id": name, "incident": heir, "received": rows.now}])

    written, own_kinds = [], []
    others: set[parties.Party] = set()
    for entry in current:
        incident, pictures = _describe(entry, rows.scope, stored.get(entry.id), detector)
        note = notes.get(entry.id, _Notes())
        own_kinds.append(kind := kind_of(incident, note.status))
        more = {"kind": kind["id"], "received": rows.now, "group_key": entry.group.key, "pictures": pictures}
        written.append(_row(incident) | note._asdict() | more)
        others.update(parties.of(written[-1], entry.evidence))
    add_kinds(connection, own_kinds, known={row.kind for row in stored.values()})
    put(connection, incidents, written)
    parties.replace(rows, list(stored), others)


def _merged_notes(stored: Iterable[Row[Any]], heirs: dict[str, str | None]) -> dict[str, _Notes]:
    notes: dict[str, _Notes] = {}
    for row in stored:
        name = heirs.get(row.id) or row.id
        other = notes.get(name, row)
        # What nobody has seen must not vanish into what somebody has.
        status = row.status if row.status == other.status else "open"
        notes[name] = _Notes(status, max(row.announced_rank, other.announced_rank))
    return notes


def _describe(entry: Entry, scope: Scope, row: Row[Any] | None, detector: Detector) -> tuple[Incident, bytes]:
    """Explaining runs the network hundreds of times, and a large incident's samples seldom change."""
    pictures = msgspec.msgpack.encode(pictures_of(entry.evidence))
    if row is None or row.pictures != pictures:
        return describe(entry.id, scope, entry.group, entry.evidence, detector), pictures
    incident = describe(entry.id, scope, entry.group, entry.evidence, None)
    return msgspec.structs.replace(incident, features=decode(row.document).features), pictures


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


def _row(incident: Incident) -> Values:
    return {
        "id": incident.id,
        "first_seen": microseconds_of(incident.first_seen),
        "source": incident.source and span_of(incident.source, "source")[0],
        "target": incident.target and span_of(incident.target, "target")[0],
        "severity_rank": SEVERITIES.index(incident.severity) + 1,
        "document": msgspec.json.encode(incident).decode(),
    }
