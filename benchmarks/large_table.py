"""Trains on a generated table of CICIDS2017's size and shape, and gives the time and the peak memory.

    python benchmarks/large_table.py FOLDER [--rows 2830743] [-- OPTIONS FOR greywatch train]

It has eight files of 79 columns, with padded names, one name twice, a repeated header, `BENIGN`, rare
classes, Infinity and NaN. The values are made up, so the bundle's scores say nothing of that data set.
"""

import argparse
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
from processes import GREYWATCH, run

FILES = 8
CLASSES = {
    "BENIGN": 2_273_097,
    "DoS Hulk": 231_073,
    "PortScan": 158_930,
    "DDoS": 128_027,
    "DoS GoldenEye": 10_293,
    "FTP-Patator": 7938,
    "SSH-Patator": 5897,
    "DoS slowloris": 5796,
    "DoS Slowhttptest": 5499,
    "Bot": 1966,
    "Web Attack Brute Force": 1507,
    "Web Attack XSS": 652,
    "Infiltration": 36,
    "Sql Injection": 21,
    "Heartbleed": 11,
}
FLAGS, COUNTS, MEANS = 20, 28, 26  # columns of 0 or 1, of whole numbers, and of fractions
CENTRES = np.random.default_rng(0).normal(4, 1.5, (len(CLASSES), FLAGS + COUNTS + MEANS))


def write_file(path, rows, rng):
    sizes = np.array(list(CLASSES.values()))
    labels = rng.choice(len(sizes), rows, p=sizes / sizes.sum())
    flags, counts, means = np.split(np.exp(rng.normal(CENTRES[labels], 1.5)).T, [FLAGS, FLAGS + COUNTS])
    instant = rng.random(rows) < 0.001  # a flow of no duration has no rate
    rate = np.where(
        instant, np.where(rng.random(rows) < 0.5, "Infinity", "NaN"), means[0].round(4).astype(str)
    )
    columns = [
        (" Destination Port", rng.integers(1, 65536, rows)),
        *((f" Flag {number} Count", (column > 100).astype(int)) for number, column in enumerate(flags)),
        *((f" Total {number}", column.astype(int)) for number, column in enumerate(counts)),
        *((f" Mean {number}", column.round(6)) for number, column in enumerate(means)),
        ("Flow Bytes/s", rate),
        *[(" Fwd Header Length", 20 * counts[0].astype(int))] * 2,
        (" Label", np.array(list(CLASSES))[labels]),
    ]
    names, arrays = zip(*columns, strict=True)
    table = pa.table(list(arrays), names=list(names))
    with path.open("wb") as file:
        for half in (table[: rows // 2], table[rows // 2 :]):
            file.write(",".join(names).encode() + b"\n")
            pyarrow.csv.write_csv(
                half, file, pyarrow.csv.WriteOptions(include_header=False, quoting_style="none")
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rows", type=int, default=sum(CLASSES.values()))
    options, for_train = parser.parse_known_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    paths = [options.folder / f"{options.rows}-rows-{number}.csv" for number in range(FILES)]
    for number, path in enumerate(paths):
        if not path.exists():
            write_file(path, -(-options.rows // FILES), np.random.default_rng([1, number]))
    command = [*GREYWATCH, "train", *paths, "--out", options.folder / "bundle"]
    done = run([*command, *(word for word in for_train if word != "--")])
    size = sum(path.stat().st_size for path in paths) / 1e9
    print(f"{size:.2f} GB of CSV: {done.wall:.0f} s, peak {done.megabytes / 1000:.2f} GB")


if __name__ == "__main__":
    main()
