"""Reports and their window features, as Arrow record batches."""

from collections.abc import Callable, Collection
from functools import cache

import numpy as np
import pyarrow as pa

from greywatch import kdd99, live
from greywatch.errors import GreywatchError
from greywatch.jit import Array
from greywatch.records.arrays import from_strings
from greywatch.schema import Field
from greywatch_sensor import kdd_windows
from greywatch_sensor.addresses import format_addresses, pack_addresses
from greywatch_sensor.behaviour import windows as live_windows
from greywatch_sensor.connections import CONTENT, OPEN
from greywatch_sensor.packets import ICMP, ICMPV6, SECOND, TCP, UDP
from greywatch_sensor.services import PROTOCOL_CODES, PROTOCOLS, SERVICES

# What a record says of its connection, whichever model reads it.
CONNECTION_COLUMNS = ("ts", "src_ip", "src_port", "dst_ip", "dst_port", "src_packets", "dst_packets")

# The schemas that the sensor measures, by the name of the shipped model that reads each.
SCHEMAS = {schema.name: schema for schema in (kdd99.SCHEMA, live.SCHEMA)}

# What only packets show. No flow source reads fragments or content, so its records have these missing.
UNSEEN = frozenset(
    (
        "fragment_faults",
        "failed_logins",
        "login_accepted",
        "shell",
        "sweep_logins_long",
        "service_logins_long",
    )
) | frozenset(kdd99.SCHEMA.names) & {"wrong_fragment", "urgent", "num_outbound_cmds", *(CONTENT.names or ())}

_ICMP_HEADER = 8
_CACHED_ROWS = 256


def schemas_measuring(fields: Collection[str], model: str) -> tuple[str, ...]:
    """The schemas that hold a model's fields, for `MeterSettings.schemas`."""
    if missing := sorted(set(fields).difference(*(schema.names for schema in SCHEMAS.values()))):
        shown = ", ".join(missing[:5]) + (f" and {len(missing) - 5} more" if len(missing) > 5 else "")
        raise GreywatchError(f'the model "{model}" needs fields that the sensor does not measure: {shown}')
    return tuple(name for name, schema in SCHEMAS.items() if not set(fields).isdisjoint(schema.names))


class Recorder:
    """The one stage that every report passes, in time order. It computes the windows of these schemas."""

    def __init__(
        self,
        schemas: Collection[str],
        max_connections: int,
        missing: Collection[str] = (),
        packed_addresses: bool = False,
    ) -> None:
        self._missing = missing
        self._addresses = pack_addresses if packed_addresses else format_addresses
        self._kdd99 = kdd_windows.new_windows(max_connections) if kdd99.SCHEMA.name in schemas else None
        self._live = live_windows.new_windows(max_connections) if live.SCHEMA.name in schemas else None

    def records(self, reports: Array, finals_only: bool = False, news_only: bool = False) -> pa.RecordBatch:
        """The batch shares no memory with `reports`. `news_only` drops revisions that change nothing."""
        count = len(reports)
        news = np.ones(count, np.bool_)
        if self._live:
            own, around = np.empty(count, live_windows.OWN), np.empty(count, live_windows.AROUND)
            live_windows.measure(self._live, reports, own, around, news)
        rows = np.flatnonzero(reports["ending"] != OPEN if finals_only else news | (not news_only))

        def kept(array: Array) -> Array:
            return array if len(rows) == count else array.take(rows)

        shown = kept(reports)
        columns = _connection_columns(shown, self._addresses)
        if self._kdd99:
            features = np.empty(count, kdd_windows.FEATURES)
            kdd_windows.measure(self._kdd99, reports, features)
            measured = _kdd99_columns(shown, kept(features))
            columns |= {name: measured[name] for name in kdd99.SCHEMA.names}
        if self._live:
            own, around = kept(own), _by_field(kept(around))
            columns |= {field.name: _live_column(field, own[field.name].copy()) for field in live.OWN}
            columns |= {field.name: _live_column(field, around[at]) for at, field in enumerate(live.AROUND)}
        for name in columns.keys() & self._missing:
            columns[name] = pa.nulls(len(shown), columns[name].type)
        return pa.RecordBatch.from_arrays(list(columns.values()), list(columns))


