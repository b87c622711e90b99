"""Turns a trained network into a bundle's parts."""

import logging
import warnings

import safetensors.torch
import torch

from greywatch.bundle import Part
from greywatch.folding import Probabilities, Unrolled, for_serving
from greywatch.networks import Vgg16
from greywatch.runtimes.onnx import INPUT

OPSET = 18


def export(network: Vgg16) -> dict[Part, bytes]:
    served = for_serving(network)
    parts: dict[Part, bytes] = {
        "weights": safetensors.torch.save(network.state_dict()),
        "graph": _graph(served, network.side),
    }
    if isinstance(served, Unrolled):
        parts["layers"] = safetensors.torch.save({str(n): layer for n, layer in enumerate(served.matrices())})
    return parts


def _graph(network: torch.nn.Module, side: int) -> bytes:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):  # the exporter's notes on its own internals
        program = torch.onnx.export(
            Probabilities(network).eval(),
            (torch.zeros((2, side, side, 3), dtype=torch.uint8),),
            input_names=[INPUT],
            output_names=["probabilities"],
            dynamic_shapes=({0: "records"},),
            opset_version=OPSET,
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    model = program.model_proto
    graph = model.graph
    # The exporter notes each node's stack trace, which would publish the trainer's file paths.
    for annotated in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer):
        annotated.ClearField("metadata_props")
    return bytes(model.SerializeToString())
