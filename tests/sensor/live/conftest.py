import pytest

from benchmarks.lab import UnavailableError, open_lab


@pytest.fixture
def lab():
    try:
        with open_lab() as lab:
            yield lab
    except UnavailableError as error:
        pytest.skip(str(error))
