"""`greywatch flows`: a record for each connection in captures or flow logs."""

from typing import Annotated

import typer

from greywatch.cli.options import FormatOption, ModelOption, RowFormat
from greywatch.cli.startup import loading
from greywatch.cli.traffic import ExportsOption, FilesArgument, KeyByVlanOption
from greywatch_sensor.settings import Exports


def flows(
    files: FilesArgument,
    model: ModelOption = "live",
    row_format: FormatOption = RowFormat.table,
    key_by_vlan: KeyByVlanOption = False,
    exports: ExportsOption = Exports.auto,
    keep_duplicates: Annotated[
        bool, typer.Option("--keep-duplicates", help="Count a mirror port's copies of a packet as packets.")
    ] = False,
) -> None:
    """Print a record for each connection in captures or flow logs, with a model's features."""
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
        files,
        MeterSettings(key_by_vlan=key_by_vlan, duplicate_window=window, schemas=schemas, exports=exports),
    )
    columns = list(dict.fromkeys((*CONNECTION_COLUMNS, *schema.names)))
    print_rows((batch.select(columns) for batch in batches), row_format)
