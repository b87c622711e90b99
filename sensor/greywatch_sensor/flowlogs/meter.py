"""Flow records in, the sensor's records out: put in order of start, paired, and passed through the windows.

It does no I/O. A source writes a record when a flow ends, or a timeout after that, so records wait here for
those that began before them.
"""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from greywatch.jit import Array
from greywatch_sensor.connections import CLOSED, CONNECTION, OPEN
from greywatch_sensor.flowlogs.flow import (
    ENDED,
    FLOW,
    GONE,
    GROWN,
    MAX_AMOUNT,
    MINUTE,
    REPORTED,
    WAITING,
    Kind,
    joined,
    kept,
)
from greywatch_sensor.flowlogs.pairing import KEY_WORDS, pair
from greywatch_sensor.flowlogs.present import Present
from greywatch_sensor.flowlogs.reports import make_reports
from greywatch_sensor.meter import MAX_BATCH_ROWS, MeterSettings
from greywatch_sensor.packets import FIN, MILLISECOND, RST, SECOND, TCP
from greywatch_sensor.records import UNSEEN, Recorder
from greywatch_sensor.services import PORT_RANKS
from greywatch_sensor.table import new_table
from greywatch_sensor.timeline import LATEST, LONGEST_STEP

MAX_WAITING = 1 << 18
MAX_OPEN = 1 << 16  # reported connections that may get another piece; as many again that have closed
COUNTERS = ("flow_records", "late_records", "copied_records", "connections", "reports")

_AT_ONCE = 1 << 15  # records that are worth sorting the waiting ones again for
_LINGER = 2 * MINUTE  # how long another piece is awaited, beyond twice the connection's own length
_BRIEF = 10 * SECOND  # no exporter's active timeout is shorter


