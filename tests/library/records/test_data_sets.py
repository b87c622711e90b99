"""The habits of published data sets, on rows made up in their style."""

import io
import json
import lzma
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from greywatch import unsw
from greywatch.errors import RecordError
from greywatch.records.columns import match_columns
from greywatch.records.reader import RecordReader, form_of, read_table
from greywatch.records.rules import Rules
from greywatch.schema import Field, Schema

UNSW = RecordReader(
    Rules(unsw.SCHEMA, ("service", "smean", "ct_src_ltm", "ct_ftp_cmd"), {"service": ("-", "dns")})
)
RAW = dict.fromkeys(unsw.RAW_COLUMNS, 0) | {"srcip": "10.0.0.1", "dstip": "10.0.0.2", "proto": "udp"}
RAW |= {"state": "CON", "service": "-", "smean": 66, "ct_src_ltm": 3, "stime": 1421927414, "attack_cat": ""}

CIC_FIELDS = tuple(Field(name, "number", nullable=True) for name in ("Flow Bytes/s", "Fwd Header Length"))
CIC = RecordReader(Rules(Schema("custom", CIC_FIELDS), tuple(field.name for field in CIC_FIELDS), {}))
CIC_HEADER = (
    b"Flow ID, Source IP, Destination Port,Flow Bytes/s, Fwd Header Length, Fwd Header Length, Label\r\n"
)


def cic_row(rate=b"1.5", second=b"40", label=b"BENIGN"):
    return b"10.0.0.1-10.0.0.2-5-80-6,10.0.0.1,80,%b,40,%b,%b\r\n" % (rate, second, label)


def read(reader, content):
    (records,) = reader.read(io.BytesIO(content), form_of(content))
    return records


def table(content):
    return pa.Table.from_batches(read_table(io.BytesIO(content), form_of(content)))


def test_unsw_needs_no_header_whatever_its_ports_and_blanks():
    ports = ("0xc0a8", "-", " 53", "0x20205321")
    rows = [RAW | {"dsport": port, "ct_ftp_cmd": " "} for port in ports]
    content = "".join("\ufeff" + ",".join(map(str, row.values())) + "\r\n" for row in rows).encode()
    values, context = read(UNSW, content)
    np.testing.assert_equal(values, [[1, 66, 3, np.nan]] * 4)
    assert context["dst_port"].to_pylist() == [49320, None, 53, None]
    assert context["src_ip"].to_pylist() == ["10.0.0.1"] * 4
    assert context["proto"].to_pylist() == [2] * 4  # udp, after tcp
    assert context["ts"][0].as_py() == datetime(2015, 1, 22, 11, 50, 14, tzinfo=UTC)
    assert table(content).column_names == list(unsw.RAW_COLUMNS)


@pytest.mark.parametrize(
    "load",
    [
        lambda rows: read(UNSW, pd.DataFrame(rows).to_csv().encode()),
        lambda rows: read(UNSW, pd.DataFrame(rows).to_parquet()),
        lambda rows: read(UNSW, json.dumps({"records": rows}).encode()),
        lambda rows: read(UNSW, json.dumps([{"meta": {"a": 1}} | row for row in rows]).encode()),
        lambda rows: read(UNSW, "\n".join(map(json.dumps, rows)).encode()),
        lambda rows: next(UNSW.table(rows)),
        lambda rows: next(UNSW.table(pd.DataFrame(rows))),
        lambda rows: next(UNSW.table(pa.Table.from_pylist(rows))),
    ],
)
@pytest.mark.parametrize(
    "names",
    [
        ("smeansz", "ct_src_ ltm", "dsport"),
        ("SMean", "Ct Src Ltm", "Dst Port"),
        ("smean", "ct_src_ltm", " Destination Port"),
    ],
)
def test_other_spellings_of_a_field_work_in_every_form(load, names):
    row = {"service": "dns", "ct_ftp_cmd": 1} | dict(zip(names, (66, 3, 53), strict=True))
    values, context = load([row, row])
    assert (values.tolist(), context["dst_port"].to_pylist()) == ([[2, 66, 3, 1]] * 2, [53, 53])


def test_a_column_goes_to_the_field_that_is_spelt_most_like_it():
    smean = Field("smean", "number", aliases=("smeansz",))
    assert match_columns(["smeansz", "SMEAN"], [smean]) == {"smean": 1}
    assert match_columns(["ab", "A_B"], ["a_b"]) == {"a_b": 1}
    assert match_columns(["ab"], ["a_b", "ab"]) == {"ab": 0}


def test_a_feature_named_like_a_port_is_only_a_feature():
    reader = RecordReader(Rules(Schema("custom", (Field("sport", "number"),)), ("sport",), {}))
    assert read(reader, b"sport,x\n-1,a\n").values.tolist() == [[-1]]


@pytest.mark.parametrize("name", ["raw49-all-classes-4330", "raw49-file1-first20000"])
def test_the_real_unsw_files_read_the_same_with_no_header(public_data, name):
    content = lzma.decompress((public_data / "unsw-nb15" / f"{name}.csv.xz").read_bytes())
    expected = pd.read_csv(io.BytesIO(content), usecols=["smeansz"])["smeansz"]
    for text in (content, content.partition(b"\n")[2]):
        sizes = [records.values[:, 1] for records in UNSW.read(io.BytesIO(text), form_of(text))]
        assert np.concatenate(sizes).tolist() == expected.tolist()


def test_a_cicids_file_is_read_with_all_its_habits():
    rows = [cic_row(rate) for rate in (b"Infinity", b"-inf", b"NaN")]
    content = b"".join([CIC_HEADER, *rows, CIC_HEADER, cic_row(label=b"Web \x96 XSS"), b",,,,,,\r\n" * 3])
    values, context = read(CIC, content)
    np.testing.assert_equal(values, [[np.nan, 40]] * 3 + [[1.5, 40]])
    assert context.to_pylist()[0] == {"src_ip": "10.0.0.1", "dst_port": 80, "flow_id": None}
    assert table(content).column_names[3:] == ["Flow Bytes/s", "Fwd Header Length", "Label"]
    assert table(content)["Label"].to_pylist() == ["BENIGN"] * 3 + ["Web \ufffd XSS"]


@pytest.mark.parametrize("load", [table, lambda content: read(CIC, content)])
def test_two_columns_of_one_name_must_agree(load):
    load(CIC_HEADER + cic_row(second=b"40.0"))
    with pytest.raises(RecordError, match=r'line 3, record 1: "Fwd Header Length" names two columns.*40.*41'):
        load(CIC_HEADER + cic_row() + cic_row(second=b"41"))


def test_a_frame_may_hold_a_column_twice():
    frame = pd.DataFrame([[1.5, 40, 40]], columns=["Flow Bytes/s", *[" Fwd Header Length"] * 2])
    assert next(CIC.table(frame)).values.tolist() == [[1.5, 40]]


def test_a_label_that_is_also_a_column_name_is_not_taken_for_the_header():
    assert table(b"size,verdict\n5,attack\n").column_names == ["size", "verdict"]
