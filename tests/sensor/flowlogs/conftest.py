import pytest

from tests.sensor.flowlogs.writers import Files


@pytest.fixture
def files(tmp_path):
    return Files(tmp_path)
