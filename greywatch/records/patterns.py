"""The quick way for JSON and CSV whose records are all written alike, with plain numbers and plain names.

The first record or the header shows the pattern. A record that leaves it, or breaks a rule, gives None for
the whole text. The general readers then say what that text means, or what is wrong with it.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from greywatch.encoding import Values
from greywatch.errors import RecordError
from greywatch.jit import Array
from greywatch.records.columns import ContextReader
from greywatch.records.names import automaton_of
from greywatch.records.plans import Plan, plan_of
from greywatch.records.rules import Rules
from greywatch.records.scanning import JSON, NUMBER, gather, scan

MOST_PATTERNS = 16
FIRST_RECORD_BYTES = 1 << 14
LONGEST_TEXT = 1 << 30  # Arrow counts the bytes of a column in 32 bits
# In JSON with a context. The general reader checks so few values sooner than Arrow's calls start.
FEW_BYTES = 1 << 16

SPACE = rb"[ \t\r\n]*"
TEXT = rb"[ !#-\[\]-~]*"  # printable ASCII that needs no escape
OPENING = re.compile(rb'%b(\[|\{%b"records"%b:%b\[)?%b(?=\{)' % ((SPACE,) * 5))
MEMBER = re.compile(rb'(%b[{,]%b"(%b)"%b:%b)(?:(")%b"|[-+.\w]+)' % (SPACE, SPACE, TEXT, SPACE, SPACE, TEXT))
NEXT_ITEM = re.compile(rb"%b\}%b,%b" % ((SPACE,) * 3))
NEXT_LINE = re.compile(rb"[ \t]*\}[ \t\r]*\n")
HEADER = re.compile(rb"([\w ]+(?:,[\w ]+)+)(\r?\n)")
RECORD_END, LIST_END, ENVELOPE_END = (
    re.compile(SPACE.join([b"", *closers, b""]))
    for closers in ([rb"\}"], [rb"\}", rb"\]"], [rb"\}", rb"\]", rb"\}"])
)
ROW_END = re.compile(rb"(\r?\n)?")


@dataclass(frozen=True, slots=True)
class Scanned:
    """The parts of `Records`, which can be cut into batches."""

    values: Values
    context: pa.RecordBatch | None

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: slice) -> Scanned:
        return Scanned(self.values[rows], None if self.context is None else self.context[rows])


class Pattern(NamedTuple):
    head: bytes  # up to the first value
    plan: Plan
    delimiter: int
    ending: re.Pattern[bytes]  # after the last value
    is_lone: bool = False


class Match(NamedTuple):
    text: Array
    values: Values
    spans: Array
    context: ContextReader | None


class Scanner:
    """Safe to share between threads."""

    def __init__(self, rules: Rules) -> None:
        self._rules = rules
        self.names = automaton_of(rules.vocabularies)
        self._latest: dict[bool, Pattern] = {}  # of JSON Lines, and of a document
        self._plan = lru_cache(MOST_PATTERNS)(partial(plan_of, rules, self.names))
        self._of_header = lru_cache(MOST_PATTERNS)(self._header_pattern)

    def json(self, text: bytes, lines: bool = False) -> Scanned | None:
        latest = self._latest.get(lines)
        if not (match := self._scan(text, latest)) and (pattern := self._json_pattern(text, lines)):
            self._latest[lines] = pattern
            if latest is None or pattern.plan is not latest.plan or pattern.head != latest.head:
                match = self._scan(text, pattern)
        return None if match and match.context and len(text) < FEW_BYTES else _checked(match)

    def csv(self, text: bytes) -> Scanned | None:
        """A header, and rows."""
        header = HEADER.match(text, 0, FIRST_RECORD_BYTES)
        return _checked(self._scan(text, self._of_header(*header.groups()))) if header else None

    def rows(self, text: bytes, names: Sequence[str], delimiter: str) -> Scanned | None:
        return _checked(self._scan(text, self._row_pattern(b"", tuple(names), delimiter.encode(), b"\n")))

    def _scan(self, text: bytes, pattern: Pattern | None) -> Match | None:
        if pattern is None or self.names is None or not text.startswith(pattern.head):
            return None
        head, (steps, fixed, context), delimiter, ending, is_lone = pattern
        most = 1 if is_lone else len(text) // len(fixed) + 1
        values = np.empty((most, len(self._rules.needed)))
        spans = np.empty((len(context.schema) if context else 0, most, 2), np.int64)
        data, (moves, codes, _) = np.frombuffer(text, np.uint8), self.names
        count, end = scan(data, len(head), steps, fixed, delimiter, moves, codes, values, spans)
        return Match(data, values[:count], spans, context) if count and ending.fullmatch(text, end) else None

    def _json_pattern(self, text: bytes, lines: bool) -> Pattern | None:
        opening = OPENING.match(text, 0, FIRST_RECORD_BYTES)
        if not opening or (lines and opening[1]):
            return None
        members, end = [], opening.end()
        while member := MEMBER.match(text, end, FIRST_RECORD_BYTES):
            members.append(member.groups())
            end = member.end()
        if not members:
            return None
        (first, *befores), keys, quotes = zip(*members, strict=True)
        if not all(before.lstrip().startswith(b",") for before in befores):
            return None
        joint = (NEXT_LINE if lines else NEXT_ITEM).match(text, end)
        afters = (*befores, (joint[0] if joint else b"}\n" if lines else b"},") + first)
        plan = self._plan(tuple(key.decode() for key in keys), tuple(map(bool, quotes)), afters)
        ending = {None: RECORD_END, b"[": LIST_END}.get(opening[1], ENVELOPE_END)
        return plan and Pattern(opening[0] + first, plan, JSON, ending, not lines and not opening[1])

    def _header_pattern(self, header: bytes, line_end: bytes) -> Pattern | None:
        names = tuple(name.strip() for name in header.decode().split(","))
        is_header = sum(map(self._rules.knows, names)) > len(names) / 2
        return self._row_pattern(header + line_end, names, b",", line_end) if is_header else None

    def _row_pattern(
        self, head: bytes, names: tuple[str, ...], delimiter: bytes, end: bytes
    ) -> Pattern | None:
        plan = self._plan(names, (True,) * len(names), (delimiter,) * (len(names) - 1) + (end,))
        # With no number among its values, a header that comes again would pass for a record.
        is_sound = plan and (plan.steps["state"] == NUMBER).any()
        return Pattern(head, plan, ord(delimiter), ROW_END) if plan and is_sound else None


def _checked(match: Match | None) -> Scanned | None:
    """The context's reader takes the text of the spans, with nulls for the empty ones."""
    if match is None or len(match.text) > LONGEST_TEXT:
        return None
    text, values, spans, context = match
    if context is None:
        return Scanned(values, None)
    count = len(values)
    sizes = spans[:, :count, 1] - spans[:, :count, 0]
    offsets, content = np.empty((len(spans), count + 1), np.int32), np.empty(sizes.sum(), np.uint8)
    gather(text, spans, offsets, content)
    filled, shared = np.packbits(sizes > 0, axis=1, bitorder="little"), pa.py_buffer(content)
    columns = [
        pa.StringArray.from_buffers(count, pa.py_buffer(ends), shared, pa.py_buffer(valid))
        for ends, valid in zip(offsets, filled, strict=True)
    ]
    try:
        return Scanned(values, context.read(pa.RecordBatch.from_arrays(columns, schema=context.schema)))
    except RecordError:
        return None
