"""Draws records as RGB images. Training and serving both draw through `Encoder`.

A value becomes a one-byte code, and its field's palette turns the code into that field's bytes of the image.
Fields fill the image in order, row by row and R, G, B within a pixel. Bytes left over are mid-grey.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

Values = NDArray[np.float64]  # [record, field]: a number, a category's code, or NaN for missing
Images = NDArray[np.uint8]  # [record, row, column, RGB]

CODES = 256
MISSING = CODES - 1
UNKNOWN = 0  # the code of a category that training never met; the names it met count from 1
MAX_CATEGORIES = MISSING - 1
GREY = 128
PIXEL_SCALE = 64  # a network takes a byte less GREY over this: -2 to 2

# A value is looked up by the top 16 bits of its float32: exact for whole numbers up to 256, and within 0.8%
# beyond. That makes encoding one table read for all fields at once, with no search.
KEY_BITS = 16
KEY_SHIFT = np.array(32 - KEY_BITS, np.uint32)
CELLS_AT_ONCE = 1 << 15  # so that each step's output is still in the processor's cache for the next


class FieldTable(msgspec.Struct, frozen=True, omit_defaults=True):
    """How one field is drawn. A number's code is how many `edges` its coarse value reaches."""

    name: str
    origin: float = 0.0
    edges: tuple[float, ...] = ()
    categories: tuple[str, ...] | None = None
    palette: bytes = b""  # for each of the field's bytes of the image, what each of the CODES draws


class EncoderTables(msgspec.Struct, frozen=True):
    side: int  # the image is side x side pixels
    fields: tuple[FieldTable, ...]

    @property
    def vocabularies(self) -> dict[str, tuple[str, ...]]:
        return {table.name: table.categories for table in self.fields if table.categories is not None}


@np.errstate(over="ignore")  # past float32's range is infinity, which takes the outermost code
def _keys(values: Values, origins: Values | float) -> NDArray[np.uint32]:
    return (values - origins).astype(np.float32).view(np.uint32) >> KEY_SHIFT


def _key_values(keys: NDArray[np.uint32]) -> NDArray[np.float32]:
    return (keys << KEY_SHIFT).view(np.float32)


def coarse(values: Values, origin: float) -> Values:
    """Distance from `origin` at the precision the encoder sees. `FieldTable.edges` are on this scale."""
    return _key_values(_keys(values, origin)).astype(np.float64)


class Encoder:
    def __init__(self, tables: EncoderTables) -> None:
        self.tables = tables
        self._origins = np.array([table.origin for table in tables.fields])
        self._key_rows = np.arange(len(tables.fields)) << KEY_BITS
        self._code_of_key = np.concatenate([_code_of_key(table) for table in tables.fields])
        # For each byte of the image that is in use, the field it shows.
        self.owners = np.repeat(
            np.arange(len(tables.fields)), [len(t.palette) // CODES for t in tables.fields]
        )
        spare = max(3 * tables.side**2 - len(self.owners), 0)  # these show the first field, all in grey
        palettes = b"".join(table.palette for table in tables.fields) + bytes([GREY]) * CODES * spare
        self._shown, self._palettes = np.pad(self.owners, (0, spare)), np.frombuffer(palettes, np.uint8)
        self._palette_rows = np.arange(0, len(palettes), CODES)

    def codes(self, values: Values) -> NDArray[np.uint8]:
        if values.size > CELLS_AT_ONCE and len(values) > 1:
            return _in_parts(self.codes, values)
        places = _keys(values, self._origins) + self._key_rows
        if places.flags.c_contiguous:
            return self._code_of_key.take(places)
        return np.ascontiguousarray(self._code_of_key.take(places.T).T)  # or `take` would first turn `places`

    def paint(self, codes: NDArray[np.uint8]) -> Images:
        if codes.size > CELLS_AT_ONCE and len(codes) > 1:
            return _in_parts(self.paint, codes)
        side = self.tables.side
        return self._palettes.take(codes.take(self._shown, axis=1) + self._palette_rows).reshape(
            -1, side, side, 3
        )

    def draw(self, values: Values) -> Images:
        return self.paint(self.codes(values))


def _in_parts(work: Callable[[Any], NDArray[np.uint8]], rows: NDArray[Any]) -> NDArray[np.uint8]:
    step = max(CELLS_AT_ONCE // rows.shape[1], 1)
    return np.concatenate([work(rows[start : start + step]) for start in range(0, len(rows), step)])


@cache
def _keys_by_value() -> tuple[NDArray[np.intp], NDArray[np.float32]]:
    """Every key that is a number, and its value, from the lowest up."""
    values = _key_values(np.arange(1 << KEY_BITS, dtype=np.uint32))
    keys = values.argsort(kind="stable")[: np.count_nonzero(~np.isnan(values))]
    return keys, values[keys]


@np.errstate(over="ignore")  # an edge past float32's range is infinity
def _code_of_key(table: FieldTable) -> NDArray[np.uint8]:
    keys, values = _keys_by_value()
    edges = table.edges if table.categories is None else range(1, len(table.categories) + 1)
    starts = values.searchsorted(np.sort(np.array(edges, np.float32)))
    codes = np.full(1 << KEY_BITS, MISSING, np.uint8)
    codes[keys] = np.arange(len(edges) + 1, dtype=np.uint8).repeat(
        np.diff(starts, prepend=0, append=len(keys))
    )
    return codes
