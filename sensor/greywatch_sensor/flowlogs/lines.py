"""Cuts a log into lines, and lines of TSV or JSON into columns. A line that cannot be cut spoils no other."""

from collections.abc import Iterator, Mapping, Sequence
from functools import reduce
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from greywatch.jit import Array
from greywatch.records.arrays import from_numpy, from_strings, to_numpy
from greywatch_sensor.flowlogs.cells import Cells

Path = tuple[str, ...]  # of keys, to a value in nested JSON objects

_PADDING = " \r\n\0"  # a log that was truncated under its writer starts with NULs
_FEW = 1024  # lines that are decoded one by one for the sake of a bad one
_QUOTING = ' "'
_NOT_JSON = "it is not one whole JSON object"


class Lines(NamedTuple):
    text: pa.Array  # typed as strings, but not checked to be UTF-8
    numbers: Array  # in the file, from 1

    def __len__(self) -> int:
        return len(self.numbers)

    def only(self, chosen: Array) -> Lines:
        if chosen.all():
            return self
        return Lines(self.text.take(from_numpy(np.flatnonzero(chosen))), self.numbers[chosen])

    def part(self, start: int, stop: int) -> Lines:
        return Lines(self.text[start:stop], self.numbers[start:stop])

    def starting(self, prefix: str) -> Array:
        return mask_of(pc.starts_with(self.text, prefix))

    def matching(self, pattern: str) -> Array:
        return mask_of(pc.match_substring_regex(self.text.view(pa.binary()), pattern))

    def content(self) -> bytes:
        """Their bytes, end to end."""
        _, offsets, data = self.text.buffers()
        bounds = np.frombuffer(offsets, np.int32)[self.text.offset :]
        return bytes(data[bounds[0] : bounds[len(self)]])

    def line(self, row: int) -> str:
        return str(self.text.view(pa.binary())[row].as_py().decode(errors="replace"))


def mask_of(booleans: pa.Array) -> Array:
    return to_numpy(booleans, np.uint8).view(bool)


def split_lines(block: bytes, before: int) -> Lines:
    """Those that are not blank, of a block that ends with a line feed and follows `before` lines."""
    ends = np.flatnonzero(np.frombuffer(block, np.uint8) == ord("\n")) + 1
    bounds = np.concatenate([[0], ends]).astype(np.int32)
    text = pc.ascii_trim(
        pa.StringArray.from_buffers(len(ends), pa.py_buffer(bounds), pa.py_buffer(block)), _PADDING
    )
    return Lines(text, before + 1 + np.arange(len(ends))).only(to_numpy(pc.binary_length(text), np.int32) > 0)


def tsv_cells(lines: Lines, separator: str, names: Sequence[str], wanted: Sequence[str]) -> Cells:
    fields = pc.split_pattern(lines.text, separator)
    bounds = to_numpy(fields.offsets, np.int32)
    is_whole = np.diff(bounds) == len(names)
    if not is_whole.all():
        is_whole |= (np.diff(bounds) == len(names) + 1) & mask_of(pc.ends_with(lines.text, separator))
    starts = bounds[:-1] * is_whole
    columns = {
        name: fields.values.take(from_numpy(starts + names.index(name) * is_whole.astype(np.int32)))
        for name in wanted
        if name in names
    }
    if any(mark in lines.content() for mark in _QUOTING.encode()):
        columns = {name: pc.ascii_trim(column, _QUOTING) for name, column in columns.items()}
    cells = Cells(lines.numbers, columns)
    cells.refuse(~is_whole, f"it does not have the header's {len(names)} fields")
    return cells


def refused(lines: Lines, problem: str) -> Cells:
    cells = Cells(lines.numbers, {})
    cells.refuse(~cells.bad, problem)
    return cells


def json_cells(lines: Lines, fields: Mapping[str, tuple[Path, pa.DataType]]) -> Iterator[Cells]:
    """`fields` gives each column's place and usual type. Arrow refuses all lines if one differs."""
    is_whole = lines.starting("{") & mask_of(pc.ends_with(lines.text, "}"))
    yield refused(lines.only(~is_whole), _NOT_JSON)
    if not len(lines := lines.only(is_whole)):
        return
    if (columns := _read_typed(lines, fields)) is not None:
        yield Cells(lines.numbers, columns)
        return
    for start in range(0, len(lines), _FEW):
        few = lines.part(start, start + _FEW)
        columns = _read_typed(few, fields)
        yield _read_as_text(few, fields) if columns is None else Cells(few.numbers, columns)


def _read_as_text(lines: Lines, fields: Mapping[str, tuple[Path, pa.DataType]]) -> Cells:
    documents = [_decoded(line) for line in lines.text.view(pa.binary()).to_pylist()]
    columns = {
        name: from_strings([_text_at(path, document) for document in documents])
        for name, (path, _) in fields.items()
    }
    cells = Cells(lines.numbers, columns)
    cells.refuse(np.array([document is None for document in documents]), _NOT_JSON)
    return cells


def _read_typed(lines: Lines, fields: Mapping[str, tuple[Path, pa.DataType]]) -> dict[str, pa.Array] | None:
    text = lines.content()
    try:
        table = pa.json.read_json(
            pa.BufferReader(text),
            pa.json.ReadOptions(use_threads=False, block_size=len(text) + 1),
            pa.json.ParseOptions(
                pa.schema(_nested(list(fields.values()))), unexpected_field_behavior="ignore"
            ),
        )
    except pa.ArrowException, UnicodeDecodeError:
        return None
    if len(table) != len(lines):
        return None
    return {
        name: reduce(
            lambda column, key: pc.struct_field(column, [key]), path[1:], table[path[0]].combine_chunks()
        )
        for name, (path, _) in fields.items()
    }


def _nested(fields: list[tuple[Path, pa.DataType]]) -> list[tuple[str, pa.DataType]]:
    members = {path[0]: kind for path, kind in fields if len(path) == 1}
    for key in dict.fromkeys(path[0] for path, _ in fields if len(path) > 1):
        members[key] = pa.struct(_nested([(path[1:], kind) for path, kind in fields if path[0] == key]))
    return list(members.items())


def _decoded(line: bytes) -> Any:
    try:
        return msgspec.json.decode(line)
    except msgspec.DecodeError, UnicodeDecodeError, RecursionError:
        return None


def _text_at(path: Path, value: Any) -> str:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    if isinstance(value, list | dict):
        return "a collection"
    return "" if value is None else str(value)
