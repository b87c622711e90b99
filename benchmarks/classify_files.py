"""`greywatch classify`, as a whole process, on KDD99 once and ten times over, and beside pandas with XGBoost.

python benchmarks/classify_files.py ../shared/data/kdd99/kddcup.data_10_percent.gz
"""

import argparse
import gzip
import os
import subprocess
import sys
import tempfile
import time
import timeit
from functools import partial
from pathlib import Path

# What an engineer would write instead, with the model that `peer.train` leaves in a folder.
PEER = """
import json, sys
import numpy as np, pandas as pd, xgboost
from greywatch.kdd99 import CLASSES, SCHEMA
file, folder = sys.argv[1:]
frame = pd.read_csv(file, names=SCHEMA.names, usecols=range(len(SCHEMA.names)))
for name, codes in json.load(open(f"{folder}/codes.json")).items():
    frame[name] = frame[name].map(codes)
shares = xgboost.Booster(model_file=f"{folder}/peer.ubj").inplace_predict(frame.to_numpy(np.float32))
labels = pd.Categorical.from_codes(shares.argmax(axis=1), CLASSES)
pd.DataFrame({"label": labels, "confidence": shares.max(axis=1)}).to_csv(sys.stdout, index=False)
"""
TIMES = 10
SMALL_ROWS = 100
PEER_TRAINING_ROWS = 50_000


def prepare(data, folder):
    """Writes every file. In a process of its own, since a child's peak memory starts at its parent's."""
    import pandas as pd
    import peer
    import pyarrow as pa
    import pyarrow.parquet

    from greywatch.kdd99 import CLASSES, SCHEMA
    from greywatch_training.datasets import class_of

    text = gzip.decompress(data.read_bytes())
    frame = pd.read_csv(data, names=[*SCHEMA.names, "label"])
    (folder / "small").write_bytes(b"".join(text.splitlines(keepends=True)[:SMALL_ROWS]))
    lines = frame.to_json(orient="records", lines=True).encode()
    # Ten times the JSON Lines would be 4 GB on disk, so they come through a pipe.
    (folder / "lines").write_bytes(lines)
    table = pa.Table.from_pandas(frame)
    for times in (1, TIMES):
        (folder / f"CSV-{times}").write_bytes(text * times)
        (folder / f"gzip-{times}").write_bytes(data.read_bytes() * times)
        pyarrow.parquet.write_table(pa.concat_tables([table] * times), folder / f"Parquet-{times}")
    sample = frame.drop_duplicates().sample(PEER_TRAINING_ROWS, random_state=0)
    labels = sample.pop("label").map(lambda name: CLASSES.index(class_of(name)))
    peer.train(sample, labels, folder)


def measure(command, stdin=None):
    """Lines printed under the header, seconds, seconds of CPU, and peak MB."""
    started = time.perf_counter()
    with subprocess.Popen([sys.executable, *command], stdin=stdin, stdout=subprocess.PIPE) as process:
        rows = sum(chunk.count(b"\n") for chunk in iter(process.stdout.read1, b"")) - 1
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{command} failed")
    return rows, time.perf_counter() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def classify(file, stdin=None):
    return measure(["-m", "greywatch", "classify", file, "--format", "csv", "--device", "cpu"], stdin)


def report(title, result):
    print("{:18} {:>10,} rows {:6.2f} s {:6.2f} s of CPU {:6.0f} MB".format(title, *result), flush=True)
    return result


def small_frames(data):
    import pandas as pd

    from greywatch import Detector
    from greywatch.kdd99 import SCHEMA

    detector = Detector.load("kdd99", "cpu")
    for rows in (1, 64):
        frame = pd.read_csv(data, names=SCHEMA.names, usecols=range(len(SCHEMA.names)), nrows=rows)
        reading, whole = (
            min(timeit.repeat(partial(job, frame), timer=time.process_time, number=100)) * 10
            for job in (lambda frame: list(detector.reader.table(frame)), detector.classify)
        )
        print(f"DataFrame of {rows}: {whole:.2f} ms of CPU, of which the reader takes {reading:.2f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="KDD99's gzip file")
    parser.add_argument("--large-peer", action="store_true", help="also give pandas the large file: 4 GB")
    parser.add_argument("--prepare", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.prepare:
        prepare(options.data, options.prepare)
        return
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        subprocess.run([sys.executable, __file__, options.data, "--prepare", folder], check=True)
        report("small CSV", min((classify(folder / "small") for _ in range(3)), key=lambda result: result[1]))
        results = {}
        for form in ("CSV", "gzip", "Parquet", "JSON Lines"):
            for times in (1, TIMES):
                if form == "JSON Lines":
                    with subprocess.Popen(
                        ["cat", *[folder / "lines"] * times], stdout=subprocess.PIPE
                    ) as cat:
                        result = classify("-", cat.stdout)
                else:
                    result = classify(folder / f"{form}-{times}")
                results[form, times] = report(f"{form} x{times}", result)
        for times in (1, TIMES) if options.large_peer else (1,):
            theirs = report(
                f"pandas+XGBoost x{times}", measure(["-c", PEER, folder / f"CSV-{times}", folder])
            )
            ours = results["CSV", times]
            print(
                f"  Greywatch is {theirs[1] / ours[1]:.1f}x as fast, {theirs[2] / ours[2]:.1f}x by CPU time"
            )
    small_frames(options.data)


if __name__ == "__main__":
    main()
