"""Valid records in every form that Greywatch reads, and the ways of packing a file."""

import bz2
import gzip
import io
import json
import lzma
import zipfile
from compression import zstd
from random import Random

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from greywatch import Detector

ROWS = 4
TYPES = (
    *(pa.int8(), pa.uint64(), pa.float16(), pa.float32(), pa.bool_(), pa.decimal128(9, 2), pa.null()),
    *(pa.string(), pa.large_string(), pa.string_view(), pa.binary(), pa.large_binary(), pa.binary(3)),
    *(pa.timestamp("s"), pa.timestamp("ns", "Nowhere/Else"), pa.date32(), pa.time64("us"), pa.duration("s")),
    *(pa.dictionary(pa.int8(), pa.string()), pa.list_(pa.int64()), pa.struct({"a": pa.int8()}), pa.uuid()),
)
EXTREMES = (
    [0, 1, None, 1],
    [-(2**63), 2**63 - 1, 0, 0],
    [np.nan, np.inf, -0.0, 1e30],
    ["", "tcp", None, "1"],
)


def records_for(detector: Detector) -> list[dict]:
    example = dict.fromkeys(detector.manifest.schema.names, 0) | detector.manifest.example
    unused = {f.name: (*f.values, "x")[0] for f in detector.manifest.schema.fields if f.kind == "category"}
    record = example | unused | detector.manifest.example
    flood = {name: 1 for name in record if "serror" in name} | {"flag": "S0", "count": 250}
    return [
        record
        | {name: value for name, value in flood.items() if name in record and row % 2}
        | {"ts": f"2026-01-02T03:04:0{row}Z", "src_ip": f"192.0.2.{row}", "dst_ip": "2001:db8::1"}
        | {"src_port": 40000, "dst_port": 80, "sensor": "edge", "flow_id": row, "revision": 0, "final": True}
        | {"label": "normal."}
        for row in range(ROWS)
    ]


def as_texts(records: list[dict], schema_names: tuple[str, ...]) -> list[bytes]:
    def lines(delimiter: str, names: list[str]) -> str:
        return "".join(delimiter.join(str(record[name]) for name in names) + "\n" for record in records)

    names, quoted = list(records[0]), io.BytesIO()
    pyarrow.csv.write_csv(pa.Table.from_pylist(records), quoted)
    attributes = "".join(f"@attribute '{name}' real\n" for name in names)
    texts = (
        json.dumps(records[1]),
        json.dumps(records),
        json.dumps({"records": records}, indent=1),
        "".join(json.dumps(record) + "\n" for record in records),
        quoted.getvalue().decode(),
        lines(",", [*schema_names, "label"]),
        ",".join(names) + "\n" + lines(",", names),
        "\t".join(names) + "\n" + lines("\t", names),
        "\ufeffA title\r\n\r\n" + ";".join(names).upper() + "\r\n" + lines(";", names).replace(".0", ",0"),
        f"% note\n@relation r\n{attributes}@data\n{lines(',', names)}",
    )
    return [text.encode() for text in texts]


def retyped(table: pa.Table, random: Random) -> pa.Table:
    """With one column of another type, or of extreme values, or twice."""
    at = random.randrange(table.num_columns) if random.random() < 0.5 else -random.randint(1, 10)
    at, kind = at % table.num_columns, random.choice(TYPES)
    column = random.choice((table[at].combine_chunks(), pa.array(random.choice(EXTREMES))))
    try:
        column = column.cast(kind, safe=False)
        column.validate(full=True)
    except pa.ArrowException:
        column = pa.nulls(len(table), kind)
    if random.random() < 0.2 and not pa.types.is_nested(kind) and not pa.types.is_dictionary(kind):
        column = pa.DictionaryArray.from_arrays(pa.array([3, 2, None, 0], pa.int8()), column)
    place = table.add_column if random.random() < 0.1 else table.set_column
    return place(at, table.column_names[at], column)


def as_arrow(table: pa.Table, random: Random, is_file: bool = False) -> bytes:
    sink = io.BytesIO()
    options = pa.ipc.IpcWriteOptions(compression=random.choice((None, None, "zstd", "lz4")))
    with (pa.ipc.new_file if is_file else pa.ipc.new_stream)(sink, table.schema, options=options) as writer:
        writer.write_table(table, random.choice((2, ROWS)))
    return sink.getvalue()


def as_parquet(table: pa.Table, random: Random) -> bytes:
    sink = io.BytesIO()
    compression, store_schema = random.choice(("none", "snappy")), random.random() < 0.5
    pyarrow.parquet.write_table(table, sink, compression=compression, store_schema=store_schema)
    return sink.getvalue()


def workbook_members(records: list[dict]) -> dict[str, bytes]:
    book, sink = openpyxl.Workbook(), io.BytesIO()
    for row in (records[0], *(record.values() for record in records)):
        book.active.append(list(row))
    book.create_sheet("Notes").append(["a note"])
    book.save(sink)
    with zipfile.ZipFile(sink) as archive:
        return {name: archive.read(name) for name in archive.namelist() if not name.startswith("docProps")}


def zipped(members: dict[str, bytes]) -> bytes:
    sink = io.BytesIO()
    with zipfile.ZipFile(sink, "w") as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return sink.getvalue()


PACKERS = (
    lambda content: gzip.compress(content, 1, mtime=0),
    lambda content: bz2.compress(content, 1),
    lambda content: lzma.compress(content, preset=0),
    lambda content: zstd.compress(content),
    lambda content: zipped({"records": content}),
)
