"""Boosted trees that teach the network.

On a small table trees generalise better than a network does. They can also label any number of invented
variants, which gives the network the data that it lacks. Only the network goes into the bundle.
"""

import numpy as np
from numpy.typing import NDArray

from greywatch_training.classic.boosting import boost
from greywatch_training.examples import Examples
from greywatch_training.recipe import Recipe
from greywatch_training.tables import Labels
from greywatch_training.variants import Codes, invent_variants

FOREST = {"max_depth": 8, "subsample": 0.8, "colsample_bynode": 0.4}
PACE = 12  # rounds times the learning rate
VARIED_SHARE = 0.7
LABEL_SHARE = 0.5  # of a real example's target; the rest is the trees' opinion


class Teacher:
    def __init__(self, examples: Examples, recipe: Recipe) -> None:
        self._donors, self._swap_rate, self._classes = examples.codes, recipe.swap_rate, len(examples.classes)
        rounds = 200 if self._classes == 2 else 100  # with more classes, a round grows a tree for each
        settings = FOREST | {"eta": PACE / rounds, "seed": recipe.seed}
        self._trees, _ = boost(examples.codes, examples, settings, rounds)

    def lesson(
        self, codes: Codes, labels: Labels, rng: np.random.Generator
    ) -> tuple[Codes, NDArray[np.float32]]:
        """These examples, most of them varied, and the share of each class to learn for each."""
        real = rng.random((len(codes), 1)) >= VARIED_SHARE
        codes = np.where(real, codes, invent_variants(codes, self._donors, self._swap_rate, rng))
        shares = self._trees.inplace_predict(codes)
        if self._classes == 2:
            shares = np.column_stack([1 - shares, shares])
        shares += LABEL_SHARE * real * (np.eye(self._classes)[labels] - shares)
        return codes, shares
