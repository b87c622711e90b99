"""The records that the interfaces are timed on, and the peer's model, kept in a folder."""

import numpy as np
import pandas as pd
from public_data import DATA

from greywatch.kdd99 import CLASSES, SCHEMA

KDD99 = DATA / "kdd99"
TRAINING, TEST = KDD99 / "kddcup.data_10_percent.gz", KDD99 / "corrected.gz"
ROWS = "distinct.parquet"


def read(file):
    frame = pd.read_csv(file, names=[*SCHEMA.names, "label"])
    return frame, frame.pop("label")


def prepare(folder, file):
    """Trains the peer on the shipped model's own training file, and picks `distinct` rows from `file`."""
    import peer

    from greywatch import Detector
    from greywatch.records.arrays import distinct_rows
    from greywatch_training.datasets import class_of

    if not (folder / "peer.ubj").exists():
        frame, labels = read(TRAINING)
        peer.train(frame, labels.map(class_of).map(CLASSES.index), folder)
    frame, _ = read(file)
    _, first = np.unique(distinct_rows(Detector.load("kdd99", "cpu").images(frame))[1], return_index=True)
    frame.iloc[first].sample(frac=1, random_state=0).to_parquet(folder / ROWS, index=False)


def distinct(folder, count=None):
    """Rows that all draw different images. Where more are asked for than there are, they come round again.

    Greywatch judges equal images once in a batch. A round is longer than a batch, so here that saves nothing.
    """
    rows = pd.read_parquet(folder / ROWS)
    return rows if count is None else rows.iloc[np.arange(count) % len(rows)].reset_index(drop=True)
