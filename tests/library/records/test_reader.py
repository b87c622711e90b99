import bz2
import gzip
import io
import json
import lzma
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st

from greywatch import kdd99
from greywatch.errors import FormatError, GreywatchError, RecordError
from greywatch.records import ipc
from greywatch.records.reader import Form, RecordReader, form_of, read_table
from greywatch.records.rules import Rules
from greywatch.records.streams import open_file
from greywatch.schema import Field, Schema

SCHEMA = Schema(
    "test",
    (
        Field("size", "integer", low=0),
        Field("rate", "number", low=0, high=1),
        Field("service", "category"),
        Field("state", "category", values=("SF", "S0")),
        Field("open", "boolean"),
        Field("gap s", "number", nullable=True),
        Field("spare", "integer", low=0, high=9),
    ),
)
READER = RecordReader(Rules(SCHEMA, SCHEMA.names[:-1], {"service": ("ftp", "http"), "state": ("SF",)}))
GOOD = {"size": 1500, "rate": 0.25, "service": "http", "state": "SF", "open": 1, "gap s": 2.5, "spare": 3}
VALUES = [1500, 0.25, 2, 1, 1, 2.5]
HEADER, ROW = ",".join(GOOD), ",".join(map(str, GOOD.values()))


def as_csv(records):
    names = list(records[-1])
    rows = (["" if record.get(name) is None else str(record[name]) for name in names] for record in records)
    return "".join(",".join(row) + "\n" for row in (names, *rows)).encode()


def as_arrow(records):
    def column(values):
        try:
            return pa.array(values)
        except pa.ArrowException:
            return pa.array([None if value is None else str(value) for value in values])

    return ipc.write_stream(
        pa.record_batch({name: column([r.get(name) for r in records]) for name in records[-1]})
    )


WRITERS = {
    "array": lambda records: json.dumps(records).encode(),
    "envelope": lambda records: json.dumps({"records": records}, indent=1).encode(),
    "lines": lambda records: "".join(json.dumps(record) + "\n" for record in records).encode(),
    "csv": as_csv,
    "arrow": as_arrow,
}
every_form = pytest.mark.parametrize("write", WRITERS.values(), ids=WRITERS)


def batches(content, reader=READER):
    return list(reader.read(io.BytesIO(content), form_of(content[:65536])))


def read(content, reader=READER):
    return np.concatenate([batch.values for batch in batches(content, reader)]).tolist()


@every_form
def test_every_form_gives_the_same_values(write):
    assert read(write([GOOD, GOOD | {"size": 7.0}])) == [VALUES, [7, *VALUES[1:]]]


@every_form
def test_extra_fields_are_ignored_and_spare_ones_optional(write):
    record = {name: value for name, value in GOOD.items() if name != "spare"} | {
        "note": "x",
        "odd": float("nan"),
    }
    assert read(write([record])) == [VALUES]
    assert read(write([GOOD, GOOD | {"spare": None}])) == [VALUES, VALUES]


@every_form
def test_names_match_in_any_case_and_unseen_ones_are_unknown(write):
    records = [GOOD | {"service": " HTTP", "state": "sf"}, GOOD | {"service": "quic", "state": "S0"}]
    assert [row[2:4] for row in read(write(records))] == [[2, 1], [0, 0]]


@every_form
def test_null_is_missing_where_the_schema_allows_it(write):
    assert np.isnan(read(write([GOOD, GOOD | {"gap s": None}]))[1][5])


@every_form
@pytest.mark.parametrize("value", [float("nan"), float("inf"), -float("inf")])
def test_infinity_is_missing_in_a_nullable_number_with_no_bounds(write, value):
    values = read(write([GOOD, GOOD | {"gap s": value, "note": 'a "b": NaN}'}]))
    np.testing.assert_equal(values, [VALUES, [*VALUES[:5], np.nan]])


@every_form
def test_a_boolean_may_be_true(write):
    assert read(write([GOOD | {"open": True}])) == [VALUES]


@every_form
@pytest.mark.parametrize(
    ("field", "value"),
    [
        *(
            ("size", value)
            for value in (-3, 1.5, "many", None, float("nan"), float("inf"), -float("inf"), True)
        ),
        ("rate", 1.01),
        ("open", 2),
        ("open", 0.5),
        ("spare", 10),
        ("spare", float("nan")),
        ("service", None),
        ("service", ""),
        ("state", "XX"),
        ("src_ip", "10.0.0.256"),
        ("dst_port", 65536),
        ("ts", "yesterday"),
        ("ts", 1.7e12),
        ("flow_id", -1),
    ],
)
def test_a_bad_value_names_its_record_and_field(write, field, value):
    with pytest.raises(RecordError) as raised:
        read(write([GOOD, GOOD, GOOD | {field: value}]))
    assert (raised.value.index, raised.value.field) == (2, field)


