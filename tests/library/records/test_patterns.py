"""The compiled scanner must agree with the general readers on whatever it does not give up."""

import io
import json
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from greywatch import live
from greywatch.errors import GreywatchError
from greywatch.records import patterns
from greywatch.records.patterns import Scanner
from greywatch.records.reader import Form, RecordReader
from greywatch.records.rules import Rules
from greywatch.schema import Field, Schema

SCHEMA = Schema(
    "test",
    (
        Field("size", "number", nullable=True),
        Field("count", "integer", low=0, high=500),
        Field("service", "category"),
        Field("protocol", "category", values=("tcp", "udp")),
        Field("land", "boolean"),
    ),
)
VOCABULARIES = {"service": ("http", "http_443", "X11"), "protocol": ("tcp",)}
RULES = Rules(SCHEMA, ("count", "size", "service", "protocol"), VOCABULARIES)
SCANNER, GENERAL = Scanner(RULES), RecordReader(RULES)
NAMES = (*SCHEMA.names, "label")
RECORDS = [
    dict(zip(NAMES, cells, strict=True))
    for cells in [
        (0.1, 3, "http_443", "tcp", 1, "a b"),
        (-2.5e-07, 500.0, "http_4", "udp", 0, "smurf."),
        (None, 0, "x11", "tcp", None, ""),
    ]
]
VALUES = [[3, 0.1, 2, 1], [500, -2.5e-07, 0, 0], [0, np.nan, 3, 1]]
TCP, UDP = (live.PROTOCOLS.index(name) + 1 for name in ("tcp", "udp"))
ENDS = ("ts", "src_ip", "dst_port", "sensor", "flow_id")
ADDRESSED = [
    dict(zip(ENDS, cells, strict=True)) | record
    for record, cells in zip(
        RECORDS,
        [
            (1_700_000_000.25, "10.0.0.1", 80, "edge 1", 2**63 - 1),
            (1.7e9, "2001:DB8::1", 0, None, 7),
            (None, None, None, "e", None),
        ],
        strict=True,
    )
]
DATED = [record | {"ts": "2026-01-05 09:00:10.25Z"} for record in ADDRESSED]


@pytest.fixture(autouse=True, scope="module")
def short_texts_too():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(patterns, "FEW_BYTES", 0)
        yield


def as_csv(records, end="\n", quote=""):
    def cell(value):
        return f"{quote}{value}{quote}" if isinstance(value, str) else "" if value is None else str(value)

    return "".join(f"{','.join(row)}{end}" for row in [records[0], *(map(cell, r.values()) for r in records)])


def texts(records):
    return [
        (Form.JSON, json.dumps(records)),
        (Form.JSON, json.dumps(records, separators=",:")),
        (Form.JSON, json.dumps({"records": records}, indent=2) + "\n"),
        (Form.JSON_LINES, "".join(f"{json.dumps(record)}\r\n" for record in records)),
        (Form.CSV, as_csv(records)),
        (Form.CSV, as_csv(records, "\r\n", '"').rstrip()),
    ]


def scanned(form, text):
    return SCANNER.csv(text) if form is Form.CSV else SCANNER.json(text, lines=form is Form.JSON_LINES)


def contexts(*batches):
    """Each record's, without what it lacks."""
    rows = (
        row for one in batches for row in (one.context and one.context.to_pylist()) or [{}] * len(one.values)
    )
    return [
        {name: value for name, value in row.items() if value is not None and value == value} for row in rows
    ]


@pytest.mark.parametrize(("form", "text"), texts(RECORDS))
def test_plain_text_is_scanned(form, text):
    np.testing.assert_array_equal(scanned(form, text.encode()).values, VALUES)


@pytest.mark.parametrize(("form", "text"), texts(ADDRESSED))
def test_addresses_are_scanned_with_the_notes_that_incidents_read(form, text):
    batch = scanned(form, text.replace("0000.25", "0000.2500000000001").encode())
    np.testing.assert_array_equal(batch.values, VALUES)
    first = {"ts": datetime(2023, 11, 14, 22, 13, 20, 250_000, UTC), "src_ip": "10.0.0.1", "dst_port": 80}
    second = {"ts": datetime(2023, 11, 14, 22, 13, 20, 0, UTC), "src_ip": "2001:db8::1", "dst_port": 0}
    assert contexts(batch) == [
        first | {"sensor": "edge 1", "flow_id": 2**63 - 1, "protocol": TCP, "land": 1},
        second | {"flow_id": 7, "protocol": UDP, "land": 0},
        {"sensor": "e", "protocol": TCP},
    ]


def test_a_long_text_is_cut_into_batches_with_their_own_addresses():
    records = [ADDRESSED[0] | {"flow_id": number} for number in range(20_000)]
    batches = list(
        RecordReader(RULES, compiled=True).read(io.BytesIO(json.dumps(records).encode()), Form.JSON)
    )
    assert [len(batch.values) for batch in batches] == [16_384, 3616]
    assert [row["flow_id"] for row in contexts(*batches)] == list(range(20_000))


