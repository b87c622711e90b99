"""Works out a schema for a user's own table."""

import logging
import re
from collections.abc import Collection

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from greywatch.errors import GreywatchError
from greywatch.records.columns import BLANK, match_columns
from greywatch.records.rules import column_key, column_keys, fold
from greywatch.schema import CONTEXT, LABEL_NAMES, Field, Schema
from greywatch_training.tables import UNSW_CLASS, LabelledTable

log = logging.getLogger(__name__)

# Row numbers, addresses, times and other spellings of the label would give the answer away.
NEVER_FEATURES = {
    *map(column_key, (*LABEL_NAMES, UNSW_CLASS, "difficulty", "attempted category")),
    *map(
        column_key,
        ("id", "uid", "uuid", "index", "timestamp", "time", "date", "ltime", "id.orig_p", "id.resp_p"),
    ),
    *(key for field in CONTEXT for key in column_keys(field)),
}
INDEX_NAME = re.compile(r"|unnamed: \d+|__index_level_\d+__")
UNFIT_FOR_JSON = re.compile(r'["\\\x00-\x1f]')

NUMBER = r"(?i)^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity)$"
BOOLEAN = r"(?i)^(true|false)$"
# An IPv4 address, a MAC or IPv6 address, or a date, under whatever name.
IDENTIFIER = (
    r"^(\d{1,3}(\.\d{1,3}){3}|([[:xdigit:]]*:){2,}[[:xdigit:]]+|\d{1,4}[-/]\d\d?[-/]\d{1,4}([ T].*)?)$"
)
NO_VALUE = rf"{BLANK}|(?i)^nan$"

# With this share of numbers a column is numeric, and the rest are errors for the checks to point at.
NUMERIC_SHARE = 0.9


def schema_of(table: LabelledTable, drop: Collection[str]) -> tuple[Schema, tuple[str, ...]]:
    """The table's schema, and the fields in it that may become features."""
    names = table.columns.column_names
    dropped = set(map(column_key, drop))
    schema = table.data_set.schema if table.data_set else None
    present = {*map(column_key, (*names, *(schema.names if schema else ())))}
    if absent := [name for name in drop if column_key(name) not in present]:
        raise GreywatchError(f'--drop names "{absent[0]}", which is not a column')
    if schema is None:
        kept = [name for name in names if column_key(name) not in {*NEVER_FEATURES, *dropped}]
        places = match_columns(names, [name for name in kept if not INDEX_NAME.fullmatch(fold(name))])
        fields = (_field(name, table.columns.column(place)) for name, place in places.items())
        schema = Schema("custom", tuple(field for field in fields if field is not None))
        if left_out := [
            name for name in names if name not in schema.names and column_key(name) not in dropped
        ]:
            log.info("Left out as identifiers, times or labels: %s", ", ".join(map(repr, left_out)))
    candidates = tuple(field.name for field in schema.fields if dropped.isdisjoint(column_keys(field)))
    if not candidates:
        raise GreywatchError("no column is left to learn from")
    return schema, candidates


def _field(name: str, column: pa.ChunkedArray) -> Field | None:
    if UNFIT_FOR_JSON.search(name):
        raise GreywatchError(f"column {name!r} has a quote, backslash or line break in its name; rename it")
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    kind = column.type
    if pa.types.is_temporal(kind) or pa.types.is_nested(kind):
        return None
    if pa.types.is_boolean(kind):
        return Field(name, "boolean", nullable=column.null_count > 0)
    if pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind):
        return Field(name, "number", nullable=True)
    return _text_field(name, column.cast(pa.string()))


def _text_field(name: str, column: pa.ChunkedArray) -> Field | None:
    tally = column.fill_null("").value_counts()
    cells, counts = pc.utf8_trim_whitespace(tally.field("values")), tally.field("counts").to_numpy()

    def rows(pattern: str) -> int:
        return int(counts[np.array(pc.match_substring_regex(cells, pattern))].sum())

    blank = rows(NO_VALUE)
    filled = len(column) - blank
    if rows(NUMBER) >= NUMERIC_SHARE * filled:
        return Field(name, "number", nullable=True)
    if rows(BOOLEAN) == filled:
        return Field(name, "boolean", nullable=blank > 0)
    mostly_distinct = len(cells) > max(len(column) / 2, 20)
    if mostly_distinct or rows(IDENTIFIER) >= NUMERIC_SHARE * filled:
        return None
    return Field(name, "category", nullable=rows("^$") > 0)
