"""GWO, IGWO and GOA beside mealpy's, on standard test functions, at equal population and iterations.

    pip install --no-deps mealpy opfunu    # it pins an old NumPy, and runs on a new one
    python benchmarks/optimisers.py

Each figure is the median of the best value found; the least possible is 0. A mark means that it differs from
mealpy's by a two-sided Mann-Whitney test at 1%: + for better, - for worse. mealpy has no optimiser with the
paper's mutation, so IGWO is set beside its GWO.
"""

import time

import numpy as np
from mealpy import GOA, GWO, FloatVar
from scipy.stats import mannwhitneyu

from greywatch_training.optimisers.grasshoppers import forage
from greywatch_training.optimisers.wolves import hunt
from greywatch_training.recipe import Mutation
from greywatch_training.summaries import text_table

DIMENSIONS, POPULATION, ITERATIONS, SEEDS = 30, 20, 100, 20


def ackley(x):
    return 20 + np.e - 20 * np.exp(-0.2 * np.sqrt((x**2).mean(-1))) - np.exp(np.cos(2 * np.pi * x).mean(-1))


def griewank(x):
    return 1 + (x**2).sum(-1) / 4000 - np.cos(x / np.sqrt(np.arange(1, DIMENSIONS + 1))).prod(-1)


# Each function, and its bound. The wolves' step is drawn to the origin, so one has its bottom elsewhere.
FUNCTIONS = {
    "sphere": (lambda x: (x**2).sum(-1), 100),
    "shifted sphere": (lambda x: ((x - 30) ** 2).sum(-1), 100),
    "Rosenbrock": (
        lambda x: (100 * (x[..., 1:] - x[..., :-1] ** 2) ** 2 + (x[..., :-1] - 1) ** 2).sum(-1),
        30,
    ),
    "Rastrigin": (lambda x: (x**2 - 10 * np.cos(2 * np.pi * x) + 10).sum(-1), 5.12),
    "Ackley": (ackley, 32),
    "Griewank": (griewank, 600),
}


def ours(search, *settings):
    def solve(function, high, seed):
        *_, best = search(
            function, -high, high, POPULATION, ITERATIONS, *settings, np.random.default_rng(seed)
        )
        return best.fitness

    return solve


def theirs(optimiser):
    def solve(function, high, seed):
        problem = {"obj_func": function, "bounds": FloatVar(-high, high), "minmax": "min", "log_to": None}
        return optimiser(ITERATIONS, POPULATION).solve(problem, seed=seed).target.fitness

    return solve


# mealpy's comes first in each group.
GROUPS = (
    {"mealpy GWO": theirs(GWO.OriginalGWO), "GWO": ours(hunt, None), "IGWO": ours(hunt, Mutation.shrinking)},
    {"mealpy GOA": theirs(GOA.OriginalGOA), "GOA": ours(forage)},
)


def main():
    body = []
    for group in GROUPS:
        peer = None
        for name, solve in group.items():
            started = time.process_time()
            found = [
                [solve(function, np.full(DIMENSIONS, bound), seed) for seed in range(SEEDS)]
                for function, bound in FUNCTIONS.values()
            ]
            seconds = time.process_time() - started
            peer = peer or (found, seconds)
            cells = []
            for own, other in zip(found, peer[0], strict=True):
                mark = " +" if np.median(own) < np.median(other) else " -"
                cells.append(f"{np.median(own):.3g}" + mark * bool(mannwhitneyu(own, other).pvalue < 0.01))
            body.append([name, *cells, f"{peer[1] / seconds:.0f}"])
    print(text_table(["", *FUNCTIONS, "times as fast"], body))


if __name__ == "__main__":
    main()
