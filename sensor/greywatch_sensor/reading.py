"""Files in, record batches out: the one way in for captures, flow logs and captured NetFlow exports."""

import logging
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import replace
from itertools import islice
from typing import TYPE_CHECKING

import pyarrow as pa

from greywatch.errors import FormatError, GreywatchError
from greywatch.records.streams import HEAD_BYTES
from greywatch_sensor.captures import files as captures
from greywatch_sensor.flowlogs import logs
from greywatch_sensor.flowlogs.flow import LOGS, NETFLOW, Kind
from greywatch_sensor.flowlogs.meter import FlowMeter
from greywatch_sensor.meter import FileMeter, Meter, Metering, MeterSettings
from greywatch_sensor.netflow.captured import ExportFinder
from greywatch_sensor.netflow.collector import Collector
from greywatch_sensor.recognition import MAGIC_BYTES, is_capture, writer_of
from greywatch_sensor.records import UNSEEN, schemas_measuring
from greywatch_sensor.remarks import Remarks, summary_of
from greywatch_sensor.settings import Exports
from greywatch_sensor.sources import Paths, Source, sources_of

if TYPE_CHECKING:
    from greywatch.detector import Detector

_IDS_A_METER = 1 << 38
_GLANCES = 256  # blocks searched for a log's first flow, since EVE may start with other events

log = logging.getLogger(__name__)


class Reading:
    """One pass over some files, or over one open file. Iterate it for their records.

    Files of one kind are one stream. Each kind has its own windows, so that two views of the same traffic do
    not add up. `needs` are fields that may not be missing, and `waiting` is entered around each read.
    `before_capture` is called within it, when a file has proved to be a capture.
    """

    def __init__(
        self,
        files: Paths,
        settings: MeterSettings | None = None,
        *,
        finals_only: bool = False,
        needs: Collection[str] = (),
        waiting: Callable[[], AbstractContextManager[None]] = nullcontext,
        before_capture: Callable[[], None] = lambda: None,
    ) -> None:
        self.damage: GreywatchError | None = None
        self._files, self._finals_only, self._waiting = files, finals_only, waiting
        self._before_capture = before_capture
        self._settings = settings or MeterSettings()
        self._lacking = sorted(UNSEEN.intersection(needs))
        self._counters: Counter[str] = Counter()
        self._export_remarks = Remarks(held=True)
        self._collector = Collector(self._counters, self._export_remarks)
        exports = self._settings.exports
        self._only_exports = exports is Exports.only
        self._finder = ExportFinder(self._collector.add, only=self._only_exports)
        inspect = None if exports is Exports.ignore else self._finder
        may_lag = finals_only or self._settings.for_watch
        self._meter = (FileMeter if may_lag else Meter)(settings, finals_only=finals_only, inspect=inspect)
        self._flow_meters: dict[Kind, FlowMeter] = {}

    def __iter__(self) -> Iterator[pa.RecordBatch]:
        """If a file is damaged, the records read so far come before the error."""
        yield from self.until_damage()
        if self.damage:
            raise self.damage

    def until_damage(self) -> Iterator[pa.RecordBatch]:
        """The same records. An error is left in `damage`."""
        for batches in self.blocks():
            yield from batches
        yield from self.flush()

    def blocks(self) -> Iterator[Iterator[pa.RecordBatch]]:
        """The records that each block of input lets go. A damaged file keeps no other from being read."""
        try:
            for source in self._each(sources_of(self._files, _first_time)):
                try:
                    with self._waiting():
                        if not (kind := _kind_of(source)):
                            self._before_capture()
                    yield from self._read_log(source, kind) if kind else self._read_capture(source)
                except FormatError as error:
                    self._note(error)
        except GreywatchError as error:
            self._note(error)
        self._meter.settle()
        yield self._exported()
        self._check_exports()

    def flush(self) -> Iterator[pa.RecordBatch]:
        """The final records of what is still open."""
        if self._meter.counters()["packets"]:
            yield from self._meter.flush()
        for meter in self._flow_meters.values():
            yield from meter.flush()

    def counters(self) -> dict[str, int]:
        """The meter's, and those of the flow sources that were met."""
        totals = Counter(self._counters)
        for meter in self._meters():
            totals.update(meter.counters())
        return dict(totals)

    @property
    def open_connections(self) -> int:
        return sum(meter.open_connections for meter in self._meters())

    def summary(self) -> str:
        """One line on what was read, and what was set aside."""
        hidden = "; the exports were not judged as packets" * (self._finder.hidden > 0)
        return summary_of(self.counters()) + hidden

    def empty_batch(self) -> pa.RecordBatch:
        return self._meter.empty_batch()

    def _meters(self) -> list[Metering]:
        return [self._meter, *self._flow_meters.values()]

    def _read_capture(self, source: Source) -> Iterator[Iterator[pa.RecordBatch]]:
        for frames in self._each(captures.frames_in(source)):
            yield self._meter.feed(frames, full_only=not source.is_live)
            yield self._exported()

    def _exported(self) -> Iterator[pa.RecordBatch]:
        for flows in self._collector.flows():
            self._export_remarks.release()
            if self._lacking:
                self.damage = self.damage or self._cannot_supply(NETFLOW)
            else:
                yield from self._flow_meter(NETFLOW).feed(flows)

    def _read_log(self, source: Source, kind: Kind) -> Iterator[Iterator[pa.RecordBatch]]:
        if self._lacking:
            raise self._cannot_supply(kind)
        remarks = Remarks(held=True)
        for flows in self._each(logs.flows_in(source, kind, self._counters, remarks, logs.BLOCK_BYTES)):
            if len(flows):
                remarks.release()
                yield self._flow_meter(kind).feed(flows)

    def _flow_meter(self, kind: Kind) -> FlowMeter:
        if kind not in self._flow_meters:
            first_id = self._settings.first_flow_id + _IDS_A_METER * (len(self._flow_meters) + 1)
            settings = replace(self._settings, first_flow_id=first_id)
            self._flow_meters[kind] = FlowMeter(kind, settings, finals_only=self._finals_only)
        return self._flow_meters[kind]

    def _check_exports(self) -> None:
        self._collector.give_up()
        only = self._only_exports and self._meter.counters()["packets"]
        is_all = only or (self._finder.hidden and not self._finder.has_talk)
        if is_all and NETFLOW not in self._flow_meters and not self.damage:
            cause = self._export_remarks.first or "it has no flow record"
            self.damage = FormatError(
                f"the capture has no usable NetFlow or IPFIX: {cause}; --exports ignore reads its packets"
            )

    def _cannot_supply(self, kind: Kind) -> FormatError:
        return FormatError(
            f'the model needs "{self._lacking[0]}", which {kind.name} records do not have; use "live"'
        )

    def _note(self, error: GreywatchError) -> None:
        if self.damage:
            log.warning("%s", error)
        self.damage = self.damage or error

    def _each[Item](self, items: Iterator[Item]) -> Iterator[Item]:
        while True:
            with self._waiting():
                item = next(items, None)
            if item is None:
                return
            yield item


