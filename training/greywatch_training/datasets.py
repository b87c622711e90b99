"""The data sets that are known by their columns: their classes, and the settings that suit them."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from msgspec.structs import replace

from greywatch import kdd99, live, unsw
from greywatch.records.columns import match_columns
from greywatch.records.rules import fold
from greywatch.schema import Field, Schema
from greywatch_training import kdd99_labels


class DataSet(NamedTuple):
    name: str
    schema: Schema
    classes: tuple[str, ...]
    marks: tuple[str, ...] = ()  # further columns that it is known by
    # Changes to the VGG16's recipe. They were chosen on the training file alone.
    settings: Mapping[str, Any] = {}

    @property
    def columns(self) -> list[str | Field]:
        return [*self.schema.fields, *self.marks]


UNSW = DataSet(
    "UNSW-NB15",
    unsw.SCHEMA,
    unsw.CLASSES,
    settings={
        "min_features": 32,
        "max_features": 36,
        "teacher": True,
        "passes": 60,
        "count_repeats": True,
        "class_power": 0.2,
        "hard_share": 0.0,
        "variant_weight": 0.0,
        "even_odds": True,
        "rare_boost": 0.35,
    },
)
KNOWN = (
    DataSet("NSL-KDD", kdd99.SCHEMA, kdd99.CLASSES, ("difficulty",), {"rare_boost": 0.5, "caution": -3.0}),
    DataSet("KDD99", kdd99.SCHEMA, kdd99.CLASSES),
    DataSet("live", live.SCHEMA, kdd99.CLASSES),
    UNSW,
    UNSW._replace(
        schema=replace(unsw.SCHEMA, fields=tuple(f for f in unsw.SCHEMA.fields if f.name != "rate"))
    ),
)

CLASS_OF = kdd99_labels.CLASS_OF | {fold(name): name for name in unsw.CLASSES} | {"backdoors": "Backdoor"}

UNSW_ROWS = {"train": 175_341, "test": 82_332}


def recognise(columns: list[str]) -> DataSet | None:
    return next((k for k in KNOWN if len(match_columns(columns, k.columns)) == len(k.columns)), None)


def class_of(label: str) -> str | None:
    """The class of a known attack's name, with or without KDD99's trailing dot."""
    return CLASS_OF.get(fold(label).removesuffix("."))


def swapped_unsw_file(name: str, rows: int) -> str | None:
    """A warning, if the file is named for one of the official two and is as long as the other."""
    for claimed, actual in (("train", "test"), ("test", "train")):
        if claimed in name.lower() and actual not in name.lower() and rows == UNSW_ROWS[actual]:
            return (
                f"{name} has {rows:,} rows, so it is UNSW-NB15's official {actual}ing set. "
                "Many copies have the two files' names swapped."
            )
    return None
