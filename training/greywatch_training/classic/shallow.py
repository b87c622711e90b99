"""The second paper's networks: BPNN and Elman, from random weights or from the grasshoppers' best.

A network is one vector of weights, so that a whole swarm of them runs as one batch.
"""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from greywatch.bundle import RECURRENT
from greywatch_training.classic.graph import Graph
from greywatch_training.classic.levels import Levels
from greywatch_training.examples import Examples
from greywatch_training.optimisers.grasshoppers import forage
from greywatch_training.optimisers.wolves import Array
from greywatch_training.recipe import Arch, Order, Recipe

STEPS = 2000
LEARNING_RATE = 0.03
ROUND_STEPS = 20  # a loss is noted for each
WINDOW = 16  # records that an Elman network's error is carried back through
FITNESS_RECORDS = 2048
MIDDLE = 127.5  # levels become -1 to 1


class Shape(NamedTuple):
    inputs: int
    hidden: int
    outputs: int
    recurrent: bool

    @classmethod
    def of(cls, inputs: int, outputs: int, recurrent: bool) -> Shape:
        return cls(inputs, round(math.sqrt(inputs + outputs)) + 2, outputs, recurrent)  # Eq. 16 and 17

    @property
    def matrices(self) -> list[tuple[int, int]]:
        """Input to hidden and its bias, hidden to output and its bias, and context to hidden."""
        inputs, hidden, outputs, recurrent = self
        return [(inputs, hidden), (1, hidden), (hidden, outputs), (1, outputs), (hidden * recurrent, hidden)]

    def unpack(self, weights: Tensor) -> list[Tensor]:
        """[network, weight] as a stack of each matrix."""
        parts = weights.split([rows * columns for rows, columns in self.matrices], dim=1)
        return [part.view(len(weights), *size) for part, size in zip(parts, self.matrices, strict=True)]


def logits(shape: Shape, weights: Tensor, windows: Tensor) -> Tensor:
    """[step, network, window, class] for `windows` of [step, window, input]. Eq. 5 to 8, and 13 to 15."""
    to_hidden, hidden_bias, to_output, output_bias, from_context = shape.unpack(weights)
    sums = windows[:, None] @ to_hidden + hidden_bias
    states: list[Tensor] = []
    for step in sums:
        states.append(torch.sigmoid(step.baddbmm(states[-1], from_context) if states else step))
    return torch.stack(states) @ to_output + output_bias


def errors(shape: Shape, weights: Tensor, windows: Tensor, labels: Tensor) -> Tensor:
    """Each network's mean of Eq. 9. Its outputs pass a softmax, so that they can be read as probabilities."""
    wanted = torch.eye(shape.outputs)[labels[:, None]]
    return (logits(shape, weights, windows).softmax(dim=3) - wanted).square().sum(dim=3).mean(dim=(0, 2)) / 2


def add_network(graph: Graph, levels: Levels, examples: Examples, recipe: Recipe) -> tuple[str, list[float]]:
    """Trains one. Gives its logits, and its mean error in each round."""
    shape = Shape.of(levels.shape[1], len(examples.classes), recipe.arch in RECURRENT)
    rng = np.random.default_rng([recipe.seed, 6])

    def draw(records: int) -> tuple[Tensor, Tensor]:
        """Windows of records that follow each other in the file, or of any records; and their labels."""
        steps = WINDOW if shape.recurrent else 1
        places = rng.integers(len(examples.rows), size=(steps, max(records // steps, 1)))
        if recipe.order is Order.file:
            places = (places[0] + np.arange(steps)[:, None]) % len(examples.rows)
        rows = examples.rows[places]
        return torch.from_numpy(levels[rows]) / MIDDLE - 1, torch.from_numpy(examples.labels[rows])

    bound = np.ones(sum(rows * columns for rows, columns in shape.matrices))
    if recipe.arch in (Arch.goa_bpnn, Arch.goa_elman):
        sample = draw(FITNESS_RECORDS)

        def fitness(swarm: Array) -> Array:
            return errors(shape, torch.from_numpy(swarm).float(), *sample).double().numpy()

        *_, (start, _) = forage(fitness, -bound, bound, recipe.grasshoppers, recipe.hops, rng)
    else:
        start = rng.uniform(-bound, bound)

    weights = torch.tensor(start[None], dtype=torch.float32, requires_grad=True)
    optimiser = torch.optim.Adam([weights], recipe.learning_rate or LEARNING_RATE)
    slowing = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, recipe.steps or STEPS)
    losses = []
    for _ in range(recipe.steps or STEPS):
        optimiser.zero_grad()
        (loss := errors(shape, weights, *draw(recipe.batch_size))).backward()
        optimiser.step()
        slowing.step()
        losses.append(loss.item())
    rounds = [
        float(np.mean(losses[start : start + ROUND_STEPS])) for start in range(0, len(losses), ROUND_STEPS)
    ]
    return add_layers(graph, shape, weights.detach()), rounds


def add_layers(graph: Graph, shape: Shape, weights: Tensor) -> str:
    to_hidden, hidden_bias, to_output, output_bias, from_context = (
        m[0].numpy() for m in shape.unpack(weights)
    )
    inputs = graph.add("Sub", graph.add("Div", graph.levels, np.array(MIDDLE)), np.array(1.0))
    if shape.recurrent:
        # The state says how many sequences the records are dealt into: one, or one for each.
        state = graph.take_state(shape.hidden)
        sequences = graph.add("Shape", state, start=1, end=2)
        size = graph.add("Concat", np.array([-1]), sequences, np.array([shape.inputs]), axis=0)
        layer = (to_hidden.T[None], from_context.T[None], np.hstack([hidden_bias, 0 * hidden_bias]))
        states, last = graph.add_with_outputs(
            *(2, "RNN", graph.add("Reshape", inputs, size), *layer, "", state),
            hidden_size=shape.hidden,
            activations=["Sigmoid"],
        )
        graph.give_state(last)
        hidden = graph.add("Reshape", states, np.array([-1, shape.hidden]))
    else:
        hidden = graph.add("Sigmoid", graph.add("Gemm", inputs, to_hidden, hidden_bias))
    return graph.add("Gemm", hidden, to_output, output_bias)
