"""Fits the recipe's model, whichever it is, and gives what a bundle needs of it."""

from typing import Any, NamedTuple

from greywatch.bundle import Part
from greywatch_training.checkpoints import Checkpoints
from greywatch_training.classic import boosting, neighbours, shallow
from greywatch_training.classic.graph import Graph
from greywatch_training.classic.levels import fit_levels
from greywatch_training.examples import Examples, leaning
from greywatch_training.network.export import export
from greywatch_training.network.fitting import fit_network, one_thread, steps_of
from greywatch_training.network.sizes import architecture_of, learning_rate_of
from greywatch_training.recipe import Arch, Recipe


class Model(NamedTuple):
    parts: dict[Part, bytes]
    description: dict[str, Any]  # fields of the manifest
    settled: dict[str, Any]  # what the recipe left open
    losses: list[float]


def fit_model(examples: Examples, recipe: Recipe, device: str, checkpoints: Checkpoints) -> Model:
    if recipe.count_repeats or recipe.arch is not Arch.vgg16:
        examples = examples.with_repeats()
    if recipe.arch is not Arch.vgg16:
        return _fit_classic(examples, recipe)
    network, encoder, losses = fit_network(examples, recipe, device, checkpoints)
    settled = {"steps": steps_of(recipe, examples), "learning_rate": learning_rate_of(recipe)}
    return Model(
        export(network), {"architecture": architecture_of(recipe), "encoder": encoder}, settled, losses
    )


def _fit_classic(examples: Examples, recipe: Recipe) -> Model:
    encoder, levels = fit_levels(examples, by_distance=recipe.arch is not Arch.xgboost)
    description: dict[str, Any] = {
        "kind": recipe.arch.value,
        "input_form": "levels",
        "encoder": encoder,
    }
    graph = Graph(encoder)
    losses: list[float] = []
    if recipe.arch is Arch.knn:
        logits, description["training_rows_held"] = neighbours.add_neighbours(graph, levels, examples, recipe)
    elif recipe.arch is Arch.xgboost:
        trees, losses = boosting.boost(levels, examples, {"seed": recipe.seed})
        logits = boosting.add_trees(graph, trees, len(examples.classes))
    else:
        with one_thread():
            logits, losses = shallow.add_network(graph, levels, examples, recipe)
    return Model({"graph": graph.finish(logits, leaning(examples, recipe))}, description, {}, losses)
