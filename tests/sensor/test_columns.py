import numpy as np
import pytest

from greywatch_sensor.columns import split

INNER = np.dtype([("packets", np.int64), ("flags", np.uint8)], align=True)
ROW = np.dtype([("small", np.int8), ("src", INNER), ("share", np.float32), ("last", np.int16)])


@pytest.mark.parametrize("count", [0, 1, 7, 8, 200])
def test_each_field_is_what_numpy_reads(count):
    random = np.random.default_rng(count)
    table = random.integers(0, 256, count * ROW.itemsize, np.uint8).view(ROW)
    rows = np.arange(count)[::-1].copy()
    expected = {name: table[name] for name in ("small", "share", "last")}
    expected |= {f"src.{name}": table["src"][name] for name in INNER.names}
    for name, values in split(table, rows, tuple(expected)).items():
        assert (values.dtype, values.tobytes()) == (expected[name].dtype, expected[name][rows].tobytes())
        assert values.flags.aligned
