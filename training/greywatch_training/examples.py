"""Turns training rows into distinct, coded examples, and fits the tables that code them."""

import dataclasses
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from greywatch.encoding import (
    CODES,
    MAX_CATEGORIES,
    MISSING,
    UNKNOWN,
    Encoder,
    EncoderTables,
    FieldTable,
    Values,
    coarse,
)
from greywatch.records.arrays import distinct_rows
from greywatch.records.columns import match_columns
from greywatch.records.reader import RecordReader
from greywatch.records.rules import Rules, fold
from greywatch.schema import Schema
from greywatch_training.recipe import Recipe
from greywatch_training.tables import Labels
from greywatch_training.variants import Codes


@dataclass(frozen=True)
class Examples:
    """No two are alike in both codes and label. The tables have no palettes yet."""

    tables: tuple[FieldTable, ...]
    codes: Codes  # [example, field]
    labels: Labels
    counts: NDArray[np.int64]  # how many distinct records each stands for
    classes: tuple[str, ...]
    typical: dict[str, Any]  # a harmless record
    open_ended: frozenset[str]  # the categories that may bring names which training has not met
    # The example of each training record, in the files' order.
    rows: NDArray[np.int32] = dataclasses.field(default_factory=lambda: np.empty(0, np.int32))

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(table.name for table in self.tables)

    def select(self, mask: NDArray[np.bool_]) -> Examples:
        tables = tuple(table for table, kept in zip(self.tables, mask, strict=True) if kept)
        typical = {table.name: self.typical[table.name] for table in tables}
        codes, labels, counts, places = _distinct(self.codes[:, mask], self.labels, self.counts)
        return Examples(
            tables, codes, labels, counts, self.classes, typical, self.open_ended, places[self.rows]
        )

    def with_repeats(self) -> Examples:
        """Equal records each count."""
        return replace(self, counts=np.bincount(self.rows))


def balancing_weights(labels: Labels, counts: NDArray[np.int64], power: float) -> NDArray[np.float64]:
    """Each row's share of the whole: its count, times the size of its class to the power -`power`."""
    weights = counts * np.bincount(labels, counts)[labels] ** -power
    return np.asarray(weights / weights.sum())


def leaning(examples: Examples, recipe: Recipe) -> NDArray[np.float64]:
    """What the recipe adds to each class's logit, once a model has learnt the classes' own shares."""
    sizes = np.bincount(examples.labels, examples.counts)
    shift = recipe.rare_boost * np.log(sizes[1:].max() / sizes)
    shift[0] = recipe.caution + recipe.even_odds * np.log(sizes[1:].sum() / sizes[0])
    return np.asarray(shift)


def make_examples(
    columns: pa.Table,
    labels: Labels,
    classes: tuple[str, ...],
    schema: Schema,
    names: tuple[str, ...],
    kept: NDArray[np.bool_] | None = None,
) -> Examples:
    """From the `kept` rows, or from all. It works a column at a time, so that no table of values is made."""
    kept = np.ones(len(labels), bool) if kept is None else kept
    fields = schema.select(names)
    places = match_columns(columns.column_names, fields)
    vocabularies = {
        field.name: _vocabulary(columns.column(places[field.name]).filter(kept))
        for field in fields
        if field.kind == "category"
    }

    def values_of(name: str) -> Values:
        reader = RecordReader(Rules(Schema(schema.name, schema.select((name,))), (name,), vocabularies))
        return np.concatenate([batch.values[:, 0] for batch in reader.table(columns.select([places[name]]))])

    # A flood's thousands of equal records teach no more than one.
    _, records = distinct_rows(
        fingerprints(chain([labels.astype(np.float64)], map(values_of, names)))[kept, None]
    )
    firsts = np.flatnonzero(kept)[np.unique(records, return_index=True)[1]]
    labels, once = labels[firsts], np.ones(len(firsts), np.int64)
    weights = balancing_weights(labels, once, 0.5)
    tables, typical, codes = [], {}, np.empty((len(firsts), len(names)), np.uint8)
    for place, name in enumerate(names):
        column = values_of(name)[firsts]
        is_category = name in vocabularies
        table = (
            FieldTable(name, categories=vocabularies[name]) if is_category else _scale(name, column, weights)
        )
        tables.append(table)
        typical[name] = _typical(table, column[labels == 0])
        codes[:, [place]] = Encoder(EncoderTables(side=0, fields=(table,))).codes(column[:, None])
    open_ended = frozenset(
        field.name
        for field in schema.select(tuple(vocabularies))
        if len(field.values) != len(vocabularies[field.name])
    )
    codes, labels, counts, examples = _distinct(codes, labels, once)
    return Examples(tuple(tables), codes, labels, counts, classes, typical, open_ended, examples[records])


