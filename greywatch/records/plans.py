"""Turns the names of a record's values, and a model's rules, into the steps of the compiled scanner."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from greywatch.errors import FormatError
from greywatch.jit import Array
from greywatch.records.columns import LARGEST, ContextReader, limits, match_columns
from greywatch.records.names import ANY_TEXT, TRIM_TEXT, Automaton
from greywatch.records.notes import NOTES
from greywatch.records.rules import Rules
from greywatch.records.scanning import NUMBER, NUMERAL, STEP, UNWANTED

ANY_VALUE = -LARGEST, LARGEST, False, True  # a step's `low`, `high`, `whole` and `optional`
IS_CATEGORY = {note.name: bool(note.values) for note in NOTES}


class Plan(NamedTuple):
    steps: Array
    fixed: Array
    context: ContextReader | None  # for the steps that have a span


def plan_of(
    rules: Rules,
    automaton: Automaton | None,
    names: tuple[str, ...],
    are_text: tuple[bool, ...],
    afters: tuple[bytes, ...],
) -> Plan | None:
    """None unless each needed field comes, and no field twice. `afters` is the text after each value."""
    columns = {}
    known = (*rules.schema.fields, *rules.context)
    with suppress(FormatError):
        columns = match_columns(list(names), known)
    fields = {columns[field.name]: field for field in known if field.name in columns}
    places = {field.name: place for place, field in enumerate(rules.needed)}
    is_plain = len(columns) == len(fields) == sum(map(rules.knows, names))
    if automaton is None or not is_plain or not places.keys() <= columns.keys():
        return None
    context = _context_among(list(columns), rules)
    spans = {name: span for span, name in enumerate(context.schema.names if context else ())}
    steps, start = np.empty(len(names), STEP), 0
    for column, (is_text, after) in enumerate(zip(are_text, afters, strict=True)):
        field, between = fields.get(column), (start, start + len(after))
        span = spans.get(field.name, UNWANTED) if field else UNWANTED
        if field is None:
            state, place, rule = ANY_TEXT if is_text else NUMERAL, UNWANTED, ANY_VALUE
        elif field in rules.context:  # the context's reader checks it
            state = TRIM_TEXT if is_text or field.kind not in ("time", "integer") else NUMERAL
            place, rule = UNWANTED, ANY_VALUE
        else:
            state, place = automaton.starts.get(field.name, NUMBER), places.get(field.name, UNWANTED)
            rule = *limits(field), field.kind in ("integer", "boolean"), field.nullable or place < 0
            if span != UNWANTED and (field.kind == "category") != IS_CATEGORY[field.name]:
                return None
        steps[column] = state, place, span, *between, *rule
        start += len(after)
    return Plan(steps, np.frombuffer(b"".join(afters), np.uint8), context)


def _context_among(names: list[str], rules: Rules) -> ContextReader | None:
    """A reader for text of just those fields that are context or notes."""
    schema = pa.schema(dict.fromkeys(names, pa.string()))
    read = ContextReader(rules.context, schema).columns
    return ContextReader(rules.context, pa.schema(map(schema.field, read))) if read else None
