"""Frames in, flow records out: decoder, fragments, connection table, windows, Arrow. It does no I/O."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, cycle
from typing import NamedTuple, Protocol

import numpy as np
import pyarrow as pa

from greywatch.ahead import Ahead
from greywatch.errors import GreywatchError
from greywatch.jit import Array
from greywatch_sensor.addresses import address_words
from greywatch_sensor.connections import CONNECTION
from greywatch_sensor.decode.block import Decoder, decode_block, pass_time
from greywatch_sensor.duplicates import new_recent
from greywatch_sensor.fragments import join_fragments, new_fragments
from greywatch_sensor.frames import FRAME, Frames, pack_frames
from greywatch_sensor.packets import COUNTERS, END, PACKET, SECOND, TICK
from greywatch_sensor.records import SCHEMAS, Recorder
from greywatch_sensor.settings import Exports, SensorSettings
from greywatch_sensor.table import MAX_CAPACITY, new_secret
from greywatch_sensor.timeline import LATEST, UNKNOWN, new_timeline
from greywatch_sensor.tracking.tracker import new_tracker, track

Inspect = Callable[[Array, Array], None]

MAX_BATCH_ROWS = 8192

_BATCHES_AHEAD = 4
_PACKET_ROWS = 8192  # at each stage; fewer would stay in a nearer cache, but wait more often for the GIL


@dataclass(frozen=True)
class MeterSettings:
    max_connections: int = SensorSettings.max_connections
    max_half_open: int = 32_768  # unanswered connections kept after their first report
    max_datagrams: int = 16_384  # fragmented ones being followed
    key_by_vlan: bool = False
    # Seconds within which an identical packet is a copy; 0 keeps them all.
    duplicate_window: float = SensorSettings.duplicate_window
    first_flow_id: int = 0
    schemas: tuple[str, ...] = tuple(SCHEMAS)  # whose features the records carry
    for_watch: bool = False  # addresses are 16 bytes, not text, and revisions with no news are left out
    ignore: tuple[tuple[str, int], ...] = ()  # TCP endpoints, as (address, port)
    exports: Exports = Exports.auto  # for a `Reading`; a meter alone sees only packets

    def __post_init__(self) -> None:
        for name, low, high in (
            ("max_connections", 2, MAX_CAPACITY),
            ("max_half_open", 0, MAX_CAPACITY),
            ("max_datagrams", 2, MAX_CAPACITY),
            ("duplicate_window", 0, 1),
            ("first_flow_id", 0, (1 << 63) - (1 << 40)),
        ):
            if not low <= getattr(self, name) <= high:
                raise GreywatchError(f"{name} is {getattr(self, name)}; it must be from {low} to {high}")


class Metering(Protocol):
    """What every source of records tells of itself."""

    def counters(self) -> dict[str, int]: ...

    @property
    def open_connections(self) -> int: ...


class Meter:
    """Use it from one thread at a time. `feed` and `advance` have done their work when they return.

    With `finals_only`, the revisions of open connections are left out. `inspect` sees the decoded packets
    and their block before the connection table does.
    """

    def __init__(
        self,
        settings: MeterSettings | None = None,
        *,
        finals_only: bool = False,
        inspect: Inspect | None = None,
    ) -> None:
        settings = settings or MeterSettings()
        self._inspect = inspect
        self._finals_only, self._news_only = finals_only, settings.for_watch
        self._counters = np.zeros(1, COUNTERS)[0]
        self._decoder = Decoder(
            np.zeros(_PACKET_ROWS, PACKET),
            new_timeline(),
            new_recent(round(settings.duplicate_window * SECOND)),
            _endpoints(settings.ignore),
            bool(settings.key_by_vlan),
            new_secret(),
            self._counters,
        )
        self._fragments = new_fragments(settings.max_datagrams, _PACKET_ROWS, self._counters)
        self._tracker = new_tracker(
            settings.max_connections,
            settings.max_half_open,
            settings.first_flow_id,
            MAX_BATCH_ROWS,
            self._counters,
        )
        self._recorder = Recorder(settings.schemas, settings.max_connections, (), settings.for_watch)
        self._held: Frames | None = None  # a frame whose jump in time the next one must confirm
        self._reported = 0
        self._batches: list[pa.RecordBatch] = []

    def feed(self, frames: Frames, *, full_only: bool = False) -> Iterator[pa.RecordBatch]:
        """Meter a block. Nothing refers to its memory afterwards.

        With `full_only`, records that do not fill a batch wait for a later call: each costs a millisecond.
        """
        if len(frames.index):
            self._release(int(frames.index["time"][0]))
            self._decode(frames, UNKNOWN)
        return self._collect(full_only)

    def advance(self, time_ns: int) -> Iterator[pa.RecordBatch]:
        """Let time pass on a quiet link. Every frame from before `time_ns` should have been fed."""
        self._release(time_ns)
        pass_time(self._decoder.timeline, _bounded(time_ns))
        self._batches += self._signal(TICK)
        return self._collect()

    def settle(self) -> None:
        """No more frames will come, so believe the last one's time."""
        if self._held:
            self._release(int(self._held.index["time"][0]))

    def flush(self) -> Iterator[pa.RecordBatch]:
        """Give every connection its final record. It works as it is read, so a full table is never copied."""
        self.settle()
        yield from self._collect()
        yield from self._signal(END)
        yield from self._collect()

    def counters(self) -> dict[str, int]:
        """Totals that only grow. `packets` is the sum of those named in `packets.FATES`."""
        return dict(zip(COUNTERS.names or (), self._counters.item(), strict=True))

    @property
    def open_connections(self) -> int:
        return int(self._tracker.table.usage["size"])

    def empty_batch(self) -> pa.RecordBatch:
        """No records, in the columns and types that every batch has."""
        return self._recorder.records(self._tracker.reports[:0])

    @classmethod
    def warm_up(cls) -> None:
        """Compile or load every stage now, so that a live capture loses no packets while that happens."""
        meter = cls(MeterSettings(max_connections=2, max_datagrams=2))
        meter.feed(pack_frames([(b"", 0, 0, 1)]))
        meter.advance(0)
        meter.empty_batch()

    def _release(self, following: int) -> None:
        held, self._held = self._held, None
        if held:
            self._decode(held, _bounded(following))

    def _decode(self, frames: Frames, following: int) -> None:
        data, index = _read_only(frames.data, np.dtype(np.uint8)), _read_only(frames.index, FRAME)
        position = 0
        while position < len(index):
            position, rows = decode_block(self._decoder, data, index, position, following)
            if not rows:
                offset, captured, length, time, link = index[position].item()
                self._held = pack_frames([(data[offset : offset + captured].tobytes(), length, time, link)])
                return
            if self._inspect:
                self._inspect(self._decoder.packets[:rows], data)
            self._batches += self._track(self._decoder.packets[:rows], data)

    def _signal(self, kind: int) -> Iterator[pa.RecordBatch]:
        packets = np.zeros(1, PACKET)
        packets["kind"], packets["clock"] = kind, self._decoder.timeline["clock"]
        return self._track(packets, np.frombuffer(b"", np.uint8))

    def _track(self, packets: Array, data: Array) -> Iterator[pa.RecordBatch]:
        packets = self._fragments.packets[: join_fragments(self._fragments, packets)]
        position = 0
        while position < len(packets):
            position, self._reported = track(self._tracker, packets, data, position, self._reported)
            if self._reported == MAX_BATCH_ROWS:
                yield from self._make_batch()

    def _make_batch(self) -> Iterator[pa.RecordBatch]:
        reports, self._reported = self._tracker.reports[: self._reported], 0
        yield from self._records(reports)

    def _records(self, reports: Array) -> Iterator[pa.RecordBatch]:
        if len(batch := self._recorder.records(reports, self._finals_only, self._news_only)):
            yield batch

    def _collect(self, full_only: bool = False) -> Iterator[pa.RecordBatch]:
        if self._reported and not full_only:
            self._batches += self._make_batch()
        batches, self._batches = self._batches, []
        return iter(batches)