def fingerprints(columns: Iterable[Values]) -> NDArray[np.uint64]:
    """64 bits for each row of these columns, mixed as SplitMix64 does."""
    mixed: Any = np.uint64(0)
    for column in columns:
        mixed = mixed ^ column.view(np.uint64)
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
            mixed = (mixed ^ (mixed >> np.uint64(shift))) * np.uint64(factor)
    return np.asarray(mixed)


def _distinct(
    codes: Codes, labels: Labels, counts: NDArray[np.int64]
) -> tuple[Codes, Labels, NDArray[np.int64], NDArray[np.int32]]:
    """The distinct examples, and each given one's place among them."""
    distinct, places = distinct_rows(np.column_stack([codes, labels.astype(np.uint8)]))
    totals = np.bincount(places, counts).astype(np.int64)
    return np.ascontiguousarray(distinct[:, :-1]), distinct[:, -1].astype(np.intp), totals, places


def _vocabulary(column: pa.ChunkedArray) -> tuple[str, ...]:
    """The commonest names, each in one spelling. Names past the last code train the code for "unknown"."""
    counts: Counter[str] = Counter()
    spelling: dict[str, str] = {}
    for entry in column.cast(pa.string()).drop_null().value_counts().to_pylist():
        if folded := fold(entry["values"]):
            counts[spelling.setdefault(folded, entry["values"].strip())] += entry["counts"]
    return tuple(sorted(name for name, _ in counts.most_common(MAX_CATEGORIES)))


def _scale(name: str, column: Values, weights: NDArray[np.float64]) -> FieldTable:
    """Codes are spread half by rank, to resolve crowded values, and half by logarithm, to keep size."""
    present = ~np.isnan(column)
    if not present.any():
        return FieldTable(name)
    origin = float(np.clip(0, column[present].min(), column[present].max()))
    largest = float(np.finfo(np.float32).max) / 2
    levels, places = np.unique(coarse(column[present], origin).clip(-largest, largest), return_inverse=True)
    if len(levels) == 1:
        return FieldTable(name, origin)
    mass = np.bincount(places, weights[present])
    logarithm = np.sign(levels) * np.log1p(np.abs(levels) / np.abs(levels[levels != 0]).min())
    position = (_from_0_to_1(np.cumsum(mass) - mass / 2) + _from_0_to_1(logarithm)) / 2
    steps = MISSING - 1
    edges = np.interp((np.arange(steps) + 0.5) / steps, position, levels)
    return FieldTable(name, origin, tuple(float(f"{edge:.6g}") for edge in edges))


def _from_0_to_1(rising: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.asarray((rising - rising[0]) / (rising[-1] - rising[0]))


def _typical(table: FieldTable, column: Values) -> Any:
    present = np.sort(column[~np.isnan(column)])
    if not len(present):
        return None
    if table.categories is not None:
        code = int(np.bincount(present.astype(np.intp), minlength=CODES).argmax())
        return "unknown" if code == UNKNOWN else table.categories[code - 1]
    median = float(present[len(present) // 2])
    return int(median) if median.is_integer() else median
