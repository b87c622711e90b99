"""`greywatch classify`, as a whole process, on each form of KDD99's training file, once and ten times over.

python benchmarks/classify_files.py
"""

import gzip
import subprocess
import tempfile
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet
import workload
from processes import GREYWATCH, run


def report(title, file, stdin=None):
    result = run([*GREYWATCH, "classify", file, "--format", "csv", "--device", "cpu"], stdin)
    print(
        f"{title:16} {result.wall:6.2f} s {result.cpu:6.2f} s of CPU {result.megabytes:6.0f} MB", flush=True
    )


def main():
    packed, (frame, labels) = workload.TRAINING.read_bytes(), workload.read(workload.TRAINING)
    frame["label"] = labels
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "records")
        for times in (1, 10):
            for form, content in (("CSV", gzip.decompress(packed)), ("gzip", packed)):
                path.write_bytes(content * times)
                report(f"{form} x{times}", path)
            pyarrow.parquet.write_table(pa.concat_tables([pa.Table.from_pandas(frame)] * times), path)
            report(f"Parquet x{times}", path)
            frame.to_json(path, orient="records", lines=True)
            # Ten times the JSON Lines would be 4 GB on disk, so they come through a pipe.
            with subprocess.Popen(["cat", *[path] * times], stdout=subprocess.PIPE) as cat:
                report(f"JSON Lines x{times}", "-", cat.stdout)


if __name__ == "__main__":
    main()