class _Handover(NamedTuple):
    thread: ThreadPoolExecutor
    ahead: Ahead[list[pa.RecordBatch]]
    buffers: Iterator[Array]


class FileMeter(Meter):
    """For files, where throughput matters and delay does not. It gives the same records as `Meter`.

    The windows run on a second thread, still in order, so batches lag a little until `flush`.
    """

    @cached_property
    def _windows(self) -> _Handover:
        # The table fills one buffer while the windows read those before it.
        buffers = [np.zeros(MAX_BATCH_ROWS, CONNECTION) for _ in range(_BATCHES_AHEAD + 1)]
        return _Handover(ThreadPoolExecutor(1, "windows"), Ahead(_BATCHES_AHEAD), cycle(buffers))

    def flush(self) -> Iterator[pa.RecordBatch]:
        yield from super().flush()
        yield from chain.from_iterable(self._windows.ahead.finish())

    def _records(self, reports: Array) -> Iterator[pa.RecordBatch]:
        thread, ahead, buffers = self._windows
        self._tracker = self._tracker._replace(reports=next(buffers))
        batches = super()._records(reports)  # lazy, so the work is done where it is read
        return chain.from_iterable(ahead.add(thread.submit(lambda: list(batches))))


def _bounded(time_ns: int) -> int:
    return min(max(int(time_ns), 0), LATEST)


def _read_only(array: Array, dtype: np.dtype) -> Array:
    """One type for every caller's arrays, since each other type would be compiled afresh."""
    view = np.require(array, dtype, ["C", "A"]).view()
    view.flags.writeable = False
    return view


def _endpoints(ignore: tuple[tuple[str, int], ...]) -> Array:
    try:
        rows = [(*address_words(address), port) for address, port in ignore]
    except ValueError as error:
        raise GreywatchError(f"an endpoint to ignore needs an IP address: {error}") from None
    return np.array(rows, np.int64).reshape(-1, 3)
