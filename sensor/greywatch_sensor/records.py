"""Reports and their window features, as Arrow record batches."""

from collections.abc import Callable, Collection

import numpy as np
import pyarrow as pa

from greywatch import kdd99, live
from greywatch.errors import GreywatchError
from greywatch.jit import Array
from greywatch_sensor import kdd_windows
from greywatch_sensor.addresses import format_addresses, pack_addresses
from greywatch_sensor.behaviour import windows as live_windows
from greywatch_sensor.columns import categories, column, split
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
_SHARED_FIELDS = (
    "first",
    "src_high",
    "src_low",
    "src_port",
    "dst_high",
    "dst_low",
    "dst_port",
    "src.packets",
)
_CONNECTION_FIELDS = (*_SHARED_FIELDS, "dst.packets", "flow_id", "revision", "ending")
_KDD99_FIELDS = (
    *_SHARED_FIELDS,
    *("last", "protocol", "state", "src.bytes", "dst.bytes", "faults.total", "urgent"),
    *(f"content.{name}" for name in CONTENT.names or ()),
)

type Fields = dict[str, Array]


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
        columns = _connection_columns(split(reports, rows, _CONNECTION_FIELDS), self._addresses)
        if self._kdd99:
            features = np.empty(count, kdd_windows.FEATURES)
            kdd_windows.measure(self._kdd99, reports, features)
            measured = _kdd99_columns(split(reports, rows, _KDD99_FIELDS), split(features, rows))
            columns |= {name: measured[name] for name in kdd99.SCHEMA.names}
        if self._live:
            columns |= _live_columns(split(own, rows) | split(around, rows))
        for name in columns.keys() & self._missing:
            columns[name] = pa.nulls(len(rows), columns[name].type)
        return pa.RecordBatch.from_arrays(list(columns.values()), list(columns))


def _live_columns(features: Fields) -> dict[str, pa.Array]:
    return {
        field.name: categories(features[field.name], field.values)
        if field.values
        else column(features[field.name], field.nullable)
        for field in live.SCHEMA.fields
    }


def _connection_columns(
    reports: Fields, addresses: Callable[[Array, Array], pa.Array]
) -> dict[str, pa.Array]:
    return {
        "ts": column(reports["first"] // 1000).view(pa.timestamp("us", "UTC")),
        "src_ip": addresses(reports["src_high"], reports["src_low"]),
        "src_port": column(reports["src_port"]),
        "dst_ip": addresses(reports["dst_high"], reports["dst_low"]),
        "dst_port": column(reports["dst_port"]),
        "src_packets": column(reports["src.packets"]),
        "dst_packets": column(reports["dst.packets"]),
        "flow_id": column(reports["flow_id"]),
        "revision": column(reports["revision"]),
        "final": column(reports["ending"] != OPEN),
    }


def _kdd99_columns(reports: Fields, features: Fields) -> dict[str, pa.Array]:
    protocol = reports["protocol"]
    is_icmp = (protocol == ICMP) | (protocol == ICMPV6)
    land = (protocol == TCP) | (protocol == UDP)
    for part in ("low", "high", "port"):
        land &= reports[f"src_{part}"] == reports[f"dst_{part}"]
    numbers = {
        "duration": np.where(is_icmp, 0, (reports["last"] - reports["first"]) // 1000) / (SECOND // 1000),
        # The data set counts an ICMP message whole: an empty ping has 8 bytes.
        "src_bytes": reports["src.bytes"] + is_icmp * _ICMP_HEADER * reports["src.packets"],
        "dst_bytes": np.where(is_icmp, 0, reports["dst.bytes"]),
        "land": land.view(np.uint8),
        "wrong_fragment": reports["faults.total"],
        "urgent": reports["urgent"],
        "num_outbound_cmds": np.zeros(len(protocol), np.uint8),
    }
    numbers |= {name: reports[f"content.{name}"] for name in CONTENT.names or ()}
    numbers |= features | {name: features[name] / np.float32(100) for name in kdd_windows.RATES}
    return {name: column(values) for name, values in numbers.items()} | {
        "protocol_type": categories(PROTOCOL_CODES[protocol], PROTOCOLS),
        "service": categories(features["service"], SERVICES),
        "flag": categories(reports["state"], kdd99.STATES),
    }
