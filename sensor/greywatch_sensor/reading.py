"""Files in, record batches out: the one way in for captures, flow logs and captured NetFlow exports."""

import logging
from collections.abc import Iterator

import pyarrow as pa

from greywatch.errors import GreywatchError
from greywatch_sensor.captures.files import is_capture, read_frames
from greywatch_sensor.meter import FileMeter, Meter, MeterSettings
from greywatch_sensor.sources import Paths

_REMARKS = {
    "non_ip": "not IP",
    "undecodable": "undecodable",
    "duplicates": "duplicates",
    "ignored": "ignored",
    "wild_timestamps": "wild timestamps",
    "evictions": "connections ended early for lack of room",
}

log = logging.getLogger(__name__)


def is_traffic(head: bytes) -> bool:
    """Whether a file's first 64 kB, decompressed, are those of a capture or a flow log."""
    return is_capture(head)


class Reading:
    """One pass over some files, or over one open file."""

    def __init__(
        self, files: Paths, settings: MeterSettings | None = None, *, finals_only: bool = False
    ) -> None:
        self.damage: GreywatchError | None = None
        self._files = files
        self._meter = (FileMeter if finals_only else Meter)(settings, finals_only=finals_only)

    def __iter__(self) -> Iterator[pa.RecordBatch]:
        yield from self.until_damage()
        if self.damage:
            raise self.damage

    def until_damage(self) -> Iterator[pa.RecordBatch]:
        try:
            for frames in read_frames(self._files):
                yield from self._meter.feed(frames)
        except GreywatchError as error:
            self.damage = error
        if self.counters()["packets"]:
            yield from self._meter.flush()

    def counters(self) -> dict[str, int]:
        return self._meter.counters()

    def summary(self) -> str:
        counters = self.counters()
        remarks = "".join(
            f"; {counters[name]:,} {remark}" for name, remark in _REMARKS.items() if counters[name]
        )
        return f"{counters['packets']:,} packets, {counters['connections']:,} connections{remarks}"


def read_flows(files: Paths, settings: MeterSettings | None = None) -> Iterator[pa.RecordBatch]:
    reading = Reading(files, settings, finals_only=True)
    yield from reading
    if not reading.counters()["connections"]:
        yield reading._meter.empty_batch()
    log.info("%s", reading.summary())
