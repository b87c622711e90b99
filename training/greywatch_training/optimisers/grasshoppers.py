"""The grasshopper optimiser. Equation numbers are the second paper's."""

from collections.abc import Callable, Iterator

import numpy as np

from greywatch_training.optimisers.wolves import Array, Best

ATTRACTION, REACH = 0.5, 1.5  # f and l
C_MAX, C_MIN = 1.0, 1e-5
# s(r) vanishes with distance, so the swarm's widest distance is scaled to this. There s is all but zero.
WIDEST = 2.0


def social_force(distance: Array) -> Array:
    """s(r) of Eq. 10. Below 2.079 it repels."""
    return np.asarray(ATTRACTION * np.exp(-distance / REACH) - np.exp(-distance))


def shrinking_factor(iteration: int, iterations: int) -> float:
    """c of Eq. 12."""
    return C_MAX - iteration * (C_MAX - C_MIN) / iterations


def offsets(swarm: Array, c: float, low: Array, high: Array) -> Array:
    """Eq. 11 less its last term: where each grasshopper goes, seen from the target."""
    towards = swarm[None] - swarm[:, None]  # [i, j]: from i to j
    distance = np.linalg.norm(towards, axis=2) + np.finfo(np.float64).tiny
    force = social_force(WIDEST * distance / distance.max())
    return np.asarray(
        c * c * (high - low) / 2 * np.einsum("ij,ijd->id", force, towards / distance[..., None])
    )


def forage(
    fitness: Callable[[Array], Array],
    low: Array,
    high: Array,
    grasshoppers: int,
    iterations: int,
    rng: np.random.Generator,
) -> Iterator[Best]:
    """Minimise `fitness`, which scores a whole swarm at once. Yields the best so far after each iteration.

    Eq. 11 draws nothing at random, so a swarm never leaves the span of its first positions. Here each offset
    is scaled by a normal draw, and a grasshopper lands only where it does no worse.
    """
    swarm = rng.uniform(low, high, (grasshoppers, len(low)))
    scores = fitness(swarm)
    for iteration in range(1, iterations + 1):
        hops = offsets(swarm, shrinking_factor(iteration, iterations), low, high)
        tried = (swarm[scores.argmin()] + hops * rng.normal(size=hops.shape)).clip(low, high)
        found = fitness(tried)
        lands = found <= scores
        swarm, scores = np.where(lands[:, None], tried, swarm), np.where(lands, found, scores)
        yield Best(swarm[scores.argmin()], float(scores.min()))
