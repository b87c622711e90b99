"""The parts of `endurance.py`. Each takes a service, records and the options, and gives its findings."""

import statistics
from typing import NamedTuple


class Finding(NamedTuple):
    what: str
    measured: str
    must_be: str = ""
    holds: bool | None = None  # None for a figure that is only reported


def prompt(what: str, seconds: list[float], limit: float) -> Finding:
    if not seconds:
        return Finding(what, "none", "some", False)
    measured = f"median {statistics.median(seconds) * 1e3:,.1f} ms, longest {max(seconds) * 1e3:,.0f} ms"
    return Finding(what, f"{measured}, of {len(seconds):,}", f"under {limit:g} s", max(seconds) < limit)
