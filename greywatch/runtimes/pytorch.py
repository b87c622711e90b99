"""PyTorch serving: CUDA graphs in half precision on a GPU, and plain calls on a CPU."""

import copy
import threading
from collections.abc import Callable

import numpy as np
import safetensors.torch
import torch
from torch import nn

from greywatch import folding, networks
from greywatch.bundle import Bundle
from greywatch.encoding import Images
from greywatch.runtimes import Probabilities

# Half precision keeps a verdict only when its class has at least this probability. Rounding cannot turn so
# clear a verdict; the rest are run again in float32.
SURE = 0.99

LARGEST_BATCH = 16384
BATCH_PIXELS = 1 << 20  # bounds the memory of a full-size network's batch
BATCH_STEP = 8  # each captured batch size is this many times the one before
WARM_UP_RUNS = 3

Pass = Callable[[Images], Probabilities]


def load_network(bundle: Bundle) -> networks.Vgg16:
    manifest = bundle.manifest
    network = networks.Vgg16(bundle.architecture, manifest.encoder.side, len(manifest.classes))
    network.load_state_dict(safetensors.torch.load(bundle.read("weights")))
    return network.eval()


class TorchRuntime:
    name = "torch"

    def __init__(self, bundle: Bundle, device: str, half: bool | None = None) -> None:
        self.device = device
        side = bundle.manifest.encoder.side
        self._largest = min(BATCH_PIXELS // (bundle.architecture.pixels or side) ** 2, LARGEST_BATCH)
        self._lock = threading.Lock()  # the graphs' buffers are shared
        network = folding.for_serving(load_network(bundle)).to(device)
        self._exact = self._pass(folding.Probabilities(network), side)
        self._quick = None
        if device == "cuda" if half is None else half:
            self._quick = self._pass(folding.Probabilities(copy.deepcopy(network), torch.float16), side)

    def run(self, images: Images) -> Probabilities:
        with self._lock:
            if self._quick is None:
                return self._sliced(self._exact, images)
            probabilities = self._sliced(self._quick, images)
            unsure = ~(probabilities.max(axis=1) >= SURE)  # overflow gives NaN, which is unsure too
            if unsure.any():
                probabilities[unsure] = self._sliced(self._exact, images[unsure])
            return probabilities

    def _sliced(self, run: Pass, images: Images) -> Probabilities:
        starts = range(0, len(images), self._largest)
        return np.concatenate([run(images[start : start + self._largest]) for start in starts])

    def _pass(self, network: nn.Module, side: int) -> Pass:
        network.eval().requires_grad_(False)
        if self.device != "cuda":
            return lambda images: network(torch.tensor(images)).numpy()
        sizes = [self._largest]
        while sizes[-1] > BATCH_STEP:
            sizes.append(sizes[-1] // BATCH_STEP)
        graphs = [CapturedPass(network, size, side) for size in reversed(sizes)]
        return lambda images: next(graph for graph in graphs if graph.size >= len(images))(images)


class CapturedPass:
    """One batch size as a CUDA graph, so that all the layers cost one launch. Transfers use pinned memory."""

    def __init__(self, network: nn.Module, size: int, side: int) -> None:
        self.size = size
        self._network = network  # the graph reads its weights by address
        self._host_images = torch.zeros((size, side, side, 3), dtype=torch.uint8, pin_memory=True)
        self._images = self._host_images.to("cuda")
        self._stream = torch.cuda.Stream()
        self._stream.wait_stream(torch.cuda.current_stream())
        self._graph = torch.cuda.CUDAGraph()
        # TensorFloat-32 is cuDNN's default for float32, and has no more digits than half precision.
        with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            with torch.cuda.stream(self._stream):  # libraries allocate on first use, which capture forbids
                for _ in range(WARM_UP_RUNS):
                    network(self._images)
            self._stream.synchronize()
            with torch.cuda.graph(self._graph, stream=self._stream, capture_error_mode="thread_local"):
                self._probabilities = network(self._images)
        self._host_probabilities = torch.empty(self._probabilities.shape, pin_memory=True)

    def __call__(self, images: Images) -> Probabilities:
        count = len(images)
        self._host_images.numpy()[:count] = images
        with torch.cuda.stream(self._stream):
            self._images[:count].copy_(self._host_images[:count], non_blocking=True)
            self._graph.replay()
            self._host_probabilities[:count].copy_(self._probabilities[:count], non_blocking=True)
        self._stream.synchronize()
        return self._host_probabilities.numpy()[:count].copy()
