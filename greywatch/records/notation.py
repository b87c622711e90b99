"""Rewrites numbers that have decimal commas or thousands separators, where the file shows which is which."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from greywatch.errors import RecordError
from greywatch.records.arrays import to_numpy
from greywatch.records.context import BLANK, IPV4

GAP = r"[ '\x{a0}\x{2009}\x{202f}\x{2019}]"  # separators that never mark decimals
LEAD = r"[-+]?[1-9]\d{0,2}"
TWO_WAYS = rf"^{LEAD}[.,]\d{{3}}$"  # 1,234 may be a thousand and more, or one and a bit
SIGNS = (b",", b" ", b"'", b"\xc2", b"\xe2")  # the first byte of each separator but the point


def _written_with(decimal: str, thousands: str) -> str:
    return rf"^([-+]?\d+|{LEAD}(({thousands}|{GAP})\d{{3}})+)({decimal}\d+)?([eE][-+]?\d+)?$"


WITH_POINT, WITH_COMMA = _written_with(r"\.", ","), _written_with(",", r"\.")


class _Cells:
    """A column's distinct texts, and which notations each is a number in."""

    def __init__(self, column: pa.Array) -> None:
        encoded = column.dictionary_encode()
        self._places, self._written = encoded.indices, encoded.dictionary
        self._texts = pc.utf8_trim_whitespace(encoded.dictionary)
        self._no_address = ~self.match(IPV4)
        self._with_point, self._with_comma = self.match(WITH_POINT), self.match(WITH_COMMA)

    def match(self, pattern: str) -> NDArray[Any]:
        return to_numpy(pc.match_substring_regex(self._texts, pattern), np.uint8).view(bool)

    def are_numbers(self) -> bool:
        numbers = (self._with_point | self._with_comma) & self._no_address
        return bool(2 * numbers.sum() >= (~self.match(BLANK + "|(?i)^-?inf")).sum() > 0)

    def have_separators(self, points_too: bool) -> bool:
        separator = rf"[.,]|{GAP}" if points_too else f",|{GAP}"
        return bool(((self._with_point | self._with_comma) & self.match(separator)).any())

    def marks(self) -> set[str]:
        """The decimal marks that these cells prove."""
        only_point = self._with_point & ~self._with_comma
        only_comma = self._with_comma & ~self._with_point & self._no_address
        return {mark for mark, proof in ((".", only_point), (",", only_comma)) if proof.any()}

    def rewritten(self, name: str, marks: set[str]) -> pa.Array:
        if len(marks) > 1:
            marks = self.marks() or marks
        doubtful = self.match(TWO_WAYS)
        if len(marks) != 1 and doubtful.any():
            place = int(doubtful.argmax())
            shown = "both decimal points and decimal commas" if marks else "no decimal mark elsewhere"
            problem = (
                f'is "{self._texts[place]}", which may hold thousands or decimals, and the file has {shown}; '
                "write numbers with one decimal mark and no thousands separator"
            )
            raise RecordError(pc.index(self._places, place).as_py(), name, problem)
        is_point = pc.match_substring_regex(self._texts, WITH_POINT)
        is_comma = pc.match_substring_regex(self._texts, WITH_COMMA)
        if marks != {","}:
            is_comma = pc.and_not(is_comma, is_point)
        as_point = pc.replace_substring_regex(self._texts, f",|{GAP}", "")
        as_comma = pc.replace_substring(pc.replace_substring_regex(self._texts, rf"\.|{GAP}", ""), ",", ".")
        plain = pc.if_else(is_comma, as_comma, pc.if_else(is_point, as_point, self._written))
        return plain.take(self._places)


class Notation:
    """How one file writes its numbers, as far as its batches have shown."""

    def __init__(self, numeric: Collection[int] | None, points_in_doubt: bool) -> None:
        """`numeric` holds the places of the columns of numbers; with None, their cells tell.

        With `points_in_doubt`, 1.234 is a decimal only once another cell has proved the point to be the mark.
        """
        self._numeric = numeric
        self._points_in_doubt = points_in_doubt
        self._marks: set[str] = set()

    @property
    def trusts_points(self) -> bool:
        return self._marks == {"."} if self._marks else not self._points_in_doubt

    def plain(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """The same columns of text, with decimal points and no thousands separators."""
        columns, names = batch.columns, batch.schema.names
        places = range(len(columns)) if self._numeric is None else self._numeric
        if "," not in self._marks:
            signs = SIGNS if self.trusts_points else (*SIGNS, b".")
            suspects = self._numbers(columns, [place for place in places if _holds(columns[place], signs)])
            if not any(cells.have_separators(not self.trusts_points) for cells in suspects.values()):
                return batch
        numbers = self._numbers(columns, places)
        self._marks.update(*(cells.marks() for cells in numbers.values()))
        for place, cells in numbers.items():
            columns[place] = cells.rewritten(names[place], self._marks)
        return pa.record_batch(columns, names=names)

    def _numbers(self, columns: list[pa.Array], places: Collection[int]) -> dict[int, _Cells]:
        cells = {place: _Cells(columns[place]) for place in places}
        return {place: c for place, c in cells.items() if self._numeric is not None or c.are_numbers()}


def _holds(column: pa.Array, signs: tuple[bytes, ...]) -> bool:
    content = bytes(memoryview(column.buffers()[2] or b""))
    return any(sign in content for sign in signs)
