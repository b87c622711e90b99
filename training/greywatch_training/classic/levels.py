"""The input of every model but VGG16: one byte a field, in the encoder's image."""

import math

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from greywatch.encoding import CODES, MISSING, EncoderTables
from greywatch_training.examples import Examples

Levels = NDArray[np.uint8]  # [example, field]


def fit_levels(examples: Examples, by_distance: bool) -> tuple[EncoderTables, Levels]:
    """A number's level is its code. A category's names are spread out in order of their share of attacks.

    A name or a missing value that training never met gets the field's median level. For a model that
    goes `by_distance`, a number that may be missing has half of the range, so that "missing" is far off.
    """
    fields = []
    for table, codes in zip(examples.tables, examples.codes.T, strict=True):
        records = np.bincount(codes, examples.counts, CODES)
        palette, met = np.arange(CODES), records > 0
        if table.categories is None:
            met[:MISSING] = True
            palette[:MISSING] //= 2 if by_distance and met[MISSING] else 1
        else:
            attacks = np.bincount(codes, examples.counts * (examples.labels > 0), CODES)
            ranks = np.argsort(np.argsort(attacks[met] / records[met], kind="stable"))
            palette[met] = ranks * (CODES - 1) // max(len(ranks) - 1, 1)
        palette[~met] = np.quantile(palette[met], 0.5, weights=records[met], method="inverted_cdf")
        fields.append(replace(table, palette=palette.astype(np.uint8).tobytes()))
    tables = EncoderTables(math.ceil(math.sqrt(len(fields) / 3)), tuple(fields))
    levels = [
        np.frombuffer(table.palette, np.uint8)[codes]
        for table, codes in zip(fields, examples.codes.T, strict=True)
    ]
    return tables, np.column_stack(levels)
