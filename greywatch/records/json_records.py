"""Decodes JSON records with msgspec types generated from the schema."""

import math
import re
import struct
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property, lru_cache
from itertools import starmap
from operator import attrgetter
from typing import Annotated, Any, Literal

import msgspec
import numpy as np
import pyarrow as pa

from greywatch.errors import FormatError, RecordError
from greywatch.records.arrays import finite, from_numpy
from greywatch.records.columns import match_columns
from greywatch.records.context import checked_context
from greywatch.records.notes import ADDRESSES, NOTES
from greywatch.records.rules import (
    ABSENT,
    INVALID,
    Records,
    Rules,
    Vocabulary,
    broken,
    takes_infinity,
)
from greywatch.records.streams import BOM
from greywatch.schema import Field

ARRAY_START = re.compile(rb"\s*\[")

# Python writes these words bare although JSON has none. In quotes, each is judged by its field.
NotFinite = Literal["NaN", "Infinity", "-Infinity"]
BARE_WORD = re.compile(rb'("(?<!\\")\s*:\s*)(NaN|-?Infinity)(?=\s*[,}])')
MOST_BARE_WORDS = 1_000_000  # past these the body is just invalid JSON
DEEPEST = 64  # levels of a record
MOST_SPELLINGS = 16  # decoders kept for keys that are not the schema's own

FAULT = re.compile(
    r"(?P<problem>.*?)(?: - at `\$(?:\.records)?(?:\[(?P<index>\d+)\])?(?:\.(?P<key>.*))?`)?", re.S
)
MISSING_KEY = re.compile(r"Object missing required field `(.*)`", re.S)
UNKNOWN_KEY = re.compile(r"Object contains unknown field `(.*)`", re.S)
UNFIT_KEY = re.compile(r'["\\\x00-\x1f]')  # msgspec cannot name a field with these
QUOTED_NUMBER = re.compile(rb'"-?\d[\d.eE+-]*"')
BYTE = re.compile(r" \(byte (\d+)\)$")


def json_type(field: Field) -> Any:
    if field.kind == "category":
        return str
    if field.kind == "boolean":
        return Annotated[float, msgspec.Meta(ge=0, le=1, multiple_of=1)] | bool
    if takes_infinity(field):
        return float | NotFinite
    # A float, so that 5.0 passes for 5 as it does in every other form.
    step = 1 if field.kind == "integer" else None
    return Annotated[float, msgspec.Meta(ge=field.low, le=field.high, multiple_of=step)]


class _Shapes:
    """Decoders for one record type, in each form a body can take."""

    def __init__(self, record: Any, fields: Mapping[str, Field] | None = None) -> None:
        self.fields = fields or {}  # by key
        # A lone record passes for an envelope with no list in it, even one with a field of that name.
        envelope = msgspec.defstruct(
            "Envelope", [("records", list[record] | float | str | bool | None, None)]
        )
        self._one = msgspec.json.Decoder(record)
        self._array = msgspec.json.Decoder(list[record])
        self._envelope = msgspec.json.Decoder(envelope)

    def document(self, body: bytes) -> list[Any]:
        if ARRAY_START.match(body):
            return self._array.decode(body)
        records = self._envelope.decode(body).records  # type: ignore[attr-defined]
        return records if isinstance(records, list) else [self._one.decode(body)]

    def lines(self, body: bytes) -> list[Any]:
        return self._one.decode_lines(body)


Shape = Callable[[_Shapes, bytes], list[Any]]
RAW = _Shapes(msgspec.Raw)
UNTYPED = _Shapes(dict[str, Any])
KEYS = msgspec.json.Decoder(dict[str, msgspec.Raw])


