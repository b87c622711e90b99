import gzip
from datetime import UTC, datetime

import pytest

from greywatch.errors import FormatError
from greywatch_sensor.flowlogs import logs
from tests.sensor.flowlogs.writers import CONN, UNANSWERED, conn, header, jsonl, pick, probes, rows, tsv

SOME = [
    conn(0.25, 40000),
    conn(1, 40001, **UNANSWERED),
    conn(2, 40002, id_orig_h="2001:db8::1", id_resp_h="2001:db8::2"),
]


def test_a_line_becomes_a_record_with_what_zeek_cannot_see_missing(files):
    (record,) = files.read(tsv([conn()]))
    assert record["ts"] == datetime(2023, 11, 14, 22, 13, 20, 250000, UTC)
    assert pick([record], "src_ip", "src_port", "dst_ip", "dst_port") == [("10.0.0.1", 40000, "10.0.0.2", 80)]
    assert pick([record], "src_packets", "dst_packets", "src_bytes", "dst_bytes", "seconds") == [
        (6, 7, 300, 5000, 1.5)
    ]
    assert pick([record], "opening", "outcome", "service") == [("syn", "exchanged", "http")]
    unseen = (
        "failed_logins",
        "shell",
        "fragment_faults",
        "service_logins_long",
        "hot",
        "urgent",
        "logged_in",
    )
    assert pick([record], *unseen) == [(None,) * len(unseen)]


