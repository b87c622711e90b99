"""`--follow`: a log that grows. Each line is delivered once, however the sensor ends.

A round's batches are saved with the place that it reached, in one file, before they go to the spool. So a
kill leaves either the old place and none of them, or the new one and all of them under their keys.
"""

import logging
import time
from collections import Counter
from pathlib import Path
from typing import Annotated

import msgspec
import pyarrow as pa

from greywatch.errors import FormatError, GreywatchError
from greywatch_sensor.feeds.feed import Feed
from greywatch_sensor.feeds.outlet import TICK_SECONDS, Outlet, cut
from greywatch_sensor.flowlogs import logs
from greywatch_sensor.flowlogs.flow import LOGS, ZEEK
from greywatch_sensor.flowlogs.meter import COUNTERS, FlowMeter
from greywatch_sensor.flowlogs.tail import Place, Tail, check_followable
from greywatch_sensor.flowlogs.zeek import Header
from greywatch_sensor.meter import MeterSettings
from greywatch_sensor.recognition import writer_of
from greywatch_sensor.remarks import Remarks
from greywatch_sensor.shipping.batches import Batch
from greywatch_sensor.shipping.shelf import write_whole

ROUND_BYTES = 16 << 20  # a backlog is taken this much at a time

_TELLING_LINES = 10  # so many with no sign of a log are something else
_DISK_RETRY_SECONDS = 1.0

log = logging.getLogger(__name__)


class Position(msgspec.Struct):
    path: str
    place: Place | None = None
    writer: str | None = None
    header: Header | None = None
    lines: Annotated[int, msgspec.Meta(ge=0)] = 0
    batches: list[Batch] = []  # that may not have reached the spool

    def __post_init__(self) -> None:
        if self.writer not in (None, *LOGS):
            raise ValueError("it names no kind of log")


class FollowFeed(Feed):
    keeps_spool = True

    def __init__(self, path: Path, metering: MeterSettings) -> None:
        check_followable(path)
        self._path, self._metering = path.absolute(), metering
        self._counters = Counter(dict.fromkeys(logs.COUNTERS + COUNTERS, 0))
        self._remarks = Remarks()
        self._reader: logs.LogReader | None = None
        self._meter: FlowMeter | None = None

    def counters(self) -> dict[str, int]:
        return dict(self._counters) | (self._meter.counters() if self._meter else {})

    @property
    def open_connections(self) -> int:
        return self._meter.open_connections if self._meter else 0

    def warm_up(self) -> None:
        FlowMeter.warm_up(ZEEK)

    def run(self, outlet: Outlet) -> bool:
        file, batcher = outlet.spool.folder / "position", outlet.batcher()
        position = self._load(file)
        if position.writer:
            self._start(position.writer, position.header, position.lines)
        tail = Tail(self._path, position.place)
        outlet.announce(
            f"following {self._path}" + f" from line {position.lines + 1:,}" * bool(position.place)
        )
        try:
            while self._deliver(position, file, outlet) and not outlet.stop.requests:
                records = self._round(tail, outlet)
                if tail.place.offset and tail.place != position.place:
                    position = Position(position.path, tail.place, batches=list(cut(batcher, records)))
                    if self._reader and self._meter:
                        position.writer, position.header, position.lines = (
                            self._meter.kind.name,
                            self._reader.header,
                            self._reader.lines,
                        )
                    if not _save(position, file, outlet):
                        break
        finally:
            tail.close()
        outlet.drain()
        return True

    def _round(self, tail: Tail, outlet: Outlet) -> list[pa.RecordBatch]:
        """The records of all the lines that come in the next few seconds."""
        records: list[pa.RecordBatch] = []
        size, deadline = 0, time.monotonic() + outlet.settings.round_seconds
        while size < ROUND_BYTES:
            is_last = outlet.stop.requests or time.monotonic() >= deadline
            if block := tail.read():
                size += len(block)
                records += self._take(block, starts_file=tail.starts_file)
            elif is_last:
                break
            else:
                outlet.sender.check()
                time.sleep(TICK_SECONDS)
            if is_last and len(block) < logs.BLOCK_BYTES // 2:
                break
        return [*records, *self._meter.end_round()] if self._meter else records

    def _take(self, block: bytes, starts_file: bool) -> list[pa.RecordBatch]:
        if not self._reader and (writer := writer_of(block)):
            self._start(writer)
        if not (self._reader and self._meter):
            lines = block.count(b"\n")
            problem = f"{self._path} is not a Zeek conn.log with its header or Suricata's EVE"
            if lines >= _TELLING_LINES:
                raise FormatError(problem)
            self._counters.update(lines=lines, bad_lines=lines)
            self._remarks.add(f"{problem}, so far")
            return []
        if starts_file:
            self._reader.lines = 0
        return list(self._meter.feed(self._reader.read(block)))

    def _start(self, writer: str, header: Header | None = None, lines: int = 0) -> None:
        self._reader = logs.LogReader(
            str(self._path), LOGS[writer], self._counters, self._remarks, header, lines
        )
        self._meter = FlowMeter(LOGS[writer], self._metering)

    def _load(self, file: Path) -> Position:
        try:
            position = msgspec.msgpack.decode(file.read_bytes(), type=Position)
        except FileNotFoundError:
            return Position(str(self._path))
        except (OSError, ValueError, msgspec.DecodeError) as error:
            log.warning("%s cannot be read (%s), so the log is read from its start", file, error)
            return Position(str(self._path))
        if position.path != str(self._path):
            raise GreywatchError(
                f"the spool {file.parent} follows {position.path}; give this log another --spool"
            )
        return position

    @staticmethod
    def _deliver(position: Position, file: Path, outlet: Outlet) -> bool:
        """False if the sensor was stopped first. The next run then delivers the rest."""
        if not position.batches:
            return True
        while position.batches and outlet.offer(position.batches[0]):
            del position.batches[0]
        return _save(position, file, outlet) and not position.batches


def _save(position: Position, file: Path, outlet: Outlet) -> bool:
    """The log can wait for a full disk. False if the sensor was stopped first."""
    content, warned = msgspec.msgpack.encode(position), False
    while True:
        try:
            write_whole(file, content)
        except OSError as error:
            if not warned:
                log.warning("cannot write %s: %s; the log waits", file, error.strerror)
            if outlet.stop.requests:
                return False
            warned = True
            time.sleep(_DISK_RETRY_SECONDS)
        else:
            return True
