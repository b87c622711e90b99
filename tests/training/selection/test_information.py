import numpy as np
import pytest
from sklearn.metrics import mutual_info_score

from greywatch.encoding import FieldTable
from greywatch_training.examples import Examples
from greywatch_training.recipe import Recipe
from greywatch_training.selection.information import mutual_information, rank_by_information


def test_mutual_information_is_scikit_learns():
    rng = np.random.default_rng(0)
    first = rng.integers(0, 5, 400)
    second = (first + rng.integers(0, 3, 400)) * 40
    assert mutual_information(first, second) == pytest.approx(mutual_info_score(first, second))


@pytest.mark.parametrize(("redundancy", "order"), [(0, [0, 1, 2, 3]), (0.5, [0, 2, 1, 3])])
def test_the_penalty_passes_over_a_copy_of_the_best_feature(redundancy, order):
    # The class is two fair bits. One is seen whole, twice (0.69 nats); the other through noise (0.49).
    rng, count = np.random.default_rng(0), 4000
    first, second, noise = rng.integers(0, 2, (3, count))
    blurred = second ^ (rng.random(count) < 0.05)
    codes = (200 * np.column_stack([first, first, blurred, noise])).astype(np.uint8)
    tables, once = tuple(map(FieldTable, "abcd")), np.ones(count, np.int64)
    examples = Examples(
        tables, codes, 2 * first + second, once, tuple("wxyz"), {}, frozenset(), np.arange(count)
    )
    assert list(rank_by_information(examples, np.ones(4, bool), Recipe(redundancy=redundancy))) == order
