"""What speed costs in accuracy: each shipped model's compiled runtime beside ONNX Runtime's plain one."""

import numpy as np

from greywatch import Detector
from greywatch_training.tables import read_labelled
from greywatch_training.traffic.dataset import labelled_scenes

UNSEEN_SCENES = range(900_000, 900_200)


def lines(kdd99_file):
    for model, table in (
        ("kdd99", read_labelled([kdd99_file], None)),
        ("live", labelled_scenes(UNSEEN_SCENES, 0)),
    ):
        detectors = [Detector.load(model, "cpu", runtime=runtime) for runtime in ("numba", "onnx")]
        quick, plain = (
            np.concatenate([detector.judge(batch).probabilities for batch in table.records(detector.reader)])
            for detector in detectors
        )
        truth = table.labels(detectors[0].classes)
        right = " and ".join(f"{np.mean(shares.argmax(axis=1) == truth):.4%}" for shares in (quick, plain))
        turned = np.sum(quick.argmax(axis=1) != plain.argmax(axis=1))
        yield (
            f"`{model}`: {turned} of {len(truth):,} labels differ, and a probability by at most "
            f"{np.abs(quick - plain).max():.0e}; accuracy {right}"
        )
