"""`greywatch detect`: the incidents in captures or flow logs, with no service."""

import logging
import sys
from collections import Counter
from typing import TYPE_CHECKING

from greywatch.cli.options import (
    AllowOption,
    Device,
    DeviceOption,
    FormatOption,
    HomeNetOption,
    ModelOption,
    RowFormat,
)
from greywatch.cli.startup import loading
from greywatch.cli.traffic import ExportsOption, FilesArgument, KeyByVlanOption
from greywatch_sensor.settings import Exports

if TYPE_CHECKING:
    import pyarrow as pa

    from greywatch.incidents import Incident, Watch

log = logging.getLogger(__name__)

TABLE_COLUMNS = ("first_seen", "severity", "label", "direction", "technique", "flows", "summary")


def detect(
    files: FilesArgument,
    model: ModelOption = "live",
    row_format: FormatOption = RowFormat.table,
    home_net: HomeNetOption = None,
    allow: AllowOption = None,
    key_by_vlan: KeyByVlanOption = False,
    exports: ExportsOption = Exports.auto,
    device: DeviceOption = Device.auto,
) -> None:
    """Print the incidents in captures or flow logs, oldest first."""
    with loading():
        from greywatch.detector import Detector
        from greywatch.incidents import Policy, Watch
        from greywatch_sensor.meter import MeterSettings
        from greywatch_sensor.reading import reading_for

        policy = Policy(home_net or (), allow or ())
        detector = Detector.load(model, device.value)
        policy.check_classes(detector.attacks)
        settings = MeterSettings(key_by_vlan=key_by_vlan, exports=exports, for_watch=True)
        reading = reading_for(detector, files, settings)
        watch = Watch(detector, policy)

    watch.add_all(reading.until_damage())
    if reading.damage and not watch.reports:
        raise reading.damage
    incidents = watch.incidents(features=row_format is not RowFormat.table)
    _print(incidents, row_format)
    _sum_up(reading.summary(), watch, len(incidents))
    if reading.damage:
        raise reading.damage


def _print(incidents: list[Incident], row_format: RowFormat) -> None:
    import msgspec

    if row_format is RowFormat.jsonl:
        sys.stdout.buffer.write(msgspec.json.Encoder().encode_lines(incidents))
        sys.stdout.buffer.flush()
    elif incidents or row_format is RowFormat.csv:
        from greywatch.cli.rows import print_rows

        print_rows([_flat(incidents, row_format is RowFormat.table)], row_format)


def _flat(incidents: list[Incident], for_table: bool) -> pa.RecordBatch:
    import pyarrow as pa

    from greywatch.incidents.flat import CSV_COLUMNS, flat
    from greywatch.records.arrays import from_strings

    rows = list(map(flat, incidents))
    for row, incident in zip(rows, incidents, strict=True):
        if for_table:
            row["first_seen"] = f"{incident.first_seen:%Y-%m-%dT%H:%M:%SZ}"
    absent = "-" if for_table else ""
    return pa.record_batch(
        {
            name: from_strings([absent if row[name] is None else str(row[name]) for row in rows])
            for name in (TABLE_COLUMNS if for_table else CSV_COLUMNS)
        }
    )


def _sum_up(read: str, watch: Watch, incidents: int) -> None:
    from greywatch_sensor.remarks import counted

    def by_class(flows: Counter[str]) -> str:
        return ", ".join(f"{count:,} {label}" for label, count in flows.most_common())

    parts = [read]
    if watch.flagged:
        parts.append(f"flagged: {by_class(watch.flagged)}")
    if watch.suppressed:
        parts.append(f"suppressed by the allow-list: {by_class(watch.suppressed)}")
    log.info("%s; %s", "; ".join(parts), counted(incidents, "incident") if incidents else "no incidents")
