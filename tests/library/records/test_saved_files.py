"""Files as spreadsheets and people save them."""

import io
import json
import zipfile
from datetime import UTC, datetime

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from greywatch.errors import FormatError, GreywatchError, LimitError, RecordError
from greywatch.records.reader import Book, RecordReader, form_of, read_table
from greywatch.records.rules import Rules
from greywatch.records.streams import unpacked
from greywatch.schema import Field, Schema

SCHEMA = Schema(
    "test",
    (Field("src_bytes", "number", low=0), Field("rate", "number", low=0), Field("service", "category")),
)
READER = RecordReader(Rules(SCHEMA, SCHEMA.names, {"service": ("ftp", "http")}))
HEADER = ["src_bytes", "rate", "service"]


def batches(content, **book):
    head, stream = unpacked(io.BytesIO(content.encode() if isinstance(content, str) else content))
    return list(READER.read(stream, form_of(head), Book(**book)))


def read(content, **book):
    return np.concatenate([batch.values for batch in batches(content, **book)]).tolist()


def table(content):
    return pa.Table.from_batches(read_table(io.BytesIO(content), form_of(content))).to_pydict()


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        sheet.sheet_state = "hidden" if name == "hidden" else "visible"
        for row in rows:
            sheet.append(row)
    book.save(file := io.BytesIO())
    return file.getvalue()


def zipped(method=zipfile.ZIP_DEFLATED, **members):
    with zipfile.ZipFile(file := io.BytesIO(), "w", method) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


@pytest.mark.parametrize(
    "text",
    [
        'src_bytes,rate,service\n"1,500",0.25,http\n',
        'src_bytes,rate,service\n"1,500.0","0,25",http\n',
        "src_bytes;rate;service\n1.500;0,25;http\n",
        "src_bytes;rate;service\n1\u00a0500;0,25;http\n",
        "src_bytes;rate;service\n1'500;0.25;http\n",
        "sep=;\nSrc Bytes;Rate;SERVICE\n1500;2,5E-1;http\n",
        "src_bytes,rate,service\r1500,0.25,http\r",
        'Traffic,Traffic,Kind\n"src\nbytes",rate,service\n1500,0.25,http\n',
        'src_bytes, rate, service\n1500, 0.25, "http"\n',
        "src_bytes,rate,service\n1500,0.25,b'http'\n",
        "@relation r\n@attribute src_bytes real\n@attribute rate real\n@attribute service {http}\n"
        "@data\n% one\n1500,0.25,'http'\n",
    ],
)
def test_each_way_of_writing_a_row_gives_its_values(text):
    assert read(text) == [[1500, 0.25, 2]]


@given(
    st.lists(st.integers(0, 10**12), min_size=1, max_size=8),
    st.integers(0, 4),
    st.sampled_from([",.", ".,", " ,", "'.", "\u202f,"]),
)
def test_grouped_numbers_read_back_once_the_file_shows_its_mark(numbers, decimals, marks):
    written = [f"{number / 10**decimals:,.{decimals}f}" for number in numbers]
    rows = "".join(f"{text};0.5;ftp\n" for text in written).translate(str.maketrans(",.", marks))
    expected = [float(text.replace(",", "")) for text in written]
    assert [row[0] for row in read(f"src_bytes;rate;service\n{rows}")] == expected


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("5;1;ftp\n1.000;1;ftp", "no decimal mark elsewhere"),
        ("5;1;ftp\n1,000;1;ftp", "no decimal mark elsewhere"),
        ("5;0.5;ftp\n1,000;0,5;ftp", "both decimal points and decimal commas"),
    ],
)
def test_a_number_that_reads_two_ways_is_refused(rows, cause):
    with pytest.raises(RecordError, match=f'line 3, record 1: "src_bytes" is "1.000".*{cause}'):
        read(f"src_bytes;rate;service\n{rows}\n")


def test_the_decimal_mark_holds_for_the_whole_file():
    rows = "1;0,5;ftp\n" + "1.500;1;ftp\n" * 200_000
    assert read(f"src_bytes;rate;service\n{rows}")[-1] == [1500, 1, 1]


def test_training_gets_plain_numbers_and_other_text_untouched():
    content = b"host;ports;size;label\n192.168.100.200;web, mail;1.500,5;x\n"
    assert table(content) == {
        "host": ["192.168.100.200"],
        "ports": ["web, mail"],
        "size": ["1500.5"],
        "label": ["x"],
    }


