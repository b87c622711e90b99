"""CPU serving, on the graph that training exported."""

from collections.abc import Callable

import numpy as np
import onnxruntime

from greywatch.bundle import Bundle
from greywatch.encoding import Images
from greywatch.runtimes import Probabilities

INPUT = "images"
STATE = "state"  # [1, sequence, unit]

# In one call. Few enough that every layer's output stays in the processor's cache.
SLICE_PIXELS = 8192
SLICE_DISTANCES = 1 << 20


class OnnxRuntime:
    name = "onnx"
    device = "cpu"

    def __init__(self, bundle: Bundle, threads: int | None) -> None:
        manifest = bundle.manifest
        pixels = manifest.architecture.pixels if manifest.architecture else None
        options = onnxruntime.SessionOptions()
        # A narrow network's products are too small to share out; 0 is a thread a core.
        options.intra_op_num_threads = threads or (0 if pixels else 1)
        options.log_severity_level = 3
        self._session = onnxruntime.InferenceSession(bundle.read("graph"), options, ["CPUExecutionProvider"])
        if manifest.training_rows_held:
            self._slice = max(SLICE_DISTANCES // manifest.training_rows_held, 1)
        else:
            self._slice = max(SLICE_PIXELS // (pixels or manifest.encoder.side) ** 2, 1)

    def run(self, images: Images) -> Probabilities:
        parts = [
            self._run(images[start : start + self._slice]) for start in range(0, len(images), self._slice)
        ]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def _run(self, images: Images) -> Probabilities:
        probabilities: Probabilities = self._session.run(None, {INPUT: images})[0]
        return probabilities


class RecurrentRuntime(OnnxRuntime):
    """An Elman network, whose hidden layer sees what it made of the record before."""

    def sequence(self) -> Callable[[Images], Probabilities]:
        """Judges images in turn, each call going on where the last one ended. For one thread."""
        state = self._no_memory(1)

        def follow(images: Images) -> Probabilities:
            nonlocal state
            probabilities: Probabilities
            probabilities, state = self._session.run(None, {INPUT: images, STATE: state})
            return probabilities

        return follow

    def _run(self, images: Images) -> Probabilities:
        feed = {INPUT: images, STATE: self._no_memory(len(images))}
        probabilities: Probabilities = self._session.run(None, feed)[0]
        return probabilities

    def _no_memory(self, sequences: int) -> Probabilities:
        return np.zeros((1, sequences, self._session.get_inputs()[1].shape[2]), np.float32)
