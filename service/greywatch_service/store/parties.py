"""Keeps the addresses by which an incident of many sources or targets is found."""

from collections.abc import Iterator
from itertools import islice

from sqlalchemy import select

from greywatch.incidents.addresses import UNNAMED
from greywatch.incidents.evidence import Evidence
from greywatch_service.store.scoped import AMONG, Scoped, Values, put, remove
from greywatch_service.store.tables import parties

SIDES = ("source", "target")
MOST = 16  # of each side

Party = tuple[str, str, bytes]  # a row of the table

_STORED = select(parties).where(parties.c.incident.in_(AMONG))


def of(incident: Values, evidence: Evidence) -> Iterator[Party]:
    """`incident` is its row. The samples are in a fair order, and change less and less as it grows."""
    for side in SIDES:
        if incident[side] is None:
            addresses = dict.fromkeys(getattr(sample, side) for sample in evidence.samples)
            addresses.pop(UNNAMED, None)
            yield from ((incident["id"], side, address) for address in islice(addresses, MOST))


def replace(rows: Scoped, incidents: list[str], wanted: set[Party]) -> None:
    """`incidents` are the ids that may have some already."""
    stored = set(map(tuple, rows.among(_STORED, incidents)))
    for change, some in ((remove, stored - wanted), (put, wanted - stored)):
        change(rows.connection, parties, [dict(zip(parties.c.keys(), one, strict=True)) for one in some])
