"""Counts each batch once, each flow once, and a flow's alerts once a class, across all the workers."""

from functools import cache

from sqlalchemy import Connection, Executable

from greywatch.incidents.marks import UNMARKED
from greywatch_service.store.scoped import AMONG, Scoped, insert, query
from greywatch_service.store.tables import batches, flow_marks

COUNTED = ""

_BLOCKS = query(flow_marks, "block", "bits", equal=["label"]).where(flow_marks.c.block.in_(AMONG))


def is_repeat(connection: Connection, model: str, key: str, now: int) -> bool:
    entry = {"model": model, "key": key, "received": now}
    return connection.scalar(_unless_there(connection.dialect.name), entry) is None


@cache
def _unless_there(dialect: str) -> Executable:
    return insert(dialect, batches).on_conflict_do_nothing().returning(batches.c.key)


class StoredMarks:
    """The flows that alerted for one class, or with COUNTED those that were counted at all.

    `since` is the end of a closed incident, after which its flows are counted anew.
    """

    def __init__(self, rows: Scoped, label: str, since: int = 0) -> None:
        self._rows, self._label = rows, f"{label} since {since}" if since else label

    def load(self, blocks: list[int]) -> list[bytes]:
        stored = dict(self._rows.among(_BLOCKS, blocks, label=self._label))
        return [stored.get(block, UNMARKED) for block in blocks]

    def save(self, blocks: list[int], bits: list[bytes]) -> None:
        pairs = zip(blocks, bits, strict=True)
        self._rows.put(
            flow_marks, [{"label": self._label, "block": block, "bits": bits} for block, bits in pairs]
        )