def reading_for(detector: Detector, files: Paths, settings: MeterSettings | None = None) -> Reading:
    """With what a detector needs, and the `live` fields, which the incident rules read whatever the model."""
    mask = detector.manifest.mask
    schemas = ("live", *schemas_measuring(mask, detector.name))
    needs = [field.name for field in detector.manifest.schema.select(mask) if not field.nullable]
    return Reading(files, replace(settings or MeterSettings(), schemas=schemas), needs=needs)


def read_flows(files: Paths, settings: MeterSettings | None = None) -> Iterator[pa.RecordBatch]:
    """One final record for each connection, and a line in the log. With none, it gives an empty batch."""
    reading = Reading(files, settings, finals_only=True)
    yield from reading
    if not reading.counters()["connections"]:
        yield reading.empty_batch()
    log.info("%s", reading.summary())


def _kind_of(source: Source) -> Kind | None:
    """None for a capture. A pipe is read no further than it takes to tell."""
    head = source.head(MAGIC_BYTES)
    if is_capture(head):
        return None
    size = MAGIC_BYTES
    while not (writer := writer_of(head)) and len(head) == size < HEAD_BYTES:
        head = source.head(size := 2 * size)
    if not writer:
        raise captures.unknown_format(
            head, source.name, "a pcap or pcapng capture, a Zeek conn.log with its header or Suricata's EVE"
        )
    return LOGS[writer]


def _first_time(source: Source) -> int:
    with suppress(FormatError):  # which is reported when the file is read
        if not (kind := _kind_of(source)):
            return captures.first_time(source)
        for flows in islice(logs.flows_in(source, kind, Counter(), Remarks(held=True), HEAD_BYTES), _GLANCES):
            if ends := sorted(flows["connection"]["last"][:3].tolist()):
                return int(ends[len(ends) // 2])  # so that one wild time does not decide
    return 0
