"""Times the CUDA runtime beside eager float32 PyTorch, and checks it against the CPU. Needs a GPU.

    python benchmarks/gpu.py KDD99_FILE MODEL...

Each side takes images from the host's memory and leaves probabilities there. The images are distinct ones of
the file's records. Eager PyTorch runs the network as it was trained, with its default TensorFloat-32.
"""

import argparse
import statistics
import timeit
from functools import partial
from pathlib import Path

import numpy as np
import torch

from greywatch import Detector, folding
from greywatch.bundle import load_bundle
from greywatch.records.arrays import distinct_rows
from greywatch.runtimes.pytorch import load_network
from greywatch_training.tables import read_labelled

SIZES = (1, 64, 1024, 16384)
BATCHES = 16
CHECKED = 16384


def eager(model):
    network = folding.Probabilities(load_network(load_bundle(model))).cuda()

    @torch.inference_mode()
    def run(images):
        return network(torch.from_numpy(images).cuda()).cpu().numpy()

    return run


def milliseconds(run, batches):
    """The mean over the batches, since those with a close call in them take longer."""
    rounds = timeit.repeat(lambda: [run(batch) for batch in batches], number=1, repeat=7)
    return statistics.median(rounds[2:]) / len(batches) * 1000


def compare(model, table):
    ours, peer = Detector.load(model, "cuda"), eager(model)
    drawn = np.concatenate([ours.encoder.draw(batch.values) for batch in table.records(ours.reader)])
    images = np.random.default_rng(0).permutation(distinct_rows(drawn)[0])
    exact, quick = (
        Detector.load(model, "cpu").runtime.run(images[:CHECKED]),
        ours.runtime.run(images[:CHECKED]),
    )
    turned = (exact.argmax(axis=1) != quick.argmax(axis=1)).sum()
    print(
        f"{ours.name}: {turned} of {len(exact):,} labels differ from the CPU's, "
        f"and a probability by {np.abs(exact - quick).max():.1e} at most"
    )
    for size in SIZES:
        batches = np.resize(images, (BATCHES if size < SIZES[-1] else 2, size, *images.shape[1:]))
        mine, theirs = map(partial(milliseconds, batches=batches), (ours.runtime.run, peer))
        print(
            f"| {ours.name} | {size:,} | {mine:.3f} ms | {theirs:.3f} ms | {theirs / mine:.1f}x |", flush=True
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("models", nargs="+")
    arguments = parser.parse_args()
    print(torch.cuda.get_device_name(), "with PyTorch", torch.__version__)
    table = read_labelled([arguments.data], None)
    for model in arguments.models:
        compare(model, table)


if __name__ == "__main__":
    main()
