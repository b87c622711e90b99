"""The quick way for JSON and CSV whose records are all written alike, with plain numbers and plain names.

The first record or the header shows the pattern. A record that leaves it, or breaks a rule, gives None for
the whole text. The general readers then say what that text means, or what is wrong with it.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from greywatch.encoding import Values
from greywatch.errors import FormatError
from greywatch.jit import Array
from greywatch.records.columns import LARGEST, limits, match_columns
from greywatch.records.names import ANY_TEXT, automaton_of
from greywatch.records.rules import Rules
from greywatch.records.scanning import JSON, NUMBER, STEP, UNWANTED, scan

MOST_PATTERNS = 16
FIRST_RECORD_BYTES = 1 << 14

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


class Pattern(NamedTuple):
    head: bytes  # up to the first value
    steps: Array
    fixed: Array
    delimiter: int
    ending: re.Pattern[bytes]  # after the last value
    is_lone: bool = False


class Scanner:
    """Safe to share between threads."""

    def __init__(self, rules: Rules) -> None:
        self._rules = rules
        self.names = automaton_of(rules.vocabularies)
        self._latest: dict[bool, Pattern] = {}  # of JSON Lines, and of a document
        self._steps = lru_cache(MOST_PATTERNS)(self._make_steps)
        self._of_header = lru_cache(MOST_PATTERNS)(self._header_pattern)

    def json(self, text: bytes, lines: bool = False) -> Values | None:
        latest = self._latest.get(lines)
        if (values := self._scan(text, latest)) is None and (pattern := self._json_pattern(text, lines)):
            self._latest[lines] = pattern
            if latest is None or pattern.steps is not latest.steps or pattern.head != latest.head:
                return self._scan(text, pattern)
        return values

    def csv(self, text: bytes) -> Values | None:
        """A header, and rows."""
        header = HEADER.match(text, 0, FIRST_RECORD_BYTES)
        return self._scan(text, self._of_header(*header.groups())) if header else None

    def rows(self, text: bytes, names: Sequence[str], delimiter: str) -> Values | None:
        return self._scan(text, self._row_pattern(b"", tuple(names), delimiter.encode(), b"\n"))

    def _scan(self, text: bytes, pattern: Pattern | None) -> Values | None:
        if pattern is None or self.names is None or not text.startswith(pattern.head):
            return None
        head, steps, fixed, delimiter, ending, is_lone = pattern
        values = np.empty((1 if is_lone else len(text) // len(fixed) + 1, len(self._rules.needed)))
        moves, codes, _ = self.names
        count, end = scan(
            np.frombuffer(text, np.uint8), len(head), steps, fixed, delimiter, moves, codes, values
        )
        return values[:count] if count and ending.fullmatch(text, end) else None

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
        found = self._steps(tuple(key.decode() for key in keys), tuple(map(bool, quotes)), afters)
        ending = {None: RECORD_END, b"[": LIST_END}.get(opening[1], ENVELOPE_END)
        return found and Pattern(opening[0] + first, *found, JSON, ending, not lines and not opening[1])

    def _header_pattern(self, header: bytes, line_end: bytes) -> Pattern | None:
        names = tuple(name.strip() for name in header.decode().split(","))
        is_header = sum(map(self._rules.knows, names)) > len(names) / 2
        return self._row_pattern(header + line_end, names, b",", line_end) if is_header else None

    def _row_pattern(
        self, head: bytes, names: tuple[str, ...], delimiter: bytes, end: bytes
    ) -> Pattern | None:
        found = self._steps(names, (True,) * len(names), (delimiter,) * (len(names) - 1) + (end,))
        # With no number among its values, a header that comes again would pass for a record.
        is_sound = found and (found[0]["state"] == NUMBER).any()
        return Pattern(head, *found, ord(delimiter), ROW_END) if found and is_sound else None

    def _make_steps(
        self, names: tuple[str, ...], are_text: tuple[bool, ...], afters: tuple[bytes, ...]
    ) -> tuple[Array, Array] | None:
        """None unless each needed field comes once, and with no context such as an address."""
        rules, columns = self._rules, {}
        with suppress(FormatError):
            columns = match_columns(list(names), rules.schema.fields)
        fields = {columns[field.name]: field for field in rules.schema.fields if field.name in columns}
        places = {field.name: place for place, field in enumerate(rules.needed)}
        is_plain = len(columns) == len(fields) == sum(map(rules.knows, names))
        if self.names is None or not is_plain or not places.keys() <= columns.keys():
            return None
        steps, start = np.empty(len(names), STEP), 0
        for column, (is_text, after) in enumerate(zip(are_text, afters, strict=True)):
            span = start, start + len(after)
            if field := fields.get(column):
                state, place = self.names.starts.get(field.name, NUMBER), places.get(field.name, UNWANTED)
                is_whole, is_optional = field.kind in ("integer", "boolean"), field.nullable or place < 0
                steps[column] = state, place, *span, *limits(field), is_whole, is_optional
            else:
                state = ANY_TEXT if is_text else NUMBER
                steps[column] = state, UNWANTED, *span, -LARGEST, LARGEST, False, True
            start += len(after)
        return steps, np.frombuffer(b"".join(afters), np.uint8)
