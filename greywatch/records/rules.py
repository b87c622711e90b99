"""What a model asks of a record, and the wording for a record that falls short."""

import json
import unicodedata
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import pyarrow as pa
from msgspec.structs import replace

from greywatch.encoding import UNKNOWN, Values
from greywatch.errors import RecordError
from greywatch.records.notes import SRC_PACKETS
from greywatch.schema import CONTEXT, Field, Schema

ABSENT = object()
NO_VALUE_WORDS = r"|\?|-|NA|N/A|n/a|#N/A|NULL|null|None"  # as R, ARFF, Zeek, Excel, SQL and Python write it
INVALID = -1.0  # the code of a name that its field does not allow
SHOWN_CHARACTERS = 40
LONGEST_FOLDED = 1000  # a longer name matches only as it is spelt; folding can make text 18 times as long
WORD_BREAKS = str.maketrans("", "", " _-.\n")


class Records(NamedTuple):
    """A checked batch: the needed fields as numbers, and whichever context columns came with them.

    Where there are addresses, the context also has the records' `notes`.
    """

    values: Values
    context: pa.RecordBatch | None = None


def fold(name: str) -> str:
    """Names of columns and categories match whatever their letter case and outer spaces."""
    return unicodedata.normalize("NFKC", name).strip().casefold()


def column_key(name: str) -> str:
    """A column's name also matches however its words are joined: "Src Bytes", "srcBytes", "src.bytes"."""
    return _short_key(name) if len(name) <= LONGEST_FOLDED else name


@lru_cache(1024)
def _short_key(name: str) -> str:
    return fold(name).translate(WORD_BREAKS)


def column_keys(field: Field) -> list[str]:
    return [column_key(name) for name in (field.name, *field.aliases)]


def takes_infinity(field: Field) -> bool:
    """Flow meters divide by zero. In such a field the result is missing; a bound makes it an error."""
    return field.kind == "number" and field.nullable and field.low is None and field.high is None


class Vocabulary(dict[str | None, float]):
    """Maps a category's names to codes. It never grows, whatever names it is asked for."""

    def __init__(self, field: Field, known: tuple[str, ...]) -> None:
        super().__init__(dict.fromkeys(field.values, UNKNOWN))
        self.update({name: code for code, name in enumerate(known, start=1)})
        self._folded = {fold(name): code for name, code in self.items() if name is not None}
        self._folded[""] = self[None] = float("nan")
        self._folded.setdefault("nan", float("nan"))
        self.otherwise = INVALID if field.values else UNKNOWN

    def spellings(self) -> set[str]:
        """Any other name of small letters, digits and underscores has the code `otherwise`."""
        return {name for name in (*self, *self._folded) if name}

    def __missing__(self, name: str) -> float:
        if len(name) > LONGEST_FOLDED:
            return self.otherwise
        folded = fold(name)
        if not folded.isidentifier() and folded not in self._folded:
            if folded.endswith(("'", '"')):  # as ARFF, a padded CSV and Python's bytes leave a name
                folded = folded.partition(folded[-1])[2][:-1] or folded
            folded = folded.rstrip(".\0") or folded
        return self._folded.get(folded, self.otherwise)


class Rules:
    """Every field of the schema is checked where a record has it; only the needed ones must be there."""

    def __init__(
        self, schema: Schema, needed: tuple[str, ...], vocabularies: Mapping[str, tuple[str, ...]]
    ) -> None:
        self.schema = schema
        self.needed = schema.select(needed)
        self.spare = tuple(field for field in schema.fields if field.name not in needed)
        taken = {key for field in schema.fields for key in column_keys(field)}
        self.context = tuple(
            replace(field, aliases=tuple(alias for alias in field.aliases if column_key(alias) not in taken))
            for field in (*CONTEXT, SRC_PACKETS)
            if column_key(field.name) not in taken
        )
        # By `column_key`, what text must become: a float, a number too exact for one, or nothing else.
        self.kinds = {
            key: "text" if field.kind in ("category", "address") else kind
            for fields, kind in ((self.context, "numeral"), (schema.fields, "number"))
            for field in fields
            for key in column_keys(field)
        }
        self.vocabularies = {
            field.name: Vocabulary(field, vocabularies.get(field.name, ()))
            for field in schema.fields
            if field.kind == "category"
        }

    def knows(self, column: str) -> bool:
        return column_key(column) in self.kinds


def broken(index: int, field: Field, value: Any) -> RecordError:
    return RecordError(index, field.name, f"is {shown(value)}; it must be {field.rule}")


def shown(value: Any) -> str:
    if value is ABSENT:
        return "missing"
    if value is None or value == "":
        return "empty"
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e16:
        value = int(value)
    if isinstance(value, bytes):
        text = value.decode(errors="replace")
    else:
        text = json.dumps(value, default=str, ensure_ascii=not str(value).isprintable())
    text = " ".join(text[: SHOWN_CHARACTERS + 1].splitlines())
    return text if len(text) <= SHOWN_CHARACTERS else f"{text[:SHOWN_CHARACTERS]}..."
