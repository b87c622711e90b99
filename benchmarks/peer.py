"""What an engineer would use instead: pandas and default XGBoost. As a script, it classifies a CSV file.

python benchmarks/peer.py FOLDER FILE
"""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import xgboost

from greywatch.kdd99 import CLASSES, SCHEMA

CATEGORIES = [field.name for field in SCHEMA.fields if field.kind == "category"]


def encoded(frame, codes):
    return frame.assign(**{name: frame[name].map(codes[name]) for name in CATEGORIES}).to_numpy(np.float32)


def train(frame, labels, folder):
    codes = {
        name: {value: code for code, value in enumerate(sorted(set(frame[name])))} for name in CATEGORIES
    }
    xgboost.XGBClassifier().fit(encoded(frame, codes), labels).save_model(folder / "peer.ubj")
    (folder / "codes.json").write_text(json.dumps(codes))


class Peer:
    def __init__(self, folder):
        self.booster = xgboost.Booster(model_file=folder / "peer.ubj")
        self.codes = json.loads((folder / "codes.json").read_text())

    def classify(self, frame):
        shares = self.booster.inplace_predict(encoded(frame, self.codes))
        labels = pd.Categorical.from_codes(shares.argmax(axis=1), CLASSES)
        return pd.DataFrame({"label": labels, "confidence": shares.max(axis=1)}, index=frame.index)

    def explain(self, frame):
        """Each field's part in every class's score. Their sums are the scores, so no more is predicted."""
        return self.booster.predict(xgboost.DMatrix(encoded(frame, self.codes)), pred_contribs=True)


if __name__ == "__main__":
    folder, file = map(Path, sys.argv[1:])
    records = pd.read_csv(file, names=SCHEMA.names, usecols=range(len(SCHEMA.names)))
    Peer(folder).classify(records).to_csv(sys.stdout, index=False)