class JsonDecoder:
    def __init__(self, rules: Rules) -> None:
        self._rules = rules
        self._fields = {field.name: field for field in (*rules.schema.fields, *rules.context)}
        # Attributes are numbered because a column's name need not be an identifier.
        self._attributes = {name: f"f{number}" for number, name in enumerate(self._fields)}
        self._members: list[Any] = []
        for field in rules.schema.fields:  # in the schema's order, which is the one msgspec guesses first
            attribute, kind = self._attributes[field.name], json_type(field)
            if field in rules.spare:
                self._members.append((attribute, kind | None, None))
            else:
                self._members.append((attribute, kind | None if field.nullable else kind))
        self._members += [
            (self._attributes[field.name], int | float | str | bool | None, None) for field in rules.context
        ]
        self._shapes_for = lru_cache(MOST_SPELLINGS)(self._shapes)

        numbers = [place for place, field in enumerate(rules.needed) if field.kind != "category"]
        self._number_places = np.array(numbers, np.intp)
        self._numbers = self._getter([rules.needed[place] for place in numbers])
        self._nullable_numbers = any(rules.needed[place].nullable for place in numbers)
        self._open = [place for place, field in enumerate(rules.needed) if takes_infinity(field)]
        self._pack = struct.Struct(f"{len(numbers)}d").pack
        places = {field.name: place for place, field in enumerate(rules.needed)}
        self._categories = [
            (field, attrgetter(self._attributes[field.name]), places.get(field.name))
            for field in rules.schema.fields
            if field.kind == "category" and (field.name in places or field.values)
        ]
        self._context = self._getter(list(rules.context))
        self._no_context = (None,) * len(rules.context)
        kinds = {field.name: field.kind == "category" for field in rules.schema.fields}
        self._notes = {
            note.name: Vocabulary(note, note.values) if note.values else None
            for note in NOTES
            if kinds.get(note.name) == bool(note.values)
        }

    def document(self, body: bytes) -> list[Any]:
        """One record, an array of them, or {"records": [...]}."""
        return self._decode(_Shapes.document, body.removeprefix(BOM))

    def lines(self, body: bytes, first_line: int = 1) -> list[Any]:
        return self._decode(_Shapes.lines, body, first_line)

    def records(self, decoded: list[Any]) -> Records:
        """Turn what `document` or `lines` gave into columns."""
        values = np.empty((len(decoded), len(self._rules.needed)))
        numbers = map(self._numbers, decoded)
        if self._nullable_numbers:
            matrix = np.array(list(numbers), np.float64)  # None becomes NaN
        else:
            matrix = np.frombuffer(b"".join(starmap(self._pack, numbers)))
        values[:, self._number_places] = matrix.reshape(len(decoded), len(self._number_places))
        if self._open:
            values[:, self._open] = finite(values[:, self._open])
        for field, getter, place in self._categories:
            codes = list(map(self._rules.vocabularies[field.name].__getitem__, map(getter, decoded)))
            filled = place is not None and not field.nullable
            if INVALID in codes or (filled and math.isnan(sum(codes))):
                index = next(
                    i for i, code in enumerate(codes) if code == INVALID or (filled and code != code)
                )
                raise broken(index, field, getter(decoded[index]))
            if place is not None:
                values[:, place] = codes
        return Records(values, self._context_of(decoded))

    def _getter(self, fields: list[Field]) -> Callable[[Any], tuple[Any, ...]]:
        attributes = [self._attributes[field.name] for field in fields]
        if len(attributes) > 1:
            return attrgetter(*attributes)
        return lambda record: tuple(getattr(record, attribute) for attribute in attributes)

    def _context_of(self, decoded: list[Any]) -> pa.RecordBatch | None:
        rows = list(map(self._context, decoded))
        if rows.count(self._no_context) == len(rows):
            return None
        columns = zip(self._rules.context, zip(*rows, strict=True), strict=True)
        context = {
            field.name: checked_context(field, list(column))
            for field, column in columns
            if column.count(None) < len(rows)
        }
        if not context.keys().isdisjoint(ADDRESSES):
            notes = []
            for name, vocabulary in self._notes.items():
                values = map(attrgetter(self._attributes[name]), decoded)
                notes.append(list(values if vocabulary is None else map(vocabulary.__getitem__, values)))
            numbers = finite(np.array(notes, np.float64))  # None becomes NaN
            context.update(zip(self._notes, map(from_numpy, numbers), strict=True))
        return pa.RecordBatch.from_arrays(list(context.values()), list(context))

    @cached_property
    def _exact(self) -> _Shapes:
        """Refuses any key but the schema's own, so that clean records never pay for a look at theirs."""
        return self._shapes(None)

    def _shapes(self, keys: tuple[str, ...] | None) -> _Shapes:
        """Decoders for records that spell their fields as `keys` do."""
        spelt = {name: name for name in self._fields}
        if keys:
            spelt |= {name: keys[at] for name, at in match_columns(list(keys), self._fields.values()).items()}
        if len(set(spelt.values())) < len(spelt):
            raise FormatError("a key could be either of two fields; spell the keys as the model does")
        record = msgspec.defstruct(
            "Record",
            self._members,
            rename={self._attributes[name]: key for name, key in spelt.items()},
            forbid_unknown_fields=keys is None,
            kw_only=True,
            gc=False,
        )
        return _Shapes(record, {key: self._fields[name] for name, key in spelt.items()})

    def _decode(self, shape: Shape, body: bytes, first_line: int = 1) -> list[Any]:
        return _decoded(lambda text: self._typed(shape, text), body, first_line)

    def _names_a_field(self, key: str) -> bool:
        return self._rules.knows(key) and not UNFIT_KEY.search(key)

    def _typed(self, shape: Shape, body: bytes) -> list[Any]:
        """The first record with a key that is not the schema's own shows how all spell their fields."""
        shapes = self._exact
        try:
            try:
                return shape(shapes, body)
            except msgspec.ValidationError as error:
                index, _, problem = _fault(error)
                if not (unknown := UNKNOWN_KEY.fullmatch(problem)):
                    raise
            keys = _first_keys(body) if index == 0 else {}
            if unknown[1] not in keys:
                keys = KEYS.decode(shape(RAW, body)[index])
            respelt = any(map(self._names_a_field, keys.keys() - self._fields.keys()))
            shapes = self._shapes_for(tuple(filter(self._names_a_field, keys)) if respelt else ())
            return shape(shapes, body)
        except msgspec.ValidationError as error:
            raise _explained(error, shapes.fields, shape, body) from None


