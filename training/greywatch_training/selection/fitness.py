"""Scores a feature mask by how well a small forest does with it, on training examples only.

The trees split at random points. They are quick, and like a network they cannot live off one exact value.
"""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numpy.typing import NDArray
from sklearn.tree import ExtraTreeClassifier

from greywatch_training.examples import Examples
from greywatch_training.recipe import Fitness, Recipe
from greywatch_training.tables import Labels
from greywatch_training.variants import invent_variants

Mask = NDArray[np.bool_]

TREES = 24
PILOT_ROWS = 8000  # of each class, for the forest that finds the hard examples
SEARCHED_ROWS = 700_000  # of each class
HARD_ROWS = 400  # of each class
USUAL_ROWS = 500  # of each class of attack
NORMAL_ROWS = 3000  # normal traffic has the most kinds
VARIANTS = 400  # of each class of attack, at least
LEAST_ERROR = 1e-3  # keeps Eq. 2 finite where all the features make no error


class MaskScorer:
    """Lower is better. `errors` remembers every mask scored, by its bits in hexadecimal.

    An `effort` below 1 takes that share of the trees and of the rows.
    """

    def __init__(
        self, examples: Examples, recipe: Recipe, errors: dict[str, float], effort: float = 1
    ) -> None:
        self._recipe = recipe
        self.errors = errors
        rng = np.random.default_rng([recipe.seed, 1])
        self._classes = len(examples.classes)
        rows, self._stands_for = _sample(examples, effort, rng)
        self._real = len(rows)
        labels = examples.labels[rows]
        copies = (
            np.ceil(effort * VARIANTS / np.bincount(labels)[labels])
            * (labels > 0)
            * (recipe.variant_weight > 0)
        )
        attacks = np.arange(len(rows)).repeat(copies.astype(np.intp))
        codes = examples.codes[rows]
        variants = invent_variants(codes[attacks], codes, recipe.swap_rate, rng)
        parents = np.concatenate([np.arange(len(rows)), attacks])
        self._codes = np.concatenate([codes, variants]).astype(np.float32)
        self._labels = labels[parents]
        # The same draws for every mask, so that masks differ by their features and not by luck. A variant
        # goes where its parent goes, or one would vouch for the other.
        self._bags = rng.poisson(1.0, (round(effort * TREES), len(rows)))[:, parents].astype(
            np.float64, order="C"
        )
        self._full_error = max(self._errors(np.ones((1, len(examples.tables)), bool))[0], LEAST_ERROR)

    def __call__(self, masks: Mask) -> NDArray[np.float64]:
        errors = self._errors(masks)
        if self._recipe.fitness is Fitness.eq1:
            return errors
        weight = self._recipe.feature_weight
        return np.asarray(weight * masks.mean(axis=1) + (1 - weight) * errors / self._full_error)  # Eq. 2

    def _errors(self, masks: Mask) -> NDArray[np.float64]:
        keys = [np.packbits(mask).tobytes().hex() for mask in masks]
        new = {key: mask for key, mask in zip(keys, masks, strict=True) if key not in self.errors}
        with ThreadPoolExecutor(os.process_cpu_count()) as threads:  # trees are grown without the GIL
            self.errors.update(zip(new, list(threads.map(self._error, new.values())), strict=True))
        return np.array([self.errors[key] for key in keys])

    def _error(self, mask: Mask) -> float:
        votes = _out_of_bag(
            np.ascontiguousarray(self._codes[:, mask]), self._labels, self._bags, self._classes
        )
        if self._recipe.fitness is not Fitness.balanced:
            wrong = votes.argmax(axis=1) != self._labels
            return float(np.average(wrong[: self._real], weights=self._stands_for))  # Eq. 1
        # Squared doubt about the true class: with a few dozen rare rows, a count of errors is too coarse.
        doubt = (1 - votes[np.arange(len(votes)), self._labels]) ** 2
        sizes = np.bincount(self._labels)
        by_class = np.sqrt(np.bincount(self._labels, doubt) / sizes)
        # False alarms weigh a third, however many classes there are.
        return float(by_class[0] + 2 * by_class[1:].mean()) / 3


def _out_of_bag(
    codes: NDArray[np.float32], labels: Labels, bags: NDArray[np.float64], classes: int
) -> NDArray[np.float64]:
    """Each row's class shares, by the votes of the trees that did not train on it."""
    votes = np.full((len(codes), classes), 1e-9)
    for number, bag in enumerate(bags):
        unseen = np.flatnonzero(bag == 0)
        if 0 < len(unseen) < len(bag):
            tree = ExtraTreeClassifier(max_features=None, random_state=number)
            tree.fit(codes, labels, sample_weight=bag, check_input=False)
            votes[unseen, tree.predict(codes[unseen], check_input=False)] += 1
    return np.asarray(votes / votes.sum(axis=1, keepdims=True))


def _sample(
    examples: Examples, effort: float, rng: np.random.Generator
) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
    """Each class's hardest rows and some usual ones, and how many rows each stands for.

    Most rows are easy with any mask. A plain sample would leave out the few that tell masks apart.
    """
    searched = np.flatnonzero(_searched(examples.labels, rng))
    labels, counts = examples.labels[searched], examples.counts[searched]
    members = [rng.permutation(np.flatnonzero(labels == label)) for label in np.unique(labels)]
    bags = np.zeros((TREES // 2, len(labels)))
    for rows in members:
        bags[:, rows] = rng.poisson(min(PILOT_ROWS / len(rows), 1.0), (len(bags), len(rows)))
    votes = _out_of_bag(examples.codes[searched].astype(np.float32), labels, bags, len(examples.classes))
    belief = votes[np.arange(len(labels)), labels]
    chosen, stands_for = [], []
    for rows in members:
        by_belief = rows[np.argsort(belief[rows], kind="stable")]
        hard, rest = np.split(by_belief, [round(effort * HARD_ROWS)])
        usual = rng.permutation(rest)[: round(effort * (USUAL_ROWS if labels[rows[0]] else NORMAL_ROWS))]
        chosen += [hard, usual]
        scale = np.count_nonzero(examples.labels == labels[rows[0]]) / len(rows)
        stands_for += [scale * counts[hard], scale * counts[usual] * len(rest) / max(len(usual), 1)]
    return searched[np.concatenate(chosen)], np.concatenate(stands_for)


def _searched(labels: Labels, rng: np.random.Generator) -> NDArray[np.bool_]:
    """The rows that hard ones are looked for in: all, unless a class has millions."""
    chances = (SEARCHED_ROWS / np.bincount(labels))[labels]
    return chances >= 1 if chances.min() >= 1 else rng.random(len(labels)) < chances