def _by_field(features: Array) -> Array:
    """Rows of float32 as [field, row]: in slices that stay in the processor's cache, three times as fast."""
    rows = features.view(np.float32).reshape(len(features), len(features.dtype))
    fields = np.empty(rows.shape[::-1], np.float32)
    for start in range(0, len(rows), _CACHED_ROWS):
        fields[:, start : start + _CACHED_ROWS] = rows[start : start + _CACHED_ROWS].T
    return fields


def _live_column(field: Field, values: Array) -> pa.Array:
    if field.values:
        return _categories(values, field.values)
    may_be_null = field.nullable and values.dtype.kind == "f"
    return _wrapped(values, np.packbits(values == values, bitorder="little") if may_be_null else None)


def _connection_columns(reports: Array, addresses: Callable[[Array, Array], pa.Array]) -> dict[str, pa.Array]:
    return {
        "ts": _column(reports["first"] // 1000).view(pa.timestamp("us", "UTC")),
        "src_ip": addresses(reports["src_high"], reports["src_low"]),
        "src_port": _column(reports["src_port"]),
        "dst_ip": addresses(reports["dst_high"], reports["dst_low"]),
        "dst_port": _column(reports["dst_port"]),
        "src_packets": _column(reports["src"]["packets"]),
        "dst_packets": _column(reports["dst"]["packets"]),
        "flow_id": _column(reports["flow_id"]),
        "revision": _column(reports["revision"]),
        "final": _column(reports["ending"] != OPEN),
    }


def _kdd99_columns(reports: Array, features: Array) -> dict[str, pa.Array]:
    src, dst, protocol = reports["src"], reports["dst"], np.array(reports["protocol"])
    is_icmp = (protocol == ICMP) | (protocol == ICMPV6)
    land = ((protocol == TCP) | (protocol == UDP)) & (reports["src_low"] == reports["dst_low"])
    if land.any():
        land &= (reports["src_high"] == reports["dst_high"]) & (reports["src_port"] == reports["dst_port"])
    content = np.array(reports["content"])
    numbers = {
        "duration": np.where(is_icmp, 0, (reports["last"] - reports["first"]) // 1000) / (SECOND // 1000),
        # The data set counts an ICMP message whole: an empty ping has 8 bytes.
        "src_bytes": src["bytes"] + is_icmp * _ICMP_HEADER * src["packets"],
        "dst_bytes": np.where(is_icmp, 0, dst["bytes"]),
        "land": land.view(np.uint8),
        "wrong_fragment": reports["faults"]["total"],
        "urgent": reports["urgent"],
        "num_outbound_cmds": np.zeros(len(reports), np.uint8),
    }
    numbers |= {name: content[name] for name in CONTENT.names or ()}
    numbers |= {name: features[name] for name in features.dtype.names or () if name != "service"}
    numbers |= {name: features[name] / np.float32(100) for name in kdd_windows.RATES}
    return {name: _column(values) for name, values in numbers.items()} | {
        "protocol_type": _categories(PROTOCOL_CODES[protocol], PROTOCOLS),
        "service": _categories(features["service"], SERVICES),
        "flag": _categories(reports["state"], kdd99.STATES),
    }


def _column(values: Array) -> pa.Array:
    if values.dtype == np.bool_:
        bits = pa.py_buffer(np.packbits(values, bitorder="little"))
        return pa.Array.from_buffers(pa.bool_(), len(values), [None, bits])
    return _wrapped(values.copy())


def _wrapped(values: Array, valid: Array | None = None) -> pa.Array:
    """Built from buffers, because `pa.array` imports pandas."""
    buffers = [None if valid is None else pa.py_buffer(valid), pa.py_buffer(values)]
    return pa.Array.from_buffers(_type_of(values.dtype), len(values), buffers)


def _categories(codes: Array, names: tuple[str, ...]) -> pa.Array:
    return pa.DictionaryArray.from_arrays(_column(codes), _names(names), safe=False)


_names = cache(from_strings)
_type_of = cache(pa.from_numpy_dtype)
