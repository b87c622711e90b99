"""An operator's word on an incident."""

from typing import Any

from sqlalchemy import Connection, Row, update

from greywatch.incidents.incident import Scope
from greywatch_service.store import episodes, incidents, records, tables
from greywatch_service.store.incidents import ENDED, Status
from greywatch_service.store.scoped import Scoped


def set_status(connection: Connection, row: Row[Any], status: Status, now: int) -> None:
    """Closing ends an incident for good: opened again, it is on the list but does not grow."""
    incident = incidents.decode(row.document)
    kind = incidents.kind_of(incident, status)
    incidents.add_kinds(connection, [kind])
    changes = {"status": status, "kind": kind["id"], "received": now}
    connection.execute(update(tables.incidents).filter_by(id=row.id).values(changes))
    if status in ENDED and row.status not in ENDED:
        rows = Scoped(connection, Scope(incident.model, incident.sensor or ""), now)
        episodes.end(rows, row.group_key, row.id)
        records.claim(rows, row.group_key, incident)
