"""Which fields made a verdict: each in turn is redrawn as it is in a harmless record, and judged again."""

import numpy as np
from numpy.typing import NDArray

from greywatch.encoding import Images
from greywatch.records.arrays import fewer_rows
from greywatch.runtimes import Probabilities, Runtime

IMAGES_AT_ONCE = 1024  # each gives up to one variant a field
DECIMALS = 3
TINY = float(np.finfo(np.float32).tiny)


class Explainer:
    """`owners` names the field that each byte of an image shows; `harmless` is the image to move towards."""

    def __init__(self, runtime: Runtime, owners: NDArray[np.intp], harmless: Images) -> None:
        self._runtime = runtime
        self._harmless = harmless.reshape(-1)
        self._starts = np.flatnonzero(np.diff(owners, prepend=-1))
        self._used = len(owners)
        self._owned = np.zeros((len(self._starts), harmless.size), bool)  # [field, byte]
        self._owned[owners, np.arange(len(owners))] = True

    def attributions(self, images: Images) -> NDArray[np.float64]:
        """[record, field]: how far the log-odds of the record's label fall without that field's value.

        Log-odds, because a probability near 1 hardly moves when one of several reasons is taken away.
        """
        if not len(images):
            return np.empty((0, len(self._starts)))
        distinct, places = fewer_rows(images)
        starts = range(0, len(distinct), IMAGES_AT_ONCE)
        parts = [self._occlude(distinct[start : start + IMAGES_AT_ONCE]) for start in starts]
        return (np.concatenate(parts).round(DECIMALS) + 0.0)[places]  # + 0.0 turns -0 into 0

    def _occlude(self, images: Images) -> NDArray[np.float64]:
        flat = images.reshape(len(images), -1)
        differs = np.logical_or.reduceat((flat != self._harmless)[:, : self._used], self._starts, axis=1)
        rows, fields = np.nonzero(differs)  # a field that is harmless already has nothing to lose
        variants = np.where(self._owned[fields], self._harmless, flat[rows])
        distinct, places = fewer_rows(np.concatenate([flat, variants]))
        probabilities = self._runtime.run(distinct.reshape(-1, *images.shape[1:]))[places]
        whole, without = probabilities[: len(flat)], probabilities[len(flat) :]
        labels = whole.argmax(axis=1)
        attributions = np.zeros(differs.shape)
        attributions[rows, fields] = _log_odds(whole, labels)[rows] - _log_odds(without, labels[rows])
        return attributions


def _log_odds(probabilities: Probabilities, labels: NDArray[np.intp]) -> NDArray[np.float64]:
    """The other classes are summed, since 1 - p is 0 in float32 long before they are."""
    chosen = np.arange(probabilities.shape[1]) == labels[:, None]
    others = np.where(chosen, 0, probabilities).sum(axis=1, dtype=np.float64)
    return np.asarray(np.log((probabilities[chosen] + TINY) / (others + TINY)))
