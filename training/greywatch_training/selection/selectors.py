"""Runs the recipe's selector."""

import math
import time
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import msgspec
import numpy as np

from greywatch import kdd99
from greywatch.errors import GreywatchError
from greywatch_training.checkpoints import Checkpoints
from greywatch_training.examples import Examples
from greywatch_training.optimisers.wolves import Array, Best, hunt
from greywatch_training.progress import progress_bar
from greywatch_training.recipe import Recipe, Selector
from greywatch_training.selection.fitness import Mask, MaskScorer
from greywatch_training.selection.information import rank_by_information

PAPER_DROPS = (5, 6, 14, 33, 35)  # Table 1, counting KDD99's features from 1
STEEPNESS = 10
# A forest has no use for a feature that repeats another, but the network does better with both.
LEAST_SHARE = 0.6
SCORED = "masks.json"


class Selection(NamedTuple):
    mask: Mask
    convergence: Sequence[float] = ()  # the best fitness after each iteration
    seconds: float = 0.0


def to_bits(pack: Array, usable: Mask, least: int, most: int, rng: np.random.Generator) -> Array:
    """The transfer function: a feature at x is kept with chance 1 / (1 + exp(-10 (x - 1/2))).

    A plain threshold would freeze the pack once the leaders agree; chance keeps it trying their neighbours.
    A wolf keeps at least `least` features and at most `most`.
    """
    odds = np.where(usable, STEEPNESS * (pack - 0.5) + rng.logistic(size=pack.shape), -np.inf)
    ranks = np.argsort(np.argsort(-odds, axis=1, kind="stable"), axis=1)
    return np.asarray(((odds > 0) & (ranks < most)) | (usable & (ranks < least)), np.float64)


def usable_features(examples: Examples) -> Mask:
    varies = np.asarray(examples.codes.min(axis=0) < examples.codes.max(axis=0))
    if not varies.any():
        raise GreywatchError("every column is constant; there is nothing to learn from")
    return varies


def select_features(examples: Examples, recipe: Recipe, checkpoints: Checkpoints) -> Selection:
    started = time.perf_counter()
    return _select(examples, recipe, checkpoints)._replace(seconds=time.perf_counter() - started)


def _select(examples: Examples, recipe: Recipe, checkpoints: Checkpoints) -> Selection:
    usable = usable_features(examples)
    if recipe.selector is Selector.none:
        return Selection(np.ones_like(usable))
    if recipe.selector is Selector.paper:
        require_papers_mask(examples)
        dropped = [kdd99.SCHEMA.names[number - 1] for number in PAPER_DROPS]
        return Selection(~np.isin(examples.names, dropped))
    if recipe.selector is Selector.mi:
        ranked = islice(rank_by_information(examples, usable, recipe), recipe.top)
        return Selection(np.isin(np.arange(len(usable)), list(ranked)))

    # The hunt is seeded, so a resumed run replays it from remembered scores in no time.
    scorer = MaskScorer(examples, recipe, msgspec.json.decode(checkpoints.read(SCORED) or b"{}"))
    convergence = []
    with progress_bar(f"Selecting features by {recipe.selector.upper()}", recipe.iterations) as report:
        for best in hunt_for_mask(scorer, usable, recipe):
            mask = best.position > 0
            convergence.append(best.fitness)
            checkpoints.write(SCORED, msgspec.json.encode(scorer.errors))
            report(len(convergence), f"fitness {best.fitness:.4f}, {mask.sum()} features")
    return Selection(mask, convergence)


def has_papers_mask(examples: Examples) -> bool:
    return set(examples.names) <= set(kdd99.SCHEMA.names)


def require_papers_mask(examples: Examples) -> None:
    if not has_papers_mask(examples):
        raise GreywatchError("the paper's fixed mask is for KDD99's columns; choose another --selector")


def hunt_for_mask(scorer: MaskScorer, usable: Mask, recipe: Recipe) -> Iterator[Best]:
    rng = np.random.default_rng([recipe.seed, 2])
    least = recipe.min_features or math.ceil(LEAST_SHARE * usable.sum())
    return hunt(
        lambda pack: scorer(pack > 0),
        np.zeros(len(usable)),
        np.ones(len(usable)),
        recipe.wolves,
        recipe.iterations,
        recipe.mutation if recipe.selector is Selector.igwo else None,
        rng,
        lambda pack: to_bits(pack, usable, min(least, recipe.max_features), recipe.max_features, rng),
    )
