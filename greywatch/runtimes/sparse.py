"""CPU serving of a VGG16 on a small image, as compiled code that skips the zeros of its unrolled layers.

A convolution joins each pixel to its neighbours only, so most of its matrix is zero. Records go through
LANES at a time, one to a lane, and a record's result does not depend on the others.
"""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import safetensors.numpy

from greywatch.bundle import Bundle
from greywatch.encoding import GREY, PIXEL_SCALE, Images
from greywatch.errors import BundleError
from greywatch.jit import Array, inline, jit
from greywatch.lanes import LANES, greater, load, multiply_add, spread, store
from greywatch.runtimes import Probabilities

BLOCK = 4  # outputs that are summed together, so that an input is loaded once for them all
TAPS_A_THREAD = 1 << 23  # records times taps: less than a millisecond's work is not worth handing over

# Rows of the working memory: two floors for a block's outputs, then the inputs and outputs of a layer.
ZEROS, NO_FLOOR, FIRST_UNIT = 0, BLOCK, 2 * BLOCK

# `floor` is the row that the outputs are kept from falling below. Zeros make that a ReLU, and the target
# itself makes it max pooling.
STEP = np.dtype([("taps", np.int64), ("target", np.int64), ("floor", np.int64), ("bias", np.float32, BLOCK)])
TAP = np.dtype([("source", np.int32), ("weights", np.float32, BLOCK)])


class SparseRuntime:
    name = "numba"
    device = "cpu"

    def __init__(self, bundle: Bundle, threads: int | None) -> None:
        self._threads = threads or os.process_cpu_count() or 1
        self._classes, self._inputs = len(bundle.manifest.classes), 3 * bundle.manifest.encoder.side**2
        layers = _layers(bundle, self._inputs)
        widest = max(self._inputs, *(-(-layer.shape[1] // BLOCK) * BLOCK for layer in layers))
        self._rows = FIRST_UNIT + 2 * widest
        self._steps, self._taps = _plan(layers, FIRST_UNIT + widest)

    def run(self, images: Images) -> Probabilities:
        # The view makes read-only and writable images one type, which is compiled once.
        flat = np.ascontiguousarray(images).reshape(len(images), self._inputs).view()
        flat.flags.writeable = False
        shares = min(len(flat) * len(self._taps) // TAPS_A_THREAD, self._threads)
        if shares < 2:
            return self._run(flat)
        mine, *others = np.array_split(flat, shares)
        results = _helpers(os.getpid()).map(self._run, others)
        return np.concatenate([self._run(mine), *results])

    def _run(self, flat: Array) -> Probabilities:
        probabilities = np.empty((len(flat), self._classes), np.float32)
        _judge(flat, self._steps, self._taps, self._rows, probabilities)
        return probabilities


@cache
def _helpers(_process: int) -> ThreadPoolExecutor:
    """Threads do not survive a fork, so each process has its own."""
    return ThreadPoolExecutor(thread_name_prefix="network")


def _layers(bundle: Bundle, inputs: int) -> list[Array]:
    """Compiled code checks no index, so their shapes are checked here."""
    try:
        stored = safetensors.numpy.load(bundle.read("layers"))
        layers = [stored[str(number)] for number in range(len(stored))]
        widths = [inputs, *(layer.shape[1] for layer in layers)]
        needed = [*(layer.shape[2] - 1 for layer in layers), len(bundle.manifest.classes)]
        if layers and widths == needed and all(layer.ndim == 3 and layer.size for layer in layers):
            return layers
    except safetensors.SafetensorError, LookupError:
        pass
    raise BundleError(f'the layers of the model "{bundle.name}" do not fit its image and classes')


def _plan(layers: list[Array], second_half: int) -> tuple[Array, Array]:
    """A step for each block of each layer. Layers take turns to write in the two halves of the memory."""
    steps, taps = [], []
    source, target = FIRST_UNIT, second_half
    for layer in layers:
        corners, outputs, _ = layer.shape
        padded = np.pad(layer, ((0, 0), (0, -outputs % BLOCK), (0, 0)))
        blocks = padded.reshape(-1, BLOCK, layer.shape[2]).transpose(0, 2, 1)  # [block, input, output]
        used = blocks[:, :-1].any(axis=2)
        step, tap = np.empty(len(blocks), STEP), np.empty(used.sum(), TAP)
        tap["source"], tap["weights"] = source + used.nonzero()[1], blocks[:, :-1][used]
        step["taps"], step["bias"] = used.sum(axis=1), blocks[:, -1]
        step["target"] = step["floor"] = target + np.tile(np.arange(0, outputs, BLOCK), corners)
        step["floor"][: len(step) // corners] = NO_FLOOR if layer is layers[-1] else ZEROS
        steps.append(step)
        taps.append(tap)
        source, target = target, source
    return np.concatenate(steps), np.concatenate(taps)


@jit
def _judge(images: Array, steps: Array, taps: Array, rows: int, probabilities: Array) -> None:
    units = np.zeros((rows, LANES), np.float32)
    for row in range(NO_FLOOR, FIRST_UNIT):
        store(units, row, spread(-np.inf))
    classes = probabilities.shape[1]
    logits = steps[-1].target - (classes - 1) // BLOCK * BLOCK
    for first in range(0, len(images), LANES):
        count = min(LANES, len(images) - first)
        for lane in range(count):
            for byte in range(images.shape[1]):
                units[FIRST_UNIT + byte, lane] = (np.float32(images[first + lane, byte]) - GREY) / PIXEL_SCALE
        _forward(units, steps, taps)
        for lane in range(count):
            _softmax(units[logits : logits + classes, lane], probabilities[first + lane])


@inline
def _forward(units: Array, steps: Array, taps: Array) -> None:
    start = 0
    for step in steps:
        a, b, c, d = spread(step.bias[0]), spread(step.bias[1]), spread(step.bias[2]), spread(step.bias[3])
        for tap in taps[start : start + step.taps]:
            inputs = load(units, tap.source)
            a = multiply_add(inputs, spread(tap.weights[0]), a)
            b = multiply_add(inputs, spread(tap.weights[1]), b)
            c = multiply_add(inputs, spread(tap.weights[2]), c)
            d = multiply_add(inputs, spread(tap.weights[3]), d)
        start += step.taps
        for place, total in enumerate((a, b, c, d)):
            store(units, step.target + place, greater(load(units, step.floor + place), total))


@inline
def _softmax(logits: Array, shares: Array) -> None:
    highest, total = logits[0], np.float32(0)
    for logit in logits:
        highest = max(highest, logit)
    for place in range(len(shares)):
        shares[place] = np.exp(logits[place] - highest)
        total += shares[place]
    for place in range(len(shares)):
        shares[place] /= total
