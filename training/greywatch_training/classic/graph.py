"""Writes a small ONNX graph from images to probabilities, a node at a time."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

from greywatch.encoding import EncoderTables
from greywatch.runtimes.onnx import INPUT, STATE

OPSETS = (helper.make_opsetid("", 18), helper.make_opsetid("ai.onnx.ml", 3))


class Graph:
    """Values go by their names. An array given as an input becomes a constant of the graph."""

    def __init__(self, tables: EncoderTables) -> None:
        self._nodes: list[Any] = []
        self._constants: list[Any] = []
        shape: list[str | int] = ["records", tables.side, tables.side, 3]
        self._inputs = [helper.make_tensor_value_info(INPUT, TensorProto.UINT8, shape)]
        self._outputs: list[str] = []
        flat = self.add("Flatten", self.add("Cast", INPUT, to=TensorProto.FLOAT))
        self.levels = self.add("Slice", flat, np.array([0]), np.array([len(tables.fields)]), np.array([1]))

    def add(self, operator: str, *inputs: str | NDArray[Any], **attributes: Any) -> str:
        return self.add_with_outputs(1, operator, *inputs, **attributes)[0]

    def add_with_outputs(
        self, count: int, operator: str, *inputs: str | NDArray[Any], **attributes: Any
    ) -> Sequence[str]:
        outputs = [f"{operator.lower()}_{len(self._nodes)}_{number}" for number in range(count)]
        self._nodes.append(helper.make_node(operator, list(map(self._named, inputs)), outputs, **attributes))
        return outputs

    def take_state(self, units: int) -> str:
        self._inputs.append(helper.make_tensor_value_info(STATE, TensorProto.FLOAT, [1, "sequences", units]))
        return STATE

    def give_state(self, state: str) -> None:
        self._outputs.append(state)

    def finish(self, logits: str, leaning: NDArray[np.float64]) -> bytes:
        probabilities = self.add("Softmax", self.add("Add", logits, leaning))
        outputs = [
            helper.make_tensor_value_info(name, TensorProto.FLOAT, None)
            for name in (probabilities, *self._outputs)
        ]
        graph = helper.make_graph(self._nodes, "model", self._inputs, outputs, self._constants)
        content: bytes = helper.make_model_gen_version(graph, opset_imports=OPSETS).SerializeToString()
        return content

    def _named(self, value: str | NDArray[Any]) -> str:
        if isinstance(value, str):
            return value
        name = f"constant_{len(self._constants)}"
        self._constants.append(
            numpy_helper.from_array(value.astype(np.float32) if value.dtype.kind == "f" else value, name)
        )
        return name