@pytest.mark.parametrize(
    "change",
    [{"src_ip": "10.0.0"}, {"src_ip": 5}, {"dst_port": 65536}, {"ts": -1}, {"sensor": "-"}, {"sensor": 1.5}],
)
def test_it_gives_up_on_a_bad_or_odd_context(change):
    assert SCANNER.json(json.dumps([ADDRESSED[0] | change] * 2).encode()) is None


def test_a_lone_record_is_scanned_and_two_are_no_document():
    lone = json.dumps(RECORDS[0]).encode()
    np.testing.assert_array_equal(SCANNER.json(lone).values, VALUES[:1])
    assert SCANNER.json(lone + b"," + lone) is None


@pytest.mark.parametrize(
    "change",
    [
        *({"count": value} for value in (501, -1, 2.5, None, "3")),
        *({"protocol": value} for value in ("icmp", "", None, 6)),
        *({"service": value} for value in ("HTTP", " http", "nan", "h\u00e9", 'a"b')),
        {"land": 2},
        {"size": 1e-30},
        {"src_ip": "10.0.0.1"},
        {"Count": 4},
    ],
)
@pytest.mark.parametrize("place", [0, 2])
def test_it_gives_up_on_a_broken_rule_or_an_odd_record(change, place):
    records = [record | (change if number == place else {}) for number, record in enumerate(RECORDS)]
    assert SCANNER.json(json.dumps(records).encode()) is None


@given(st.from_regex(r"-?(0|[1-9][0-9]{0,7})(\.[0-9]{1,7})?([eE][-+]?1?[0-5])?", fullmatch=True))
def test_a_number_is_read_as_python_reads_it(number):
    assert SCANNER.rows(f"{number},1,http,tcp".encode(), NAMES[:4], ",").values[0, 1] == float(number)


def test_numbers_of_up_to_18_digits_are_read_as_python_reads_them():
    rng = np.random.default_rng(0)
    numbers = [*map(repr, (rng.random(20_000) + 0.01).tolist()), "9007199254740993", "4503599627370497.5"]
    numbers += map(
        "{}e-{}".format, rng.integers(10**15, 10**18, 50_000), rng.integers(0, 23, 50_000), strict=True
    )
    text = "".join(f"{number},1,http,tcp\n" for number in numbers).encode()
    assert SCANNER.rows(text, NAMES[:4], ",").values[:, 1].tolist() == list(map(float, numbers))


PIECES = [*(bytes([byte]) for byte in b'01-+.eE"\\,:;[]{} \t\r\n\0\xffxX_'), b"", b"null", b"nan", b"9" * 20]
EDITS = st.tuples(st.floats(0, 1), st.integers(0, 3), st.sampled_from(PIECES))


@settings(max_examples=4000)
@given(
    st.sampled_from([*texts(RECORDS), *texts(ADDRESSED), *texts(DATED)]),
    st.lists(EDITS, min_size=1, max_size=2),
)
def test_what_it_accepts_the_general_readers_read_alike(case, edits):
    form, text = case[0], case[1].encode()
    for share, dropped, piece in edits:
        at = int(share * len(text))
        text = text[:at] + piece + text[at + dropped :]
    if (batch := scanned(form, text)) is not None:
        expected = list(GENERAL.read(io.BytesIO(text), form))
        np.testing.assert_array_equal(batch.values, np.concatenate([one.values for one in expected]))
        assert contexts(batch) == contexts(*expected)


def test_an_error_is_worded_and_counted_as_without_it():
    text = as_csv([*RECORDS * 20_000, RECORDS[0] | {"count": 501}]).encode()
    with pytest.raises(GreywatchError, match=r'line 60002, record 60000: "count" is 501'):
        list(RecordReader(RULES, compiled=True).read(io.BytesIO(text), Form.CSV))


def test_a_buffer_of_offsets_may_have_bytes_to_spare():
    offsets = pa.py_buffer(np.array([0, 4], np.int32).tobytes() + b"\0")
    service = pa.Array.from_buffers(pa.string(), 1, [None, offsets, pa.py_buffer(b"http")])
    batch = pa.record_batch({"size": [1], "count": [1], "service": service, "protocol": ["udp"]})
    (records,) = RecordReader(RULES, True).table(batch)
    assert records.values[0, 2] == 1


@pytest.mark.parametrize("kind", [pa.string(), pa.large_string()])
@pytest.mark.parametrize("odd", ["X11", "http_44", "new", "HTTP ", "'http'", "h\u00e9"])
def test_names_in_an_arrow_column_get_the_same_codes(kind, odd):
    services = pa.array(["skipped", "http", odd, "http_443"], kind)
    batch = pa.record_batch({"size": [1] * 4, "count": [1] * 4, "service": services, "protocol": ["udp"] * 4})
    (compiled,), (general,) = (reader.table(batch[1:]) for reader in (RecordReader(RULES, True), GENERAL))
    np.testing.assert_array_equal(compiled.values, general.values)
    assert compiled.values[::2, 2].tolist() == [1, 2]
