"""Tells which log some text is, and reads it as flow records. A bad line is counted, reported and skipped."""

import logging
from collections import Counter
from collections.abc import Iterator
from itertools import chain

import numpy as np

from greywatch.errors import FormatError
from greywatch.jit import Array
from greywatch.records.streams import BOM, MAX_LINE_BYTES
from greywatch_sensor.flowlogs import eve, zeek
from greywatch_sensor.flowlogs.flow import FLOW, ZEEK, Kind, joined, kept
from greywatch_sensor.flowlogs.lines import split_lines
from greywatch_sensor.remarks import Remarks
from greywatch_sensor.sources import Source

BLOCK_BYTES = 2 << 20
COUNTERS = ("lines", "bad_lines")

_LINES_AT_ONCE = 1 << 15

log = logging.getLogger(__name__)


class LogReader:
    """Takes one file's bytes, in pieces of any size."""

    def __init__(
        self,
        name: str,
        kind: Kind,
        counters: Counter[str],
        remarks: Remarks,
        header: zeek.Header | None = None,
        lines: int = 0,
    ) -> None:
        self.name = name
        self.lines = lines
        self.usable = 0
        self.first_problem = ""
        self._counters, self._remarks = counters, remarks
        self._format = zeek.Zeek(header or zeek.Header()) if kind is ZEEK else eve.Eve()

    @property
    def header(self) -> zeek.Header | None:
        return self._format.header if isinstance(self._format, zeek.Zeek) else None

    def read(self, block: bytes) -> Array:
        """The flows in some whole lines."""
        lines = split_lines(block.removeprefix(BOM), self.lines)
        self.lines += block.count(b"\n")
        self._counters["lines"] += len(lines)
        parts, problems = [np.zeros(0, FLOW)], []
        pieces = (lines.part(start, start + _LINES_AT_ONCE) for start in range(0, len(lines), _LINES_AT_ONCE))
        for cells in chain.from_iterable(map(self._format.cells, pieces)):
            if not cells.bad.all():
                parts.append(kept(self._format.flows(cells), ~cells.bad))
                self.usable += len(parts[-1])
            self._counters["bad_lines"] += int(cells.bad.sum())
            problems += cells.problems
        for number, problem in sorted(problems):
            self.first_problem = self.first_problem or f"line {number:,}: {problem}"
            self._remarks.add(f"{self.name}: skipped line {number:,}: {problem}")
        return parts[1] if len(parts) == 2 else joined(parts)


def whole_lines(data: bytes) -> tuple[bytes, int]:
    """The lines that have ended, and the bytes that they take. One that passes the limit is cut there."""
    if b"\n" not in data:
        data = data.replace(b"\r", b"\n")
    size = data.rfind(b"\n") + 1
    if len(data) - size > MAX_LINE_BYTES:
        return data[: size + 100] + b"\n", len(data)
    return data[:size], size


def flows_in(
    source: Source, kind: Kind, counters: Counter[str], remarks: Remarks, block_bytes: int
) -> Iterator[Array]:
    """A file with no usable line is an error, and so is damage to its compression."""
    reader, rest = LogReader(source.name, kind, counters, remarks), np.zeros(0, np.uint8)
    while len(data := source.extend(rest, block_bytes, 1)) > len(rest):
        block, size = whole_lines(data.tobytes())
        rest = data[size:]
        yield reader.read(block)
    if len(rest) and not (source.cut_off or source.damage):
        yield reader.read(rest.tobytes() + b"\n")
    if source.damage:
        raise FormatError(f"{source.name} is damaged after {reader.lines:,} lines: {source.damage}")
    if not reader.usable:
        lacking = "connection" if kind is ZEEK else 'event of the type "flow"; add it to eve-log\'s types'
        raise FormatError(
            f"{source.name} has no usable line; {reader.first_problem or f'it holds no {lacking}'}"
        )
    if source.cut_off:
        log.warning("%s is cut off: read the %s whole lines that it holds", source.name, f"{reader.lines:,}")