class FlowMeter:
    """Files call `feed` and `flush`. A live source calls `end_round` too, every few seconds."""

    def __init__(
        self, kind: Kind, settings: MeterSettings | None = None, *, finals_only: bool = False
    ) -> None:
        self.kind = kind
        self._settings = settings = settings or MeterSettings()
        self._finals_only = finals_only
        self._recorder = Recorder(settings.schemas, MAX_OPEN * kind.one_way, UNSEEN, settings.for_watch)
        self._present = Present(kind)
        self._held: Array = np.zeros(0, FLOW)
        self._fresh: list[Array] = []
        self._waiting = self._fresh_rows = self._round = 0
        self._reached = self._clock = 0  # the latest start that the windows have had, and their clock then
        self._counters = dict.fromkeys(COUNTERS, 0)

    def feed(self, flows: Array) -> Iterator[pa.RecordBatch]:
        """Takes the array for its own, and works as it is read."""
        if not len(flows):
            return
        connections = flows["connection"]
        self._counters["flow_records"] += len(flows)
        self._counters["late_records"] += self._present.see(connections["last"])
        if self._present.went_back and self._reached:
            yield from self.flush()
            self._reached = 0
        flows["round"] = self._round
        self._fresh.append(flows)
        self._fresh_rows += len(flows)
        if self._fresh_rows >= max(_AT_ONCE, len(self._held) // 2):
            yield from self._release(self._present.time - self.kind.lateness, self._round, self._present.time)

    def end_round(self) -> Iterator[pa.RecordBatch]:
        """Report what has come. A one-way record first waits one more round for its other half."""
        self._round += 1
        if self._fresh or self._waiting:
            yield from self._release(LATEST, self._round - 1 - self.kind.one_way, self._present.time)

    def flush(self) -> Iterator[pa.RecordBatch]:
        """Give every connection its final record."""
        return self._release(LATEST, self._round, LATEST)

    def counters(self) -> dict[str, int]:
        return dict(self._counters)

    @property
    def open_connections(self) -> int:
        return len(self._held) + self._fresh_rows

    @classmethod
    def warm_up(cls, kind: Kind) -> None:
        """Compile or load every stage now."""
        meter = cls(kind)
        list(meter.feed(np.zeros(1, FLOW)))
        list(meter.flush())

    def _release(self, horizon: int, last_round: int, present: int) -> Iterator[pa.RecordBatch]:
        """Report the flows that began by `horizon` and came by `last_round`, and the news of open ones."""
        flows = joined([self._held, *self._fresh])
        self._held, self._fresh, self._fresh_rows = flows, [], 0
        first, stage = flows["connection"]["first"], flows["stage"]
        order = np.argsort(np.where(stage == WAITING, first, -1), kind="stable")
        if self.kind.one_way and len(flows):
            table = new_table(len(flows), KEY_WORDS)
            self._counters["copied_records"] += pair(flows, order, table, np.empty(len(flows), np.int64))
        waiting = order[stage[order] == WAITING]
        is_due = (first[waiting] <= horizon) & (flows["round"][waiting] <= last_round)
        is_due[: max(len(waiting) - MAX_WAITING, 0)] = True
        new = waiting[is_due]
        self._waiting = len(waiting) - len(new)

        rows, stages = self._next_stages(flows, new, present)
        self._number(flows["connection"], new)
        for start in range(0, len(rows), MAX_BATCH_ROWS):
            part = slice(start, start + MAX_BATCH_ROWS)
            if len(batch := self._records(flows, rows[part], stages[part] != REPORTED, present)):
                yield batch
        stage[rows] = stages
        stage[np.flatnonzero(stage == ENDED)[:-MAX_OPEN]] = GONE
        self._held = kept(flows, stage != GONE)

    def _next_stages(self, flows: Array, new: Array, present: int) -> tuple[Array, Array]:
        """The rows to report, and the stage that each then has. Those that stay open are given a slot."""
        if not self.kind.one_way:
            return new, np.full(len(new), GONE)
        connections, stage = flows["connection"], flows["stage"]
        length = connections["last"] - connections["first"]
        is_over = present - connections["last"] > np.minimum(_LINGER + 2 * length, self.kind.lateness)
        is_over |= present == LATEST
        stage[(stage == ENDED) & is_over] = GONE
        src, dst = connections["src"], connections["dst"]
        is_two_way = (src["packets"] > 0) & (dst["packets"] > 0)
        has_closed = (src["flags"] & dst["flags"] & FIN | (src["flags"] | dst["flags"]) & RST) > 0
        is_whole = is_two_way & np.where(connections["protocol"] == TCP, has_closed, length < _BRIEF)
        stages = np.where(is_over, GONE, np.where(is_whole, ENDED, REPORTED))

        is_open = (stage == REPORTED) | (stage == GROWN)
        is_free = np.ones(MAX_OPEN, bool)
        is_free[connections["slot"][is_open]] = False
        free, wanting = np.flatnonzero(is_free), new[stages[new] == REPORTED]
        # A flood's unanswered flows get no more than half of the slots.
        brief = wanting[~is_two_way[wanting] & (length[wanting] < _BRIEF)]
        stages[brief[max(len(free) - MAX_OPEN // 2, 0) :]] = GONE
        wanting = wanting[stages[wanting] == REPORTED]
        stages[wanting[len(free) :]] = GONE
        connections["slot"][wanting[: len(free)]] = free[: len(wanting)]

        rows = np.concatenate([np.flatnonzero((stage == GROWN) | (is_open & is_over)), new])
        return rows, stages[rows]

    def _number(self, connections: Array, new: Array) -> None:
        first_id = self._settings.first_flow_id + self._counters["connections"]
        connections["flow_id"][new] = first_id + np.arange(len(new))
        self._counters["connections"] += len(new)

    def _records(self, flows: Array, rows: Array, is_final: Array, present: int) -> pa.RecordBatch:
        reports = np.empty(len(rows), CONNECTION)
        make_reports(flows, rows, self.kind.one_way, self.kind.flags_in_order, PORT_RANKS, reports)
        flows["connection"]["revision"][rows] += 1
        self._counters["reports"] += len(rows)
        reports["ending"], reports["time"] = np.where(is_final, CLOSED, OPEN), reports["last"]

        # The clock follows the starts, but neither back nor past the present.
        is_first = reports["revision"] == 0
        times = np.minimum(reports["first"], present) * is_first
        times = np.maximum.accumulate(np.maximum(times, self._reached))
        clocks = self._clock + np.cumsum(np.minimum(np.diff(times, prepend=self._reached), LONGEST_STEP))
        self._reached, self._clock = int(times[-1]), int(clocks[-1])
        reports["began"] = reports["clock"] = clocks
        # It may wrap, which keeps the distance between neighbours.
        reports["behind"] = (times - np.where(is_first, reports["first"], reports["last"])) // MILLISECOND

        batch = self._recorder.records(reports, self._finals_only)
        shown = rows[is_final] if self._finals_only else rows
        return (
            _with_packets(batch, flows, shown)
            if (flows["uncounted"][shown] | flows["rate"][shown]).any()
            else batch
        )


def _with_packets(batch: pa.RecordBatch, flows: Array, rows: Array) -> pa.RecordBatch:
    """With the whole estimate of a sampled flow's packets, and null where the source does not count them."""
    valid = pa.py_buffer(np.packbits(~flows["uncounted"][rows], bitorder="little"))
    for end in ("src", "dst"):
        packets = flows["connection"][end]["packets"][rows] * flows["rate"][rows].clip(1).astype(float)
        column = pa.Array.from_buffers(
            pa.int64(), len(rows), [valid, pa.py_buffer(packets.clip(0, MAX_AMOUNT).astype(np.int64))]
        )
        batch = batch.set_column(batch.schema.get_field_index(f"{end}_packets"), f"{end}_packets", column)
    return batch
