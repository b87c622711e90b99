from greywatch_sensor.reading import read_flows

__all__ = ["read_flows"]
