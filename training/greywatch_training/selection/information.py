"""Greedy selection by mutual information, less a penalty for repeating what is already chosen."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from greywatch.encoding import CODES, MISSING
from greywatch_training.examples import Examples
from greywatch_training.recipe import Recipe

MOST_ROWS = 200_000
CODES_A_BIN = 16  # of a number. With a bin for each code, chance alone would look like information.


def mutual_information(first: NDArray[np.intp], second: NDArray[np.intp]) -> float:
    """In nats, from how often each pair of bytes occurs: the second paper's Eq. 2 and 3."""
    joint = np.bincount(first * CODES + second, minlength=CODES * CODES).reshape(CODES, CODES) / len(first)
    apart = np.outer(joint.sum(axis=1), joint.sum(axis=0))
    met = joint > 0
    return float(joint[met] @ np.log(joint[met] / apart[met]))


def rank_by_information(examples: Examples, usable: NDArray[np.bool_], recipe: Recipe) -> Iterator[int]:
    """The usable features' places, in the order that Eq. 1 picks them."""
    rows = np.random.default_rng([recipe.seed, 4]).permutation(examples.rows)[:MOST_ROWS]
    columns = {}
    for place in np.flatnonzero(usable).tolist():
        codes = examples.codes[rows, place].astype(np.intp)
        is_number = examples.tables[place].categories is None
        columns[place] = np.where(is_number & (codes != MISSING), codes // CODES_A_BIN, codes)
    worth = {place: mutual_information(examples.labels[rows], column) for place, column in columns.items()}
    while worth:
        best = max(worth, key=worth.__getitem__)
        yield best
        del worth[best]
        for place in worth:
            worth[place] -= recipe.redundancy * mutual_information(columns[best], columns[place])
