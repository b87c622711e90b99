"""Keeps a sample of the flagged records, and gives a marked incident's back for `greywatch learn`."""

import math
from collections.abc import Iterator
from compression import zstd
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from sqlalchemy import insert, select, update

from greywatch import live
from greywatch.detector import Detector
from greywatch.encoding import Values
from greywatch.incidents import Incident
from greywatch.incidents.addresses import WORD, spell, to_bytes
from greywatch.incidents.alerts import PORTS, SECOND, Alerts, Trait
from greywatch.incidents.groups import Group
from greywatch.incidents.incident import microseconds_of
from greywatch.incidents.marks import flow_ids
from greywatch.records.arrays import to_numpy
from greywatch.records.notes import ADDRESSES, NOTES, SRC_PACKETS
from greywatch_service.store.cells import Filed
from greywatch_service.store.database import Database
from greywatch_service.store.scoped import Scoped
from greywatch_service.store.tables import records

# A group's first flows in a minute are all kept, and after that a share that falls as they grow: about 1,400
# of 20,000 flows in small batches.
WHOLE = 256
CHUNKS_AT_ONCE = 200
INTEGERS = ("ts", *PORTS, "flow_id", "revision")  # -1 where the record had none


class _Layout(NamedTuple):
    """What a chunk's rows are. It is each chunk's first line, since a bundle may be replaced."""

    schema: str
    fields: list[tuple[str, tuple[str, ...] | None]]  # each with its categories, which count from 1

    @property
    def row(self) -> np.dtype:
        ends, values = ("ends", WORD, (2, 2)), ("values", "<f8", (len(self.fields),))
        return np.dtype([("integers", "<i8", (len(INTEGERS),)), ends, values])


_INSERT = insert(records)


def keep(rows: Scoped, filed: Filed, context: pa.RecordBatch, values: Values, detector: Detector) -> None:
    chosen = _choose(filed)
    if not chosen:
        return
    layout, table = _table(filed.alerts[np.concatenate(list(chosen.values()))], context, values, detector)
    parts = np.split(table, np.cumsum(list(map(len, chosen.values())))[:-1])
    head = msgspec.json.encode(layout) + b"\n"
    chunks = [
        {"minute": minute, "group_key": group.key, "received": rows.now, **rows.scope._asdict()}
        | {"content": zstd.compress(head + part.tobytes(), level=1)}
        for (minute, group), part in zip(chosen, parts, strict=True)
    ]
    rows.connection.execute(_INSERT, chunks)


def claim(rows: Scoped, group_key: bytes, incident: Incident) -> None:
    """Ties its records to an incident that has ended, so that the group's next one does not take them."""
    span = map(microseconds_of, (incident.first_seen, incident.last_seen))
    own = update(records).where(*rows.during(records, group_key, *span), records.c.incident.is_(None))
    rows.connection.execute(own.values(incident=incident.id))


def export(database: Database, incident: str, any_schema: bool) -> Iterator[bytes]:
    """JSON Lines. Unless `any_schema`, only `live` records, which are all that `learn` takes."""
    query = select(*records.c["id", "sensor", "content"]).filter_by(incident=incident).order_by(records.c.id)
    after = 0
    while True:
        with database.reading() as connection:
            chunks = connection.execute(query.where(records.c.id > after).limit(CHUNKS_AT_ONCE)).all()
        for chunk in chunks:
            head, content = zstd.decompress(chunk.content).split(b"\n", 1)
            layout = msgspec.json.decode(head, type=_Layout)
            if any_schema or layout.schema == live.SCHEMA.name:
                found = _records(layout, np.frombuffer(content, layout.row), chunk.sensor)
                yield msgspec.json.Encoder().encode_lines(found)
        if len(chunks) < CHUNKS_AT_ONCE:
            return
        after = chunks[-1].id


def _choose(filed: Filed) -> dict[tuple[int, Group], NDArray[np.intp]]:
    """For each minute and group, evenly spaced places among the alerts."""
    owners = {owner: number for number, owner in enumerate(filed.flows)}
    numbers = np.array([owners[owner] if owner else -1 for owner in filed.owners], np.int16)[filed.numbers]
    order = np.argsort(numbers, kind="stable")
    bounds = np.searchsorted(numbers[order], np.arange(len(owners) + 1)).tolist()
    chosen = {}
    for owner, number in owners.items():
        start, size = bounds[number], bounds[number + 1] - bounds[number]
        if count := size * WHOLE // max(filed.flows[owner], size, WHOLE):
            chosen[owner] = order[start + np.arange(count) * size // count]
    return chosen


def _table(
    alerts: Alerts, context: pa.RecordBatch, values: Values, detector: Detector
) -> tuple[_Layout, NDArray[Any]]:
    """The fields that the model sees, and those that the incident rules read."""
    manifest = detector.manifest
    present = {SRC_PACKETS.name, *manifest.schema.names}.intersection(context.schema.names)
    vocabularies = manifest.encoder.vocabularies
    notes = [
        note for note in NOTES if note.name in present and (note.values or note.name not in manifest.mask)
    ]
    fields = [(name, vocabularies.get(name)) for name in manifest.mask]
    layout = _Layout(manifest.schema.name, fields + [(note.name, note.values or None) for note in notes])

    table = np.empty(len(alerts), layout.row)
    ports, ids = map(alerts.detail, PORTS), flow_ids(context)[alerts.rows]
    table["integers"] = np.column_stack([alerts.first, *ports, ids, alerts.revision])
    ends = np.stack([alerts.source, alerts.target], axis=1)
    table["ends"] = np.where(alerts.have(Trait.REVERSED)[:, None, None], ends[:, ::-1], ends)
    noted = (to_numpy(context[note.name], np.float64, np.nan)[alerts.rows] for note in notes)
    table["values"] = np.column_stack([values[alerts.rows], *noted])
    return layout, table


def _records(layout: _Layout, table: NDArray[Any], sensor: str) -> Iterator[dict[str, Any]]:
    for row in table:
        ends = dict(zip(ADDRESSES, map(spell, to_bytes(row["ends"])), strict=True))
        if None in ends.values():
            continue
        numbers = zip(INTEGERS, row["integers"].tolist(), strict=True)
        record: dict[str, Any] = {name: number for name, number in numbers if number >= 0}
        record |= ends | {"ts": record["ts"] / SECOND, "sensor": sensor or None}
        for (name, categories), value in zip(layout.fields, row["values"].tolist(), strict=True):
            if not math.isfinite(value) or (categories is not None and value < 1):
                record.setdefault(name, "unknown" if value == 0 else None)
            elif categories is not None:
                record[name] = categories[int(value) - 1]
            else:
                record[name] = int(value) if value.is_integer() and abs(value) < 2**53 else value
        yield record
