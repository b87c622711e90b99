import logging

import numpy as np
import pytest
import safetensors.numpy
import torch

from greywatch import Detector, runtimes
from greywatch.bundle import load_bundle, save_bundle
from greywatch.errors import GreywatchError
from greywatch.runtimes.pytorch import TorchRuntime

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")
needs_no_gpu = pytest.mark.skipif(torch.cuda.is_available(), reason="there is a CUDA device")


@pytest.fixture(scope="module")
def images(detector):
    """Random codes, so that many verdicts are close calls. More than one batch of either runtime."""
    codes = np.random.default_rng(0).integers(0, 255, (17_000, len(detector.manifest.mask)), np.uint8)
    return detector.encoder.paint(codes)


@pytest.mark.parametrize("runtime", ["onnx", "numba"])
def test_every_runtime_gives_the_answers_of_pytorch(images, runtime):
    pytorch, other = (Detector.load("kdd99", "cpu", runtime=name).runtime for name in ("torch", runtime))
    assert (pytorch.name, other.name) == ("torch", runtime)
    np.testing.assert_allclose(other.run(images), pytorch.run(images), atol=2e-4)


def test_a_compiled_verdict_depends_on_no_other_record_nor_on_threads(detector, images):
    assert detector.runtime.name == "numba"
    shared = Detector.load("kdd99", "cpu", threads=3).runtime.run(images)
    for rows in (slice(5, 6), slice(7, 40), slice(None, None, -3)):
        np.testing.assert_array_equal(detector.runtime.run(images[rows]), shared[rows])


@pytest.mark.parametrize("shape", [(1, 5, 48), (1, 4, 49), (5, 49), (0, 5, 49)])
def test_layers_of_the_wrong_shape_are_refused(tmp_path, shape):
    bundle = load_bundle("kdd99")
    layers = safetensors.numpy.save({"0": np.ones(shape, np.float32)})
    save_bundle(tmp_path, bundle.manifest, {"graph": bundle.read("graph"), "layers": layers})
    with pytest.raises(GreywatchError, match="do not fit its image and classes"):
        Detector.load(tmp_path, "cpu")


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_gpu)])
@pytest.mark.parametrize("count", [1, 9, 3000])
def test_half_precision_changes_no_verdict(detector, images, device, count):
    exact = detector.runtime.run(images[:count])
    half = TorchRuntime(load_bundle("kdd99"), device, half=True).run(images[:count])
    assert (half.argmax(axis=1) == exact.argmax(axis=1)).all()
    np.testing.assert_allclose(half, exact, atol=2e-3)


def test_auto_prefers_a_usable_gpu(monkeypatch):
    monkeypatch.setattr(runtimes, "sees_nvidia_gpu", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    assert (runtimes.choose_device("auto"), runtimes.choose_device("cpu")) == ("cuda", "cpu")


def test_a_gpu_that_cannot_be_used_names_the_extra(monkeypatch, caplog):
    monkeypatch.setattr(runtimes, "sees_nvidia_gpu", lambda: True)
    monkeypatch.setattr(runtimes, "has_extra", lambda extra: False)
    with caplog.at_level(logging.WARNING):
        assert runtimes.choose_device("auto") == "cpu"
    assert '"gpu" extra' in caplog.text


@pytest.mark.parametrize("runtime", [None, "numba"])
def test_an_unknown_device_is_refused(runtime):
    with pytest.raises(GreywatchError, match='"gpu" is not one of'):
        Detector.load("kdd99", "gpu", runtime=runtime)


@needs_no_gpu
def test_asking_for_cuda_without_it_is_an_error():
    with pytest.raises(GreywatchError, match="no CUDA device"):
        Detector.load("kdd99", "cuda")
