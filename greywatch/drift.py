"""Measures how much traffic is unlike anything that a model was trained on.

Each field's codes are cut into bands, and a bundle keeps which bands of every two fields its training data
showed together. A network that uses only a corner of that data is wholly familiar, whatever its proportions.
"""

import math
import random
import zlib
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from greywatch.encoding import CODES, MISSING, UNKNOWN, FieldTable
from greywatch.errors import BundleError

Codes = NDArray[np.uint8]  # [record, field]

BANDS = 32  # a field has at most these; the last is for a missing value
CODES_A_BAND = 16  # of a number
MOST_FIELDS = 64  # the pairs grow as its square
ROWS_AT_ONCE = 4096

SAMPLES_A_SECOND = 200
FADE_SECONDS = 600
FEWEST_RECORDS = 100  # a share is taken of at least these, so that a trickle or an idle service shows none


class Familiar:
    """The pairs of bands that a model has met. `stored` is a manifest's `familiar`; empty knows nothing."""

    def __init__(self, tables: Sequence[FieldTable], stored: bytes = b"") -> None:
        self._bands = np.stack([_bands_of(table) for table in tables[:MOST_FIELDS]])
        self._firsts, self._seconds = np.triu_indices(len(self._bands), 1)
        self._met = np.zeros((len(self._firsts), BANDS * BANDS), bool)
        self._starts = np.arange(0, self._met.size, BANDS * BANDS, dtype=np.int32)[:, None]
        if stored:
            try:
                bits = np.frombuffer(zlib.decompressobj().decompress(stored, self._met.size + 1), np.uint8)
                self._met = np.unpackbits(bits).view(bool).reshape(self._met.shape)
            except zlib.error, ValueError:
                raise BundleError(
                    "a bundle's drift reference does not fit its fields; train it again"
                ) from None

    def add(self, codes: Codes) -> Familiar:
        bands = self._banded(codes)
        for met, first, second in zip(self._met, self._firsts, self._seconds, strict=True):
            met[bands[first] * BANDS + bands[second]] = True
        return self

    def stored(self) -> bytes:
        return zlib.compress(np.packbits(self._met).tobytes(), 9)

    def unfamiliar(self, codes: Codes) -> NDArray[np.bool_]:
        """Which records have a pair that was never met."""
        found = np.zeros(len(codes), bool)
        for start in range(0, len(codes), ROWS_AT_ONCE):
            rows = slice(start, start + ROWS_AT_ONCE)
            bands = self._banded(codes[rows])
            met = self._met.take(self._starts + bands[self._firsts] * BANDS + bands[self._seconds])
            found[rows] = ~met.all(axis=0)
        return found

    def _banded(self, codes: Codes) -> NDArray[np.uint16]:
        """[field, record]"""
        fields = len(self._bands)
        return np.ascontiguousarray(self._bands[np.arange(fields)[:, None], codes.T[:fields]])


def _bands_of(table: FieldTable) -> NDArray[np.uint16]:
    codes = np.arange(CODES, dtype=np.uint16)
    if table.categories is None:
        bands = codes // CODES_A_BAND
    else:  # past 30 names some share a band, but never with a name that training did not meet
        bands = codes % (BANDS - 2) + 1
        bands[UNKNOWN] = 0
    bands[MISSING] = BANDS - 1
    return bands


class Reading(NamedTuple):
    """Counts of recent records, as they stood at a time in seconds. Those of several processes add up."""

    records: float = 0.0
    unfamiliar: float = 0.0
    at: float = 0.0

    def faded(self, now: float) -> Reading:
        kept = math.exp(min(self.at - now, 0) / FADE_SECONDS)
        return Reading(self.records * kept, self.unfamiliar * kept, now)


def drift(readings: Iterable[Reading], now: float) -> float:
    """The share of recent records that were unfamiliar."""
    faded = [reading.faded(now) for reading in readings]
    return sum(r.unfamiliar for r in faded) / max(sum(r.records for r in faded), FEWEST_RECORDS)


class Sampler:
    """Looks at a bounded number of records a second, each standing for those passed over. For one thread."""

    def __init__(self, familiar: Familiar, seed: int | None = None) -> None:
        self.reading = Reading()
        self._familiar, self._random = familiar, random.Random(seed)
        self._pace = self._latest = 0.0  # records in about the last second, and when the latest came

    def observe(self, codes: Codes, now: float) -> bool:
        """Whether `reading` changed."""
        self._pace = self._pace * math.exp(min(self._latest - now, 0)) + len(codes)
        self._latest = now
        weight = max(self._pace / SAMPLES_A_SECOND, 1)
        count = int(len(codes) / weight + self._random.random())
        if not count:
            return False
        found = self._familiar.unfamiliar(codes[self._random.sample(range(len(codes)), count)])
        records, unfamiliar, _ = self.reading.faded(now)
        self.reading = Reading(records + weight * count, unfamiliar + weight * int(found.sum()), now)
        return True