@every_form
def test_the_message_gives_the_value_and_the_rule(write):
    with pytest.raises(
        RecordError,
        match=r'^(line 4000[12], )?record 40000: "size" is -3; it must be a whole number, 0 or more$',
    ):
        read(write([GOOD] * 40_000 + [GOOD | {"size": -3}]))


@every_form
@pytest.mark.parametrize("field", ["size", "gap s"])
def test_a_needed_field_that_is_absent_is_named(write, field):
    with pytest.raises(RecordError, match=f'record 0: "{field}" is missing'):
        read(write([{name: value for name, value in GOOD.items() if name != field}]))


@pytest.mark.parametrize("form", ["array", "arrow"])
def test_a_number_is_not_a_name(form):
    with pytest.raises(RecordError, match='record 0: "service" is 80; it must be a name'):
        read(WRITERS[form]([GOOD | {"service": 80}]))


@every_form
@pytest.mark.parametrize("ts", ["2026-03-01T12:00:00.5+02:00", "2026-03-01 10:00:00.5", 1772359200.5])
def test_context_comes_out_in_one_spelling(write, ts):
    record = GOOD | {
        "ts": ts,
        "src_ip": "2001:DB8:0::1",
        "dst_ip": "10.0.0.1",
        "dst_port": 80,
        "flow_id": 2**62 + 1,
    }
    (context,) = batches(write([record]))[0].context.to_pylist()
    assert context["ts"] == datetime(2026, 3, 1, 10, 0, 0, 500_000, UTC)
    assert [context[name] for name in ("src_ip", "dst_ip", "dst_port")] == ["2001:db8::1", "10.0.0.1", 80]
    assert context["flow_id"] == 2**62 + 1


@pytest.mark.parametrize(
    "text",
    [
        f"\ufeff{HEADER}\r\n{ROW}\r\n",
        f"{HEADER}\n{ROW}",
        f"\n{HEADER}\n\n{ROW}\n,,,,,,\n  \n",
        f"Flows of March\nExported by night shift,,,,,,\n\n{HEADER}\n{ROW}\n",
        f"{HEADER.upper().replace(',', ', ')}\n{ROW.replace(',', ', ')}\n",
        f",{HEADER}\n0,{ROW}\n",
        f"{HEADER}\n{ROW}\n".replace(",", "\t"),
        f"{HEADER}\n{ROW}\n".replace(",", ";"),
        f"{HEADER}\n{ROW}\n".replace(",", ";").replace(".", ","),
        f'{HEADER},note\n{ROW},"two\nlines, ""quoted"""\n',
        f"{HEADER}\n{HEADER}\n{ROW}\n",
        "% made up\n@relation r\n" + "".join(f"@attribute '{name}' x\n" for name in GOOD) + f"@data\n{ROW}\n",
    ],
)
def test_a_csv_as_people_save_it_gives_the_clean_values(text):
    assert read(text.encode()) == [VALUES]


def test_quoted_line_breaks_survive_the_cut_into_blocks():
    row = f'{ROW},"{"line" * 9}\n{"line" * 9}\n"\n'
    assert read(f"{HEADER},note\n{row * 40_000}".encode()) == [VALUES] * 40_000


