"""Counts each batch once, each flow once, and a flow's alerts once a class, across all the workers."""

from sqlalchemy import Connection

from greywatch.incidents.marks import UNMARKED
from greywatch_service.store.scoped import Scoped, insert
from greywatch_service.store.tables import batches, flow_marks

COUNTED = ""


def is_repeat(connection: Connection, model: str, key: str, now: int) -> bool:
    entry = insert(connection.dialect.name, batches).values(model=model, key=key, received=now)
    return connection.scalar(entry.on_conflict_do_nothing().returning(batches.c.key)) is None


class StoredMarks:
    """The flows that alerted for one class, or with COUNTED those that were counted at all.

    `since` is the end of a closed incident, after which its flows are counted anew.
    """

    def __init__(self, rows: Scoped, label: str, since: int = 0) -> None:
        self._rows, self._label = rows, f"{label} since {since}" if since else label

    def load(self, blocks: list[int]) -> list[bytes]:
        query = self._rows.query(flow_marks, "block", "bits").filter_by(label=self._label)
        stored = {row.block: row.bits for row in self._rows.among(query, flow_marks.c.block, blocks)}
        return [stored.get(block, UNMARKED) for block in blocks]

    def save(self, blocks: list[int], bits: list[bytes]) -> None:
        pairs = zip(blocks, bits, strict=True)
        self._rows.put(
            flow_marks, [{"label": self._label, "block": block, "bits": bits} for block, bits in pairs]
        )
