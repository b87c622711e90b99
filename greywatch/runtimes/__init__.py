"""Runs a bundle's network: compiled code or ONNX Runtime on the CPU, PyTorch on CUDA."""

import logging
import shutil
from pathlib import Path
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from greywatch.bundle import RECURRENT, Bundle
from greywatch.encoding import Images
from greywatch.errors import GreywatchError, has_extra, require_extra

log = logging.getLogger(__name__)

Probabilities = NDArray[np.float32]  # [record, class]


class Runtime(Protocol):
    """Safe to call from several threads."""

    name: str
    device: str

    def run(self, images: Images) -> Probabilities:
        """Each image judged by itself."""


def choose_device(device: str) -> str:
    """Settle "auto", "cpu" or "cuda". PyTorch is slow to import, so it is asked only if there is a card."""
    _check_device(device)
    if device == "cpu" or (device == "auto" and not sees_nvidia_gpu()):
        return "cpu"
    if has_extra("gpu"):
        import torch

        if torch.cuda.is_available():
            return "cuda"
        problem = "PyTorch finds no CUDA device; check the driver with nvidia-smi"
    else:
        problem = 'CUDA needs the "gpu" extra: run `pip install ".[gpu]"` in a Greywatch checkout'
    if device == "cuda":
        raise GreywatchError(problem)
    log.warning("There is an NVIDIA GPU, but %s. Using the CPU.", problem)
    return "cpu"


def _check_device(device: str) -> None:
    if device not in ("auto", "cpu", "cuda"):
        raise GreywatchError(f'device "{device}" is not one of auto, cpu, cuda')


def sees_nvidia_gpu() -> bool:
    return Path("/dev/nvidiactl").exists() or shutil.which("nvidia-smi") is not None


def open_runtime(bundle: Bundle, device: str, runtime: str | None, threads: int | None) -> Runtime:
    _check_device(device)
    runtimes = bundle.manifest.runtimes
    if runtime is not None and runtime not in runtimes:
        raise GreywatchError(f'the model "{bundle.name}" runs on {", ".join(runtimes)}; not on "{runtime}"')
    if runtime not in (None, "torch") and device == "cuda":
        raise GreywatchError(f'runtime "{runtime}" is for the CPU; CUDA takes "torch"')
    # A model that is no VGG16 stays on the CPU, on a GPU server too.
    device = choose_device(device) if runtime in (None, "torch") and "torch" in runtimes else "cpu"
    runtime = runtime or ("torch" if device == "cuda" else runtimes[0])
    if runtime == "torch":
        require_extra("gpu", "The PyTorch runtime")
        from greywatch.runtimes.pytorch import TorchRuntime

        return TorchRuntime(bundle, device)
    if runtime == "numba":
        from greywatch.runtimes.sparse import SparseRuntime

        return SparseRuntime(bundle, threads)
    from greywatch.runtimes.onnx import OnnxRuntime, RecurrentRuntime

    return (RecurrentRuntime if bundle.manifest.kind in RECURRENT else OnnxRuntime)(bundle, threads)