def as_json(records: Iterable[Any]) -> bytes:
    """Python mappings are held to the same rules as their JSON. NaN is null there, as it is to pandas."""
    return msgspec.json.encode(records, enc_hook=_plain)


def untyped(body: bytes, lines: bool, first_line: int = 1) -> list[dict[str, Any]]:
    """Records with every key that they have, unchecked."""
    shape = _Shapes.lines if lines else _Shapes.document

    def decode(text: bytes) -> list[Any]:
        try:
            return _shallow(shape(UNTYPED, text))
        except msgspec.ValidationError as error:
            raise _explained(error, {}, shape, text) from None

    return _decoded(decode, body.removeprefix(BOM), first_line)


def _shallow(rows: list[Any]) -> list[Any]:
    """The decoder goes as deep as the stack allows, and Arrow then overflows it, which ends the process."""
    level = rows
    for _ in range(DEEPEST):
        members = (one.values() if type(one) is dict else one for one in level)
        level = [value for values in members for value in values if type(value) in (dict, list)]
    if level:
        raise RecursionError
    return rows


def line_of(block: bytes, first_line: int, index: int) -> str:
    """Where a block of JSON Lines has one of its records."""
    filled = [number for number, line in enumerate(block.split(b"\n"), first_line) if line.strip()]
    return f"line {filled[index]}" if index < len(filled) else ""


def _decoded(
    decode: Callable[[bytes], list[Any]], body: bytes, first_line: int, mend: bool = True
) -> list[Any]:
    try:
        return decode(body)
    except RecursionError:
        raise FormatError("the JSON is nested too deep; records are flat objects") from None
    except (msgspec.DecodeError, UnicodeError) as error:
        quoted, count = BARE_WORD.subn(_in_quotes, body, MOST_BARE_WORDS) if mend else (body, 0)
        if not count:
            byte = BYTE.search(str(error))
            place = f" at line {first_line + body.count(10, 0, int(byte[1]))}" if byte else ""
            raise FormatError(f"not valid JSON{place}: {error}") from None
    return _decoded(decode, quoted, first_line, mend=False)


def _in_quotes(word: re.Match[bytes]) -> bytes:
    return b'%b"%b"' % word.groups()


def _first_keys(body: bytes) -> Mapping[str, Any]:
    """Those of the first object that holds no other, which is nearly always the first record."""
    end = body.find(b"}") + 1
    try:
        return KEYS.decode(body[body.rfind(b"{", 0, end) : end])
    except msgspec.DecodeError:
        return {}


def _fault(error: msgspec.ValidationError) -> tuple[int, str | None, str]:
    """The record, the key and the problem."""
    fault = FAULT.fullmatch(str(error))
    assert fault is not None  # every part of the pattern is optional
    return int(fault["index"] or 0), fault["key"], fault["problem"]


def _explained(
    error: msgspec.ValidationError, fields: Mapping[str, Field], shape: Shape, body: bytes
) -> RecordError:
    index, key, problem = _fault(error)
    if missing := MISSING_KEY.fullmatch(problem):
        return broken(index, fields[missing[1]], ABSENT)
    if key is None or key not in fields:
        return RecordError(index, None, f"must be a JSON object of fields ({problem})")
    try:
        value = bytes(memoryview(KEYS.decode(shape(RAW, body)[index])[key])[:100])
    except msgspec.ValidationError, KeyError:
        value = b"not valid"
    fault = broken(index, fields[key], value)
    if QUOTED_NUMBER.fullmatch(value):
        return RecordError(index, fault.field, f"{fault.problem}, with no quotes around it")
    return fault


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return dict(value)
    return value.item() if isinstance(value, np.generic) else str(value)
