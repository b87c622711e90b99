from datetime import UTC, datetime

import pytest

from greywatch.errors import FormatError
from tests.sensor.flowlogs.writers import event, jsonl, pick

STATS = {"event_type": "stats", "stats": {"flow": {"tcp": 3}}}
ONE_PACKET = {"pkts_toserver": 1, "bytes_toserver": 60, "pkts_toclient": 0, "bytes_toclient": 0}


def test_a_flow_event_becomes_a_record_in_utc_and_without_its_headers(files):
    (record,) = files.read(jsonl([event()]))
    assert record["ts"] == datetime(2023, 11, 14, 22, 13, 20, 250000, UTC)
    assert pick([record], "src_packets", "dst_packets", "seconds", "flag") == [(6, 7, 1.5, "SF")]
    assert pick([record], "src_bytes", "dst_bytes") == [(704 - 6 * 54, 5470 - 7 * 54)]
    assert record["failed_logins"] is None


def test_other_events_are_passed_over_and_broken_ones_counted(files):
    content = jsonl([STATS, event(event_type="alert"), event(src_port=1234), event(event_type="netflow")])
    assert pick(files.read(content), "src_port") == [1234]
    assert not files.counters["bad_lines"]
    assert (
        len(
            files.read(
                content + jsonl([STATS])[:30] + "\n" + jsonl([event(dest_ip=None), event(proto="TPC")])
            )
        )
        == 1
    )
    assert files.counters["bad_lines"] == 3


def test_a_log_with_no_flow_event_says_how_to_get_them(files):
    with pytest.raises(FormatError, match='holds no event of the type "flow"'):
        files.read(jsonl([STATS]))


@pytest.mark.parametrize(
    ("flags", "replies", "expected"),
    [
        (("02", "00"), 0, ("syn", "unanswered", "S0")),
        (("02", "14"), 1, ("syn", "refused", "REJ")),
        (("02", "12"), 3, ("syn", "half_open", "S1")),
        (
            ("00", "00"),
            0,
            ("ack", "unanswered", "OTH"),
        ),  # a session that Suricata did not track is no NULL scan
    ],
)
def test_each_sides_flags_give_the_outcome_and_padding_is_no_payload(files, flags, replies, expected):
    flow = ONE_PACKET | {"pkts_toclient": replies, "bytes_toclient": 60 * replies}
    records = files.read(
        jsonl([event(flow=flow, tcp=dict(zip(("tcp_flags_ts", "tcp_flags_tc"), flags, strict=True)))])
    )
    assert pick(records, "opening", "outcome", "flag", "src_bytes") == [(*expected, 0)]


def test_protocols_without_ports(files):
    bare = {"src_port": None, "dest_port": None, "tcp": None, "flow": ONE_PACKET}
    ipv6 = {"src_ip": "fe80:0000:0000:0000:0000:0000:0000:0001", "dest_ip": "ff02:0:0:0:0:0:0:2"}
    events = [
        event(proto="ICMP", icmp_type=8, icmp_code=0, **bare),
        event(proto="IPv6-ICMP", icmp_type=133, icmp_code=0, **bare, **ipv6),
        event(proto="GRE", **bare),
        event(proto="253", **bare),
    ]
    assert pick(files.read(jsonl(events)), "protocol_type", "port_use", "src_ip") == [
        ("icmp", "echo", "10.0.0.1"),
        ("icmp", "control", "fe80::1"),
        ("gre", "none", "10.0.0.1"),
        ("ip_253", "none", "10.0.0.1"),
    ]


def test_rotated_logs_are_ordered_by_their_first_flows_and_not_their_first_events(files):
    later = event(flow={"start": "2023-11-15T00:00:00+0000", "end": "2023-11-15T00:00:01+0000"})
    files.read(jsonl([STATS] * 5000 + [later] * 3), jsonl([STATS] * 5000 + [event()] * 3))
    assert files.counters["late_records"] == 0
