"""Datagrams in, flow records out. It does no I/O, and all that it remembers of exporters is bounded."""

import struct
from collections import Counter, OrderedDict
from collections.abc import Hashable, Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from greywatch.jit import Array
from greywatch_sensor.flowlogs.flow import MINUTE
from greywatch_sensor.netflow.fields import ABSENT, read_sets
from greywatch_sensor.netflow.records import CONTEXT, flows_of, rates_of
from greywatch_sensor.netflow.templates import (
    FIRST_DATA_SET,
    V5,
    Column,
    MalformedError,
    Template,
    templates_in,
)
from greywatch_sensor.packets import MILLISECOND, SECOND
from greywatch_sensor.remarks import Remarks

MAX_TEMPLATES = 16_384  # and as many facts about exporters
MAX_PENDING_BYTES = 16 << 20  # of data sets whose template has not come
PENDING_TIME = 60 * MINUTE  # twice the longest that exporters go by default between templates
COUNTERS = ("datagrams", "bad_datagrams", "sets_without_template", "unusable_records")

_RECORDS_AT_ONCE = 1 << 15
_MAX_OPTIONS = 256  # records read of one set
_SET_COST = 512  # bytes that Python takes to hold one
_HEADERS = {5: struct.Struct(">2xHIII4xHH"), 9: struct.Struct(">4xII4xI"), 10: struct.Struct(">2xHI4xI")}
_SET = struct.Struct(">HH")
_TEMPLATE_SETS = {(9, 0): False, (9, 1): True, (10, 2): False, (10, 3): True}  # whether they are of options
_ENDS = (
    {Column.SRC_IPV4, Column.DST_IPV4, Column.PROTOCOL},
    {Column.SRC_HIGH, Column.DST_HIGH, Column.PROTOCOL},
)
_FACTS = frozenset({Column.BOOT, Column.INTERVAL, Column.TAKEN})


class Exporter(NamedTuple):
    """Templates hold for one of these alone."""

    address: str
    port: int
    version: int
    domain: int


class _Set(NamedTuple):
    exporter: Exporter
    exported: int
    uptime: int
    rate: int  # that its header states, or 0
    body: bytes


class _Recent[Value]:
    """A mapping that forgets what was used longest ago."""

    def __init__(self) -> None:
        self._values: OrderedDict[Hashable, Value] = OrderedDict()

    def first_of(self, *keys: Hashable) -> Value | None:
        for key in keys:
            if key in self._values:
                self._values.move_to_end(key)
                return self._values[key]
        return None

    def put(self, value: Value, *keys: Hashable) -> None:
        for key in keys:
            self._values[key] = value
            self._values.move_to_end(key)
        while len(self._values) > MAX_TEMPLATES:
            self._values.popitem(last=False)


