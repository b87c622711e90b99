"""The grey wolf optimiser, plain and improved. Equation numbers are the paper's."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from greywatch_training.recipe import Mutation

Array = NDArray[np.float64]
LEADERS = 3  # alpha, beta and delta


class Best(NamedTuple):
    position: Array
    fitness: float


def encircle(pack: Array, leaders: Array, a: float, r1: Array, r2: Array) -> Array:
    """Eq. 3 to 11. `r1` and `r2` are uniform, one for each leader, wolf and dimension."""
    distance = np.abs(2 * r2 * leaders[:, None] - pack)
    steps: Array = leaders[:, None] - (2 * a * r1 - a) * distance
    return np.asarray(steps.mean(axis=0))


def mutation_chance(elapsed: float) -> float:
    """Eq. 12. `elapsed` is t / T."""
    return float(0.5 * np.exp(-10 * elapsed) + 0.01)


def mutated_dimensions(
    mutation: Mutation, elapsed: float, shape: tuple[int, int], rng: np.random.Generator
) -> NDArray[np.bool_]:
    """[wolf, dimension]: what each wolf would draw afresh if it mutated."""
    wolves, dimensions = shape
    spent = elapsed ** rng.random((wolves, 1))
    order = np.broadcast_to(np.arange(dimensions), shape)
    if mutation is Mutation.printed:  # Eq. 13 takes less than 1 from D, so it always gives D
        count = np.ceil(dimensions - spent * mutation_chance(elapsed))
    else:
        count = np.ceil(dimensions * (1 - spent))
        order = rng.permuted(order, axis=1)  # the first N would always be the same features
    return np.asarray(order < np.maximum(count, 1))


def hunt(
    fitness: Callable[[Array], Array],
    low: Array,
    high: Array,
    wolves: int,
    iterations: int,
    mutation: Mutation | None,
    rng: np.random.Generator,
    settle: Callable[[Array], Array] = lambda pack: pack,
) -> Iterator[Best]:
    """Minimise `fitness`, which scores a whole pack at once. Yields the best so far after each iteration.

    With no `mutation` this is the plain optimiser. `settle` moves wolves to the positions a problem allows.
    """
    shape = wolves, len(low)
    pack = settle(rng.uniform(low, high, shape))
    leaders, scores = _best(pack, fitness(pack))
    for iteration in range(iterations):
        elapsed = iteration / iterations
        r1, r2 = rng.random((2, len(leaders), *shape))
        pack = encircle(pack, leaders, 2 * (1 - elapsed), r1, r2).clip(low, high)
        if mutation is not None:
            mutants = rng.random((wolves, 1)) < mutation_chance(elapsed)
            fresh = mutants & mutated_dimensions(mutation, elapsed, shape, rng)
            pack = np.where(fresh, rng.uniform(low, high, shape), pack)
        pack = settle(pack)
        leaders, scores = _best(np.concatenate([leaders, pack]), np.concatenate([scores, fitness(pack)]))
        yield Best(leaders[0], float(scores[0]))


def _best(positions: Array, scores: Array) -> tuple[Array, Array]:
    """Three wolves of different fitness: where many positions mean one mask, copies would fill every rank."""
    _, first = np.unique(scores, return_index=True)
    ranks = np.resize(first[:LEADERS], LEADERS)
    return positions[ranks], scores[ranks]
