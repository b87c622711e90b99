from tests.sensor.flowlogs.conftest import files

__all__ = ["files"]
