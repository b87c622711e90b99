"""The public data sets and captures, which are no part of the repository."""

import csv
import os
from pathlib import Path

DATA = Path(os.environ.get("GREYWATCH_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))


def captures(split, kind):
    """The manifest's rows for the `attack` or `benign` captures of a split."""
    with (DATA / "MANIFEST.tsv").open() as file:
        rows = csv.DictReader(file, delimiter="\t")
        return [row for row in rows if row["split"] == split and row["path"].startswith(f"captures/{kind}/")]
