"""What is left of a capture's connections in a Zeek log or a NetFlow export, for training on those too."""

from collections.abc import Iterator
from enum import StrEnum

import numpy as np
import pyarrow as pa

from greywatch import live
from greywatch.jit import Array
from greywatch_sensor.connections import CONTENT, OPEN
from greywatch_sensor.meter import Meter, MeterSettings
from greywatch_sensor.packets import ACK, SYN, TCP
from greywatch_sensor.records import UNSEEN, Recorder

SETTINGS = MeterSettings(schemas=(live.SCHEMA.name,))


class View(StrEnum):
    packets = "packets"
    zeek = "zeek"
    netflow = "netflow"


class FlowLogMeter(Meter):
    """Keeps each connection's final report only, as a flow log does."""

    def __init__(self) -> None:
        super().__init__(SETTINGS)
        self.finals: list[Array] = []

    def _records(self, reports: Array) -> Iterator[pa.RecordBatch]:
        self.finals.append(reports[reports["ending"] != OPEN])
        return iter(())

    def records(self, view: View, rng: np.random.Generator) -> pa.RecordBatch:
        """The log's rows in order of start, through the sensor's own windows."""
        reports = np.concatenate(self.finals)
        reports = reports.take(np.argsort(reports["flow_id"]))
        reports["revision"], reports["clock"], reports["unreachable"] = 0, reports["began"], False
        reports["content"] = np.zeros((), CONTENT)
        if view is View.netflow:
            _blur(reports, int(rng.choice([20, 32])))
        return Recorder(SETTINGS.schemas, 0, UNSEEN).records(reports)


def _blur(reports: Array, tcp_header: int) -> None:
    """NetFlow has each direction's flags only as a union, and its bytes only with their headers."""
    is_tcp, src = reports["protocol"] == TCP, reports["src"]
    reports["first_flags"] = np.where(src["flags"] & SYN, src["flags"] & ~np.uint8(ACK | 0x0D), src["flags"])
    for side in (src, reports["dst"]):
        error = (tcp_header - 20) * side["packets"] * (is_tcp & (side["bytes"] > 0))
        side["bytes"] += error
