"""K nearest neighbours, by Euclidean distance between levels."""

import numpy as np
from onnx import TensorProto

from greywatch.records.arrays import distinct_rows
from greywatch_training.classic.graph import Graph
from greywatch_training.classic.levels import Levels
from greywatch_training.examples import Examples, balancing_weights
from greywatch_training.recipe import Recipe

MOST_ROWS = 100_000  # a verdict costs a distance to each
LEAST_SHARE = 1e-6  # keeps the logarithm finite


def add_neighbours(graph: Graph, levels: Levels, examples: Examples, recipe: Recipe) -> tuple[str, int]:
    """The logits, and how many rows the graph now holds.

    Equal rows are held once, and share one vote among their labels. Levels are whole numbers, so distances
    are exact and ties fall the same way on every machine.
    """
    rows, places = distinct_rows(levels)
    votes = np.zeros((len(rows), len(examples.classes)))
    np.add.at(votes, (places, examples.labels), examples.counts)
    votes /= votes.sum(axis=1, keepdims=True)
    if len(rows) > MOST_ROWS:  # rare classes are thinned less, or they would vanish
        chances = balancing_weights(votes.argmax(axis=1), np.ones(len(rows), np.int64), 0.5)
        kept = np.random.default_rng([recipe.seed, 5]).choice(len(rows), MOST_ROWS, replace=False, p=chances)
        rows, votes = rows[kept], votes[kept]
    held = graph.add("Cast", rows, to=TensorProto.FLOAT)
    # |x - y|^2 less |x|^2, which is the same for every y.
    distances = graph.add(
        "Gemm", graph.levels, held, (rows.astype(np.float64) ** 2).sum(axis=1), alpha=-2.0, transB=1
    )
    count = np.array([min(recipe.neighbours, len(rows))])
    _, nearest = graph.add_with_outputs(2, "TopK", distances, count, largest=0)
    shares = graph.add(
        "ReduceMean", graph.add("Gather", votes + LEAST_SHARE, nearest), np.array([1]), keepdims=0
    )
    return graph.add("Log", shares), len(rows)
