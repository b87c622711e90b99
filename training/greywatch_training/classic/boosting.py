"""XGBoost, the yardstick. Its trees are copied into the graph, so serving does not need it."""

import json
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np
import xgboost
from numpy.typing import NDArray

from greywatch_training.classic.graph import Graph
from greywatch_training.examples import Examples

ROUNDS = 100  # XGBClassifier's default


def boost(
    inputs: NDArray[np.uint8], examples: Examples, settings: Mapping[str, Any], rounds: int = ROUNDS
) -> tuple[xgboost.Booster, list[float]]:
    """The trees, and the loss after each round. They start from logits of zero."""
    classes = len(examples.classes)
    task = (
        {"objective": "binary:logistic"}
        if classes == 2
        else {"objective": "multi:softprob", "num_class": classes}
    )
    matrix = xgboost.QuantileDMatrix(inputs, examples.labels, weight=examples.counts)
    log: dict[str, Any] = {}
    trees = xgboost.train(
        {**task, "base_score": 0.5, **settings},
        matrix,
        rounds,
        evals=[(matrix, "all")],
        evals_result=log,
        verbose_eval=False,
    )
    return trees, next(iter(log["all"].values()))


def add_trees(graph: Graph, trees: xgboost.Booster, classes: int) -> str:
    """The logits. Of two classes, the trees give the second's."""
    model = json.loads(trees.save_raw("json"))["learner"]["gradient_booster"]["model"]
    columns: dict[str, list[Any]] = defaultdict(list)
    for number, (tree, target) in enumerate(zip(model["trees"], model["tree_info"], strict=True)):
        parts = (
            tree[part] for part in ("left_children", "right_children", "split_indices", "split_conditions")
        )
        for node, (left, right, feature, value) in enumerate(zip(*parts, strict=True)):
            is_leaf = left < 0  # and then `value` is its weight
            row = {
                "nodes_treeids": number,
                "nodes_nodeids": node,
                "nodes_modes": "LEAF" if is_leaf else "BRANCH_LT",
                "nodes_featureids": feature,
                "nodes_values": float(value),
                "nodes_truenodeids": max(left, 0),
                "nodes_falsenodeids": max(right, 0),
            }
            if is_leaf:
                row |= {"target_treeids": number, "target_nodeids": node, "target_weights": float(value)}
                row["target_ids"] = 1 if classes == 2 else target
            for name, cell in row.items():
                columns[name].append(cell)
    return graph.add("TreeEnsembleRegressor", graph.levels, domain="ai.onnx.ml", n_targets=classes, **columns)