@pytest.mark.parametrize("tail", ["", ",normal.", ",neptune,21"])
def test_kdd99_files_need_no_header(tail):
    reader = RecordReader(Rules(kdd99.SCHEMA, ("duration", "dst_host_srv_rerror_rate"), {}))
    assert read(f"9,tcp,http,SF,{'0,' * 36}0.5{tail}\n".encode(), reader) == [[9, 0.5]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (f"{HEADER}\n{ROW}\n{ROW[:-2]}\n".encode(), "record 1: has 6 columns where the file has 7"),
        (
            f"{HEADER},SIZE\n{ROW},1\n".title().replace("Size", "SIZE", 1).encode(),
            '2 columns are named "size"',
        ),
        (f"{HEADER}\n{ROW}\n".encode("utf-16"), "not UTF-8"),
        (b"1,2,3\n4,5,6\n", "line 1 is not a header"),
        (b"", "empty"),
        (b"@data\n", "is missing"),
        (b"a," * 1_200_000, "longer than the limit"),
        (b"[{", "not valid JSON"),
        (b'{"records": [3]}', "record 0: must be a JSON object"),
        (b'{"a":' + b"[" * 1_000_000, "nested too deep"),
        (b"PAR1 and no more", "not a valid Parquet"),
        (as_arrow([GOOD])[:-30], "not a valid Arrow stream"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unreadable_input_names_the_cause(content, message):
    with pytest.raises(GreywatchError, match=message):
        read(content)


def test_a_deep_value_in_any_column_of_a_table_is_refused():
    body = b'{"a":' + b"[" * 20_000 + b"]" * 20_000 + b"}"
    with pytest.raises(GreywatchError, match="nested too deep"):
        list(read_table(io.BytesIO(body), Form.JSON))


@pytest.mark.parametrize("write", [pyarrow.parquet.write_table, pyarrow.feather.write_feather])
def test_columnar_files_are_read(write):
    file = io.BytesIO()
    write(pa.Table.from_pylist([GOOD]), file)
    assert read(file.getvalue()) == [VALUES]


@pytest.mark.parametrize(
    "compress", [gzip.compress, bz2.compress, lzma.compress, lambda b: pa.compress(b, "zstd")]
)
def test_compression_is_found_from_the_content_and_damage_names_the_file(compress, tmp_path):
    path, content = tmp_path / "flows", as_csv([GOOD] * 3)
    path.write_bytes(compress(content))
    with open_file(path) as (head, stream):
        assert head == stream.read() == content
    path.write_bytes(path.read_bytes()[:-6])
    with pytest.raises(FormatError, match="flows cannot be read"), open_file(path) as (_, stream):
        stream.read()


@every_form
@given(st.lists(st.tuples(st.integers(0, 2000), st.integers(0, 255)), min_size=1, max_size=4))
def test_damaged_input_is_read_or_refused_and_never_crashes(write, changes):
    content = bytearray(write([GOOD | {"ts": 5, "src_ip": "::1"}] * 2))
    form = form_of(bytes(content))
    for place, byte in changes:
        content[place % len(content)] = byte
    try:
        for batch in READER.read(
            pa.BufferReader(content) if form is Form.ARROW else io.BytesIO(content), form
        ):
            assert np.isfinite(batch.values[:, :5]).all()
    except GreywatchError as error:
        assert len(str(error).splitlines()) == 1


@pytest.mark.parametrize(
    ("name", "rows"),
    [
        ("kdd99/kddcup.data_10_percent.gz", 494_021),
        ("kdd99/corrected.gz", 311_029),
        ("nsl-kdd/KDDTrain+_20Percent.txt.gz", 25_192),
        ("nsl-kdd/KDDTest+.txt.gz", 22_544),
        ("nsl-kdd/KDDTest+.arff.gz", 22_544),
    ],
)
def test_every_row_of_the_real_files_is_valid(public_data, name, rows):
    reader = RecordReader(Rules(kdd99.SCHEMA, kdd99.SCHEMA.names, {}))
    with open_file(public_data / name) as (head, stream):
        assert sum(len(batch.values) for batch in reader.read(stream, form_of(head))) == rows


@every_form
def test_a_name_matches_through_full_width_letters_and_a_trailing_dot(write):
    names = ("\uff48\uff54\uff54\uff50", "http.", "http" + " " * 2000)
    assert [row[2] for row in read(write([GOOD | {"service": name} for name in names]))] == [2, 2, 0]


@pytest.mark.parametrize("field", ["size", "service", "src_ip"])
def test_a_time_that_python_cannot_hold_is_still_named(field):
    batch = pa.RecordBatch.from_pylist([GOOD | {field: None}]).drop_columns(field)
    with pytest.raises(RecordError, match=f'"{field}" is "a timestamp'):
        read(ipc.write_stream(batch.append_column(field, pa.array([2**62], pa.timestamp("s")))))


def test_categories_may_be_views_as_polars_writes_them():
    def category(*names):
        return pa.DictionaryArray.from_arrays(pa.array([0], pa.uint32()), pa.array(names, pa.string_view()))

    columns = {name: [value] for name, value in GOOD.items()}
    columns |= {"service": category("http", "ftp"), "size": category("1500"), "src_ip": category("192.0.2.1")}
    ((values, context),) = READER.table(pa.table(columns))
    assert (values.tolist(), context["src_ip"].to_pylist()) == ([VALUES], ["192.0.2.1"])


def test_a_damaged_length_in_an_arrow_stream_is_named_as_damage(detector, examples, tmp_path):
    batch = pa.RecordBatch.from_pylist(list(examples.values()))
    stream = ipc.write_stream(batch)
    size = pa.ipc.read_message(batch.serialize()).body.size.to_bytes(8, "little")
    (path := tmp_path / "records").write_bytes(stream.replace(size, (1 << 60).to_bytes(8, "little")))
    with path.open("rb") as file, pytest.raises(GreywatchError, match="not a valid Arrow stream"):
        list(detector.reader.read(file, Form.ARROW))
