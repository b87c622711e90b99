"""`greywatch classify` and `image`."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, BinaryIO

import typer

from greywatch.cli.options import Device, DeviceOption, FormatOption, RowFormat, option
from greywatch.cli.startup import loading
from greywatch.errors import GreywatchError

if TYPE_CHECKING:
    import pyarrow as pa

    from greywatch.detector import Detector
    from greywatch.records.rules import Records

# Below this, loading compiled code takes longer than it saves.
SMALL_BYTES = 16 << 20

FileArgument = Annotated[
    Path,
    typer.Argument(
        metavar="FILE",
        help="Records (CSV, JSON, Parquet, xlsx...), a capture or a flow log; - is standard input.",
        readable=False,
    ),
]
SheetOption = Annotated[str | None, option("NAME", "Which sheet, if a workbook has several tables.")]
DefaultedModel = Annotated[
    str | None,
    option("M", "A shipped name or a bundle folder; kdd99 for records and live for captures.", "--model"),
]


def classify(
    file: FileArgument,
    model: DefaultedModel = None,
    row_format: FormatOption = RowFormat.table,
    probabilities: Annotated[
        bool, typer.Option("--probabilities", help="Add a column for each class.")
    ] = False,
    keep: Annotated[
        bool, typer.Option("--keep", help="Print the file's own columns before each verdict.")
    ] = False,
    sheet: SheetOption = None,
    device: DeviceOption = Device.auto,
) -> None:
    """Print a verdict for each record of a file, in order. A capture's come with their connections."""
    with loading():
        import pyarrow as pa

        from greywatch.cli.kept import Keeper
        from greywatch.cli.rows import print_rows

    keeper = Keeper(row_format)

    def rows(detector: Detector, records: Records, own: pa.RecordBatch | None) -> pa.RecordBatch:
        verdicts = detector.judge(records).to_arrow(probabilities)
        names = verdicts.schema.names
        columns = {} if own is None else keeper.columns(own, detector.reader.rules, names)
        return pa.record_batch(columns | dict(zip(names, verdicts.columns, strict=True)))

    # Reading is half the work, so the judging goes to the thread that prints.
    print_rows((partial(rows, *batch) for batch in _read(file, model, device, sheet, keep)), row_format)


def image(
    file: FileArgument,
    out: Annotated[Path, option("FILE", "The PNG file to write.")],
    record: Annotated[int, option("N", "Which record, from 0.", min=0)] = 0,
    model: DefaultedModel = None,
    sheet: SheetOption = None,
) -> None:
    """Save the RGB image that the network sees for one record."""
    from greywatch.detector import save_png

    if out.suffix.lower() not in ("", ".png"):
        raise GreywatchError(f"the image is a PNG, so --out cannot end in {out.suffix}")
    before = 0
    for detector, (values, _), _ in _read(file, model, Device.cpu, sheet, keep=False):
        if record < before + len(values):
            save_png(detector.encoder.draw(values)[record - before], out)
            return
        before += len(values)
    raise GreywatchError(f"{file} has {before} records, so no record {record}; they count from 0")


def _read(
    file: Path, model: str | None, device: Device, sheet: str | None, keep: bool
) -> Iterator[tuple[Detector, Records, pa.RecordBatch | None]]:
    """Each batch with the model for it and any columns to print: from traffic, its connections'."""
    from greywatch.bundle import load_manifest
    from greywatch.detector import Detector
    from greywatch.records.reader import Book, Form, form_of
    from greywatch.records.streams import open_file
    from greywatch_sensor.recognition import is_traffic

    with open_file(file) as (head, stream):
        traffic = is_traffic(head)
        with loading():
            name = model or ("live" if traffic else "kdd99")
            is_small = device is not Device.cuda and not traffic and _is_small(file, head, stream)
            is_quick = is_small and "numba" in load_manifest(name).runtimes  # a heavier one wants the GPU
            detector = Detector.load(name, device.value, runtime="onnx" if is_quick else None).in_sequence()
        reader, form = detector.reader, form_of(head)
        if sheet is not None and form is not Form.WORKBOOK:
            raise GreywatchError(f"--sheet is for workbooks, and {file} is not one")
        if traffic:
            yield from ((detector, *pair) for pair in _connections(stream, detector, keep))
        elif keep:
            yield from ((detector, *pair) for pair in reader.read_whole(stream, form, Book(sheet)))
        else:
            yield from ((detector, records, None) for records in reader.read(stream, form, Book(sheet)))


def _is_small(file: Path, head: bytes, stream: BinaryIO) -> bool:
    """The size of what is piped or compressed is not known, unless `head` is all of it."""
    from greywatch.records.streams import HEAD_BYTES

    return len(head) < HEAD_BYTES or (
        stream.seekable() and file.is_file() and file.stat().st_size < SMALL_BYTES
    )


def _connections(
    stream: BinaryIO, detector: Detector, keep: bool
) -> Iterator[tuple[Records, pa.RecordBatch]]:
    from greywatch_sensor.meter import MeterSettings
    from greywatch_sensor.reading import read_flows
    from greywatch_sensor.records import CONNECTION_COLUMNS, schemas_measuring

    mask = detector.manifest.mask
    shown = list(dict.fromkeys([*CONNECTION_COLUMNS, *(mask if keep else ())]))
    for batch in read_flows(stream, MeterSettings(schemas=schemas_measuring(mask, detector.name))):
        (records,) = detector.reader.batches([batch.select(mask)])
        yield records, batch.select(shown)