@pytest.mark.parametrize("filler", [0, 150_000])
@pytest.mark.parametrize(
    ("bad", "cause"), [("-1,1,ftp,", '"src_bytes" is "-1"'), ("1", "has 1 column where")]
)
def test_an_error_names_the_line_whatever_stands_above_it(filler, bad, cause):
    header = "src_bytes,rate,service,note"
    lines = [
        "Title",
        "",
        header,
        *["1,1,ftp,"] * filler,
        '1,1,ftp,"two',
        "",
        '"',
        ",,,",
        header,
        '1,1,ftp,5" disk',
        " ",
        bad,
    ]
    with pytest.raises(RecordError, match=f"^line {len(lines)}, record {filler + 2}: {cause}"):
        read("\r\n".join(lines))


@pytest.mark.parametrize(
    ("bad", "cause"), [('{"rate": 1}', "line 40003, record 40000"), ("{,}", "at line 40003")]
)
def test_an_error_in_json_lines_names_the_line(bad, cause):
    good = json.dumps({"src_bytes": 1, "rate": 1, "service": "ftp"})
    with pytest.raises(GreywatchError, match=cause):
        read("\n".join([*[good] * 40_000, "", " ", bad]))


def test_a_workbook_is_read_from_its_one_visible_table():
    when = datetime(2026, 3, 1, 10, 30)
    rows = [
        [],
        [None, "March"],
        [None, *HEADER, "ts"],
        [None, 1.234, "0,5", "http", when],
        [],
        [None, 1500, 1, "ftp", when],
    ]
    content = workbook(notes=[["Read me"], ["first"]], flows=rows, hidden=[HEADER, [9, 9, "ftp"]], empty=[])
    (records,) = batches(content)
    assert records.values.tolist() == [[1.234, 0.5, 2], [1500, 1, 1]]
    assert records.context["ts"][0].as_py() == when.replace(tzinfo=UTC)
    assert table(content)["service"] == ["http", "ftp"]


def test_a_workbook_of_csv_lines_in_one_column_is_read():
    assert read(workbook(flows=[["src_bytes,rate,service"], ["1500,0.25,http"]])) == [[1500, 0.25, 2]]


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (
            workbook(a=[[], [], HEADER, [1, 1, "a\nb"], [1, "#DIV/0!", "ftp"]]),
            {},
            'row 5, record 1: "rate" is "#DIV',
        ),
        (workbook(a=[HEADER], b=[HEADER]), {}, "sheets 'a', 'b' could each"),
        (workbook(a=[HEADER]), {"sheet": "b"}, "no sheet 'b', only 'a'"),
        (workbook(a=[]), {}, "empty"),
        (zipped(**{"[Content_Types].xml": "a text document"}), {}, "not a readable workbook"),
        (zipped(a="", b=""), {}, "holds 2 files"),
        (zipped(zipfile.ZIP_BZIP2, a=""), {}, "unusual compression"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_workbook_or_archive_that_cannot_be_read_names_the_cause(content, options, message):
    with pytest.raises((FormatError, RecordError), match=message):
        read(content, **options)


@pytest.mark.parametrize(
    "rows",
    [[HEADER, *[["x" * 30_000] * 3] * 20], [HEADER, *[[]] * 1_000_000, {90: 1}]],
    ids=["one long text many times", "one far cell"],
)
def test_a_small_workbook_that_unfolds_hugely_is_refused(rows):
    with pytest.raises(LimitError, match="limit of 1 MB"):
        read(workbook(flows=rows), limit_mb=1)


def test_a_zip_archive_of_one_file_is_that_file():
    members = {
        "flows/": "",
        "flows/a.csv": "src_bytes,rate,service\n1,2,ftp\n",
        "__MACOSX/flows/._a.csv": "x",
    }
    assert read(zipped(**members)) == [[1, 2, 1]]


def test_an_empty_parquet_file_still_has_its_columns_checked():
    assert read(pd.DataFrame(columns=HEADER).to_parquet()) == []
    with pytest.raises(RecordError, match='"src_bytes" is missing: the columns lack it, and 1 more'):
        read(pd.DataFrame(columns=["rate"]).to_parquet())


@pytest.mark.parametrize("rows", [2, 1000])
def test_frames_of_any_size_follow_the_same_rules(rows):
    frame = pd.DataFrame(
        {"Src Bytes": np.uint8(7), "rate": pd.array([1] * rows, "Int64"), "flow_id": 2**62 + 1}
    )
    frame["service"] = pd.Categorical(["ftp"] * rows)
    ((values, context),) = READER.table(frame)
    assert (values[-1].tolist(), context["flow_id"][0].as_py()) == ([7, 1, 1], 2**62 + 1)
    for column, cells, shown in (
        ("rate", np.nan, "empty"),
        ("rate", True, "true"),
        ("service", 80, "80"),
        ("service", pd.NA, "empty"),
    ):
        with pytest.raises(RecordError, match=f'"{column}" is {shown}'):
            list(READER.table(frame.assign(**{column: cells})))
