"""Measures the drift gauge: its reading on unseen generated scenes and on captures, and what it costs.

python benchmarks/drift.py [--model M] [CAPTURE...]
"""

import argparse
import time

import numpy as np

from greywatch import Detector
from greywatch.drift import Familiar, Sampler
from greywatch_sensor.meter import Meter
from greywatch_training.learning.rehearsal import FIRST_UNSEEN, make_scenes
from greywatch_training.traffic.dataset import metered

SCENES = 100
LOADS = ((1, 200), (1, 10_000), (16_384, 30))  # records in a request, and requests a second
SIMULATED_SECONDS = 10


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("captures", nargs="*", metavar="CAPTURE")
    parser.add_argument("--model", default="live")
    options = parser.parse_args()
    detector = Detector.load(options.model)
    if not detector.manifest.familiar:
        parser.error(f"{options.model} has no drift reference; train it again")
    familiar = Familiar(detector.manifest.encoder.fields, detector.manifest.familiar)

    generated = make_scenes(detector, FIRST_UNSEEN, SCENES, seed=0).codes
    traffic = {f"{SCENES} unseen generated scenes": generated}
    for capture in options.captures:
        batches = detector.reader.batches(metered(capture, Meter()))
        traffic[capture] = np.concatenate([detector.encoder.codes(batch.values) for batch in batches])
    for name, codes in traffic.items():
        print(f"{name}: {familiar.unfamiliar(codes).mean():.2%} of {len(codes):,} records are unfamiliar")

    for records, rate in LOADS:
        sampler, codes, began = Sampler(familiar, seed=0), generated[:records], time.process_time()
        for request in range(rate * SIMULATED_SECONDS):
            sampler.observe(codes, request / rate)
        share = (time.process_time() - began) / SIMULATED_SECONDS
        print(f"{rate:,} requests a second of {records:,} records: {share:.2%} of a core")


if __name__ == "__main__":
    main()