def iso(row):
    return row | {"ts": datetime.fromtimestamp(row["ts"], UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")}


FORMS = {
    "columns in another order": tsv(SOME, list(CONN)[::-1]),
    "a header that changes": tsv(SOME[:1]) + "#close\t2023\n" + tsv(SOME[1:], list(CONN)[::-1]),
    "another separator": tsv(SOME).replace("\\x09", "\\x7c").replace("\t", "|"),
    "another mark for unset": tsv(SOME).replace("\t-", "\tNULL"),
    "a plain header": "\t".join(CONN) + "\n" + rows(SOME),
    "saved on Windows": "\ufeff" + tsv(SOME).replace("\n", "\r\n\r\n"),
    "carriage returns": tsv(SOME).replace("\n", "\r"),
    "quoted, with a last separator": header()
    + "".join('"' + line.replace("\t", '"\t"') + '"\t\n' for line in rows(SOME).splitlines()),
    "no last line feed": tsv(SOME).rstrip(),
    "ISO times": tsv(map(iso, SOME)),
    "gzip": gzip.compress(tsv(SOME).encode()),
    "JSON": jsonl(SOME),
    "JSON with ISO times": jsonl(map(iso, SOME)),
    "JSON with both kinds of time": jsonl([SOME[0], *map(iso, SOME[1:])]),
    "JSON with milliseconds": jsonl(row | {"ts": int(row["ts"] * 1000)} for row in SOME),
    "JSON with underscores": jsonl(SOME).replace('"id.', '"id_'),
    "JSON among other logs": jsonl(
        [{"_path": "dns", "id.orig_h": "::1"}, *(row | {"_path": "conn"} for row in SOME)]
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_the_log_gives_the_same_records(files, form):
    expected = files.read(tsv(SOME))
    assert len(expected) == 3
    assert files.read(FORMS[form]) == expected
    assert not files.counters.get("bad_lines")


@pytest.mark.parametrize(
    ("state", "history", "packets", "outcome"),
    [
        ("S0", "S", (1, 0), "unanswered"),
        ("REJ", "Sr", (1, 1), "refused"),
        ("S1", "ShA", (2, 1), "empty"),
        ("SF", "ShAFf", (3, 2), "empty"),
        ("S2", "ShAF", (3, 1), "empty"),
        ("S3", "ShAf", (2, 2), "empty"),
        ("RSTO", "ShR", (2, 1), "aborted"),
        ("RSTR", "ShAr", (2, 2), "empty"),
        ("SH", "SF", (2, 0), "unanswered"),
        ("SHR", "^hf", (0, 2), "unanswered"),
    ],
)
def test_the_history_gives_zeeks_own_state(files, state, history, packets, outcome):
    changes = {"conn_state": state, "history": history, "orig_pkts": packets[0], "resp_pkts": packets[1]}
    row = conn(orig_bytes=0, resp_bytes=0, **changes)
    assert pick(files.read(tsv([row])), "flag", "outcome") == [(state, outcome)]
    assert pick(files.read(tsv([row], CONN.keys() - {"history"})), "flag") == [state]


def test_a_syn_ack_that_zeek_took_for_an_opening_is_a_reply(files):
    row = conn(port=443, id_resp_p=50000, **UNANSWERED | {"conn_state": "OTH", "history": "H"})
    assert pick(files.read(tsv([row])), "src_ip", "dst_port", "reversed", "opening") == [
        ("10.0.0.2", 443, 1, "syn_ack")
    ]


def test_icmp_has_its_type_in_the_port_and_other_protocols_their_number(files):
    ping = conn(0, 8, id_resp_p=0, proto="icmp", history=None, conn_state="OTH")
    ping6 = ping | {"id.orig_p": 128, "id.resp_p": 129, "id.orig_h": "fd00::1", "id.resp_h": "fd00::2"}
    tunnel = ping | {"id.orig_p": 0, "proto": "unknown_transport", "ip_proto": 50}
    found = pick(files.read(jsonl([ping, ping6, tunnel])), "protocol_type", "port_use", "src_port")
    assert found == [("icmp", "echo", 0), ("icmp", "echo", 0), ("esp", "none", 0)]


def test_a_payload_larger_than_its_packets_is_not_believed(files):
    assert pick(files.read(tsv([conn(orig_bytes=4_000_000_000)])), "src_bytes") == [620 - 6 * 40]


def test_packets_that_were_not_counted_are_missing(files):
    fields = [name for name in CONN if not name.endswith(("pkts", "ip_bytes"))]
    assert pick(files.read(tsv([conn()], fields)), "src_packets", "outcome", "dst_bytes") == [
        (None, "exchanged", 5000)
    ]


@pytest.mark.parametrize(
    ("changes", "problem"),
    [
        ({"id.orig_h": "10.0.0.256"}, "\"id.orig_h\" is '10.0.0.256', not an IP address"),
        ({"id.resp_p": 70000}, '"id.resp_p" is'),
        ({"orig_pkts": "many"}, "\"orig_pkts\" is 'many', not a whole number"),
        ({"resp_bytes": -3}, '"resp_bytes" is'),
        ({"ts": "2023-13-01T00:00:00Z"}, "not a time"),
        ({"ts": 1e30}, "not a time"),
        ({"ts": None}, 'it has no "ts"'),
        ({"duration": "nan"}, "not a number of seconds"),
        ({"proto": "smoke"}, "\"proto\" is 'smoke'"),
    ],
)
@pytest.mark.parametrize(("write", "line"), [(tsv, 6), (jsonl, 2)])
def test_a_bad_line_is_counted_reported_and_skipped(files, caplog, write, line, changes, problem):
    assert pick(files.read(write([SOME[0], SOME[1] | changes, SOME[2]])), "src_port") == [40000, 40002]
    assert files.counters["bad_lines"] == 1
    assert "1 bad line skipped" in files.summary
    (message,) = (message for message in caplog.messages if "skipped" in message)
    assert f"skipped line {line}: " in message
    assert problem in message


@pytest.mark.parametrize("write", [tsv, jsonl])
@pytest.mark.parametrize(
    "junk",
    [b"cut\toff", b'{"ts": 17', b"\xff\xfe\x1b[2J", b'{"a":' * 100_000 + b"}", b"x" * (5 << 20)],
    ids=len,
)
def test_junk_between_lines_spoils_none_of_them(files, write, junk):
    *head, last = write(SOME).encode().splitlines(keepends=True)
    assert pick(files.read(b"".join([*head, junk, b"\n", last])), "src_port") == [40000, 40001, 40002]
    assert files.counters["bad_lines"] >= 1


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        (header(), "no usable line; it holds no connection"),
        (header() + "a\tb\n", "no usable line; line 5: it does not have the header's 17 fields"),
        (tsv(SOME, list(CONN)[:7]).replace("conn", "dns"), "from Zeek's 'dns' log"),
        (rows(SOME), "not a pcap or pcapng capture, a Zeek conn.log with its header"),
    ],
)
def test_a_file_with_no_usable_line_is_one_error(files, caplog, content, cause):
    with pytest.raises(FormatError, match=cause):
        files.read(content)
    assert not [record for record in caplog.records if record.levelname == "WARNING"]


def test_a_cut_off_gzip_gives_its_whole_lines(files, caplog):
    packed = gzip.compress(tsv(probes(range(1, 3000))).encode())
    ports = pick(files.read(packed[: len(packed) // 2]), "dst_port")
    assert ports == list(range(1, len(ports) + 1))
    assert len(ports) > 1000
    assert "is cut off" in caplog.text
    assert not files.counters.get("bad_lines")


def test_lines_that_straddle_blocks_are_whole(files, monkeypatch):
    content = tsv(probes(range(1, 100)))
    expected = files.read(content)
    monkeypatch.setattr(logs, "BLOCK_BYTES", 333)
    assert files.read(content) == expected
