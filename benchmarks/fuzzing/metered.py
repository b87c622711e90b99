"""What must hold of a meter's records, whatever it was fed."""

import numpy as np
import pyarrow as pa

from greywatch import kdd99, live
from greywatch.jit import jit
from greywatch.machine import be32
from greywatch_sensor.frames import Frames
from greywatch_sensor.meter import Meter, MeterSettings
from greywatch_sensor.packets import FATES

SMALL = MeterSettings(max_connections=64, max_half_open=8, max_datagrams=4, key_by_vlan=True)


def check_frames(blocks: list[Frames]) -> dict[str, int]:
    """Meters them, and gives the counters."""
    meter = Meter(SMALL)
    batches = [batch for frames in blocks for batch in meter.feed(frames)] + list(meter.flush())
    table, counters = pa.Table.from_batches(batches, meter.empty_batch().schema), meter.counters()
    final = table.filter(table["final"])
    assert counters["packets"] == sum(len(frames.index) for frames in blocks) == sum(map(counters.get, FATES))
    assert (
        counters["metered"] == final["src_packets"].to_numpy().sum() + final["dst_packets"].to_numpy().sum()
    )
    check_records(table, counters["connections"])
    return counters


def check_records(table: pa.Table, connections: int) -> None:
    table.validate(full=True)
    finals = table.filter(table["final"])["flow_id"].to_pylist()
    assert len(finals) == len(set(finals)) == connections
    for field in (*kdd99.SCHEMA.fields, *live.SCHEMA.fields):
        if field.kind != "category":
            values, high = (
                table[field.name].drop_null().to_numpy(),
                1 if field.kind == "boolean" else field.high or np.inf,
            )
            assert ((values >= 0) & (values <= high)).all(), field.name


@jit
def read_word(data, at):
    return be32(data, at)


def bounds_are_checked() -> bool:
    try:
        read_word(np.zeros(8, np.uint8), 5)
    except IndexError:
        return True
    return False
