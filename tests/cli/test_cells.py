import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from greywatch.cli import cells, lines
from greywatch.cli.cells import NUMBER, TEXT, TIME, Column

both_ways = pytest.mark.parametrize("join", [cells.join_cells, lines.join_cells], ids=["arrow", "compiled"])


@both_ways
def test_cells_are_spelt_padded_and_joined(join):
    columns = [
        Column(TEXT, np.array([1, 0]), text="éab".encode(), ends=np.array([0, 2, 4])),
        Column(NUMBER, np.array([-1, 10_000_000]), 6),
        Column(TIME, np.array([0, 1_700_000_000_250]), 3),
    ]
    assert bytes(join(columns, ["<", "|", "|", ">\n"], [3, 1])).decode().splitlines() == [
        "<ab |-0.000001|1970-01-01T00:00:00.000Z>",
        "<é  |10|2023-11-14T22:13:20.250Z>",
    ]


@both_ways
@given(
    st.lists(st.integers(-(10**14), 10**14) | st.integers(0, 1000), min_size=1), st.sampled_from([0, 2, 6])
)
def test_numbers_read_back_exactly(join, numbers, decimals):
    printed = bytes(join([Column(NUMBER, np.array(numbers), decimals)], ["", "\n"], []))
    assert list(map(float, printed.split())) == [number / 10**decimals for number in numbers]
