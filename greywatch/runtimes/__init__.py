"""Runs a bundle's network: ONNX Runtime on the CPU, PyTorch on CUDA."""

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
    if device not in ("auto", "cpu", "cuda"):
        raise GreywatchError(f'device "{device}" is not one of auto, cpu, cuda')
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


def sees_nvidia_gpu() -> bool:
    return Path("/dev/nvidiactl").exists() or shutil.which("nvidia-smi") is not None


def open_runtime(bundle: Bundle, device: str, runtime: str | None, threads: int | None) -> Runtime:
    if runtime not in (None, "onnx", "torch") or (runtime, device) == ("onnx", "cuda"):
        raise GreywatchError(f'runtime "{runtime}" is not "torch", or "onnx" on the CPU')
    if "torch" not in bundle.manifest.runtimes:  # on a GPU server too, beside the VGG16s
        if runtime == "torch":
            raise GreywatchError(f'the model "{bundle.name}" runs only on ONNX Runtime')
        runtime = "onnx"
    device = "cpu" if runtime == "onnx" else choose_device(device)
    if device == "cuda" or runtime == "torch":
        require_extra("gpu", "The PyTorch runtime")
        from greywatch.runtimes.pytorch import TorchRuntime

        return TorchRuntime(bundle, device)
    from greywatch.runtimes.onnx import OnnxRuntime, RecurrentRuntime

    return (RecurrentRuntime if bundle.manifest.kind in RECURRENT else OnnxRuntime)(bundle, threads)
