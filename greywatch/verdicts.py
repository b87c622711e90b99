"""What a model made of a batch of records."""

from dataclasses import dataclass, field
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from greywatch.records.arrays import from_numpy, from_strings
from greywatch.runtimes import Probabilities

if TYPE_CHECKING:
    import pandas as pd

DECIMALS = 6  # float32 has no more
LAYOUTS = 32


@dataclass(frozen=True, slots=True)
class Verdicts:
    classes: tuple[str, ...]
    labels: NDArray[np.intp]  # places in `classes`
    confidence: NDArray[np.float64]
    probabilities: Probabilities
    attributions: dict[str, NDArray[np.float64]] = field(default_factory=dict)  # by field, where asked for

    @classmethod
    def of(cls, classes: tuple[str, ...], probabilities: Probabilities) -> Verdicts:
        labels = probabilities.argmax(axis=1)
        return cls(classes, labels, rounded(probabilities[np.arange(len(labels)), labels]), probabilities)

    @classmethod
    def join(cls, parts: list[Verdicts]) -> Verdicts:
        if len(parts) == 1:
            return parts[0]
        return cls(
            parts[0].classes,
            np.concatenate([part.labels for part in parts]),
            np.concatenate([part.confidence for part in parts]),
            np.concatenate([part.probabilities for part in parts]),
            {
                name: np.concatenate([part.attributions[name] for part in parts])
                for name in parts[0].attributions
            },
        )

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: slice | NDArray[Any]) -> Verdicts:
        if isinstance(rows, slice) and rows == slice(None):
            return self
        attributions = {name: column[rows] for name, column in self.attributions.items()}
        return Verdicts(
            self.classes, self.labels[rows], self.confidence[rows], self.probabilities[rows], attributions
        )

    def counts(self, rows: NDArray[Any] | None = None) -> list[int]:
        """How many of these verdicts, or of all, each class has."""
        labels = self.labels if rows is None else self.labels[rows]
        counts: list[int] = np.bincount(labels, minlength=len(self.classes)).tolist()
        return counts

    def are_attacks(self, normal_class: str) -> NDArray[np.bool_]:
        return self.labels != self.classes.index(normal_class)  # type: ignore[no-any-return]

    def columns(self, probabilities: bool) -> dict[str, NDArray[Any]]:
        """`confidence`, on request `p_<class>` for each class, and any `attribution_<field>`."""
        columns = {"confidence": self.confidence}
        if probabilities:
            columns |= {
                f"p_{name}": p for name, p in zip(self.classes, rounded(self.probabilities).T, strict=True)
            }
        return columns | {f"attribution_{name}": column for name, column in self.attributions.items()}

    def to_arrow(self, probabilities: bool = False) -> pa.RecordBatch:
        numbers = self.columns(probabilities)
        schema, classes = _arrow_layout(self.classes, tuple(numbers))
        labels = pa.DictionaryArray.from_arrays(from_numpy(self.labels.astype(np.int16)), classes, safe=False)
        return pa.RecordBatch.from_arrays([labels, *map(from_numpy, numbers.values())], schema=schema)

    def to_frame(self, probabilities: bool, like: Any) -> pd.DataFrame:
        """With the index of `like`, if that is a DataFrame."""
        import pandas as pd
        from pandas.api.internals import create_dataframe_from_blocks

        numbers = self.columns(probabilities)
        names, classes = _pandas_layout(self.classes, tuple(numbers))
        labels = pd.Categorical.from_codes(self.labels, dtype=classes, validate=False)
        # The constructor takes longer than all the rest of a small call.
        blocks = [(labels, np.arange(1)), (np.array(list(numbers.values())), np.arange(1, len(names)))]
        index = like.index if isinstance(like, pd.DataFrame) else pd.RangeIndex(len(self))
        return create_dataframe_from_blocks(blocks, index.view(), names.view())


@lru_cache(LAYOUTS)
def _arrow_layout(classes: tuple[str, ...], numbers: tuple[str, ...]) -> tuple[pa.Schema, pa.Array]:
    types = {"label": pa.dictionary(pa.int16(), pa.string())} | dict.fromkeys(numbers, pa.float64())
    return pa.schema(types), from_strings(classes)


@lru_cache(LAYOUTS)
def _pandas_layout(
    classes: tuple[str, ...], numbers: tuple[str, ...]
) -> tuple[pd.Index, pd.CategoricalDtype]:
    import pandas as pd

    return pd.Index(["label", *numbers]), pd.CategoricalDtype(classes)


def rounded(probabilities: Probabilities) -> NDArray[np.float64]:
    return probabilities.astype(np.float64).round(DECIMALS)
