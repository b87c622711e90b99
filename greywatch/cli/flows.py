"""`greywatch flows`: a record for each connection in a capture."""

from typing import Annotated

import typer

from greywatch.cli.options import FormatOption, ModelOption, RowFormat
from greywatch.cli.startup import loading


def flows(
    captures: Annotated[
        list[str],
        typer.Argument(
            metavar="CAPTURE...", help="pcap or pcapng files, read as one stream; - is standard input."
        ),
    ],
    model: ModelOption = "live",
    row_format: FormatOption = RowFormat.table,
    key_by_vlan: Annotated[
        bool,
        typer.Option(
            "--key-by-vlan",
            envvar="GREYWATCH_KEY_BY_VLAN",
            help="Keep equal addresses on different VLANs apart.",
        ),
    ] = False,
    keep_duplicates: Annotated[
        bool, typer.Option("--keep-duplicates", help="Count a mirror port's copies of a packet as packets.")
    ] = False,
) -> None:
    """Print a record for each connection in a capture, with a model's features."""
    with loading():
        from greywatch.bundle import load_manifest
        from greywatch.cli.rows import print_rows
        from greywatch_sensor.meter import MeterSettings
        from greywatch_sensor.reading import read_flows
        from greywatch_sensor.records import CONNECTION_COLUMNS, SCHEMAS, schemas_measuring

    schema = SCHEMAS.get(model) or load_manifest(model).schema
    schemas = schemas_measuring(schema.names, model)
    window = 0 if keep_duplicates else MeterSettings.duplicate_window
    batches = read_flows(
        captures, MeterSettings(key_by_vlan=key_by_vlan, duplicate_window=window, schemas=schemas)
    )
    columns = list(dict.fromkeys((*CONNECTION_COLUMNS, *schema.names)))
    print_rows((batch.select(columns) for batch in batches), row_format)