class Collector:
    def __init__(self, counters: Counter[str], remarks: Remarks) -> None:
        self._counters, self._remarks = counters, remarks
        self._templates: _Recent[Template] = _Recent()
        self._facts: _Recent[int] = _Recent()
        self._pending: OrderedDict[Hashable, list[_Set]] = OrderedDict()
        self._pending_bytes = 0
        self._ready: list[tuple[Template, _Set]] = []

    def add(self, datagram: bytes, address: str, port: int) -> None:
        """What comes before a fault in a datagram is still read."""
        self._counters["datagrams"] += 1
        try:
            self._read(datagram, address, port)
        except MalformedError as error:
            self._counters["bad_datagrams"] += 1
            self._remarks.add(f"a bad datagram from {address}: {error}")

    def flows(self) -> Iterator[Array]:
        """Those of the datagrams added since the last call."""
        ready, self._ready = self._ready, []
        groups = np.cumsum([len(data.body) // template.least for template, data in ready]) // _RECORDS_AT_ONCE
        for start, stop in pairwise([*np.flatnonzero(np.diff(groups, prepend=-1)), len(ready)]):
            if len(flows := self._flows(ready[start:stop])):
                yield flows

    @property
    def awaits_templates(self) -> bool:
        return bool(self._pending)

    def give_up(self) -> None:
        """Count the sets that still wait for a template."""
        while self._pending:
            self._drop(next(iter(self._pending)))

    @classmethod
    def warm_up(cls) -> None:
        """Compile or load the reader now."""
        read_sets([(V5, bytes(V5.least))])

    def _read(self, datagram: bytes, address: str, port: int) -> None:
        version = int.from_bytes(datagram[:2])
        header = _HEADERS.get(version)
        if not header or len(datagram) < header.size:
            raise MalformedError("it is not NetFlow v5, v9 or IPFIX")
        if version == 5:
            count, uptime, seconds, nanoseconds, domain, sampling = header.unpack_from(datagram)
            end = header.size + count * V5.least
            rate = sampling & 0x3FFF or 1  # the top two bits are its mode
            data = _Set(
                Exporter(address, port, 5, domain),
                seconds * SECOND + nanoseconds % SECOND,
                uptime,
                rate,
                datagram[header.size : end],
            )
            self._ready.append((V5, data))
        else:
            if version == 9:
                (uptime, seconds, domain), end = header.unpack_from(datagram), len(datagram)
            else:
                (end, seconds, domain), uptime = header.unpack_from(datagram), ABSENT
            self._read_sets(
                datagram[header.size : end],
                _Set(Exporter(address, port, version, domain), seconds * SECOND, uptime, 0, b""),
            )
        if not header.size <= end <= len(datagram):
            raise MalformedError(f"it claims {end:,} bytes and has {len(datagram):,}")

    def _read_sets(self, sets: bytes, origin: _Set) -> None:
        at, exporter = 0, origin.exporter
        while len(sets) - at >= _SET.size:
            number, size = _SET.unpack_from(sets, at)
            if not (number or size):
                return  # padding
            if size < _SET.size:
                raise MalformedError(f"a set claims {size} bytes")
            body, at = sets[at + _SET.size : at + size], at + size
            if number >= FIRST_DATA_SET:
                self._take(number, _Set(exporter, origin.exported, origin.uptime, 0, body))
            elif (exporter.version, number) in _TEMPLATE_SETS:
                for name, template in templates_in(
                    body, exporter.version, _TEMPLATE_SETS[exporter.version, number]
                ):
                    self._learn(exporter, name, template, origin.exported)
            if at > len(sets):
                raise MalformedError("it is cut off inside a set")

    def _learn(self, exporter: Exporter, number: int, template: Template, now: int) -> None:
        keys = _template_keys(exporter, number)
        self._templates.put(template, *keys)
        for data in self._pending.pop(keys[-1], []):
            self._pending_bytes -= len(data.body) + _SET_COST
            if abs(now - data.exported) <= PENDING_TIME:
                self._take(number, data)
            else:
                self._counters["sets_without_template"] += 1

    def _take(self, number: int, data: _Set) -> None:
        keys = _template_keys(data.exporter, number)
        template = self._templates.first_of(*keys)
        if template is None:
            self._pending.setdefault(keys[-1], []).append(data)
            self._pending_bytes += len(data.body) + _SET_COST
            while self._pending_bytes > MAX_PENDING_BYTES:
                self._drop(next(iter(self._pending)))
        elif not template.is_options and any(ends <= template.columns for ends in _ENDS):
            self._ready.append((template, data))
        elif template.columns & _FACTS:
            self._read_options(template, data)
        elif not template.is_options:
            self._counters["unusable_records"] += len(data.body) // template.least
            self._remarks.add(
                f"template {number} from {data.exporter.address} lacks the addresses or the protocol"
            )

    def _drop(self, key: Hashable) -> None:
        sets = self._pending.pop(key)
        self._pending_bytes -= sum(len(data.body) + _SET_COST for data in sets)
        self._counters["sets_without_template"] += len(sets)
        self._remarks.add(f"{sets[0].exporter.address} sent data and not its template")

    def _read_options(self, template: Template, data: _Set) -> None:
        table, _ = read_sets([(template, data.body[: _MAX_OPTIONS * template.least])])
        for (boot, sampler), rate in zip(
            table[:, [Column.BOOT, Column.SAMPLER]].tolist(), rates_of(table).tolist(), strict=True
        ):
            if boot > 0:
                self._facts.put(boot, ("boot", data.exporter))
            if rate:
                self._facts.put(rate, *_rate_keys(data.exporter, sampler))

    def _flows(self, ready: list[tuple[Template, _Set]]) -> Array:
        table, counts = read_sets([(template, data.body) for template, data in ready])
        exporters = {
            exporter: place for place, exporter in enumerate({data.exporter: 0 for _, data in ready})
        }
        senders = np.repeat([exporters[data.exporter] for _, data in ready], counts)
        names = list(exporters)
        context = np.array(
            [
                (hash(data.exporter), data.exported, data.uptime, template.clock, data.rate, 0)
                for template, data in ready
            ],
            CONTEXT,
        ).repeat(counts)
        context["has_flags"] = self._have_flags(names, senders, table)
        context["rate"] = np.where(context["rate"] > 0, context["rate"], self._rates(names, senders, table))
        if (context["uptime"] == ABSENT).any():
            context["uptime"] = self._uptimes(names, senders, table, context, counts)
        flows = flows_of(table, context)
        self._counters["unusable_records"] += len(table) - len(flows)
        return flows

    def _have_flags(self, exporters: list[Exporter], senders: Array, table: Array) -> Array:
        """Some exporters have the field and always leave it zero."""
        for place in np.unique(senders[table[:, Column.FLAGS] > 0]):
            self._facts.put(1, ("flags", exporters[place]))
        return np.array([self._facts.first_of(("flags", exporter)) or 0 for exporter in exporters])[senders]

    def _rates(self, exporters: list[Exporter], senders: Array, table: Array) -> Array:
        samplers, which = np.unique(table[:, Column.SAMPLER], return_inverse=True)
        pairs, which = np.unique(senders * len(samplers) + which, return_inverse=True)
        keys = (
            _rate_keys(exporters[pair // len(samplers)], int(samplers[pair % len(samplers)]))
            for pair in pairs
        )
        announced = np.array([self._facts.first_of(*key) or 1 for key in keys], np.int64)[which]
        stated = rates_of(table)
        return np.where(stated > 0, stated, announced)

    def _uptimes(
        self, exporters: list[Exporter], senders: Array, table: Array, context: Array, counts: Array
    ) -> Array:
        """IPFIX gives the time of boot instead. Until it does, a set's latest flow has just ended."""
        boots = np.array([self._facts.first_of(("boot", exporter)) or ABSENT for exporter in exporters])[
            senders
        ]
        boots = np.where(table[:, Column.BOOT] > 0, table[:, Column.BOOT], boots)
        counts = counts[counts > 0]
        latest = np.maximum.reduceat(
            table[:, [Column.START, Column.END]].max(axis=1), counts.cumsum() - counts
        )
        uptimes = np.where(boots > 0, context["exported"] // MILLISECOND - boots, latest.repeat(counts))
        return np.where(context["uptime"] == ABSENT, uptimes, context["uptime"])


def _template_keys(exporter: Exporter, number: int) -> tuple[Hashable, ...]:
    """IPFIX ties a template to its source port, and v9 does not: there, the port's own is only preferred."""
    own = (exporter, number)
    return (own, (exporter.address, exporter.domain, number)) if exporter.version == 9 else (own,)


def _rate_keys(exporter: Exporter, sampler: int) -> tuple[Hashable, ...]:
    """From the most exact. A router may announce its samplers under another domain than its flows."""
    return ("rate", exporter, sampler), ("rate", exporter.address, sampler), ("rate", exporter, ABSENT)
