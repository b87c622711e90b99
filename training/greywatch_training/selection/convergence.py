"""Runs the plain and the improved grey wolf optimiser from many seeds, on one and the same fitness."""

from dataclasses import replace

from greywatch_training.examples import Examples
from greywatch_training.progress import progress_bar
from greywatch_training.recipe import Mutation, Recipe, Selector
from greywatch_training.selection.fitness import MaskScorer
from greywatch_training.selection.selectors import hunt_for_mask, usable_features

EFFORT = 1 / 3  # of the trees and of the rows, so that thirty hunts cost as much as four

RIVALS = {
    "GWO": (Selector.gwo, Mutation.shrinking),
    "IGWO": (Selector.igwo, Mutation.shrinking),
    "IGWO, Eq. 13 as printed": (Selector.igwo, Mutation.printed),
}


def convergence_curves(examples: Examples, recipe: Recipe, seeds: int) -> dict[str, list[list[float]]]:
    """By optimiser and seed, the best fitness after each iteration. A seed gives each the same first pack."""
    scorer, usable = MaskScorer(examples, recipe, {}, EFFORT), usable_features(examples)
    curves: dict[str, list[list[float]]] = {name: [] for name in RIVALS}
    with progress_bar("Racing GWO and IGWO", seeds) as report:
        for seed in range(seeds):
            for name, (selector, mutation) in RIVALS.items():
                rival = replace(recipe, seed=seed, selector=selector, mutation=mutation)
                curves[name].append([best.fitness for best in hunt_for_mask(scorer, usable, rival)])
            report(seed + 1, "")
    return curves
