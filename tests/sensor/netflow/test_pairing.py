from collections import Counter

import pytest

from greywatch_sensor.flowlogs import meter
from greywatch_sensor.flowlogs.flow import NETFLOW
from greywatch_sensor.netflow.collector import Collector
from greywatch_sensor.remarks import Remarks
from tests.sensor.flowlogs.writers import SMALL, pick
from tests.sensor.netflow.exports import ACK, FIN, PSH, RST, SYN, capture, flow, reply, sent, whole

CLIENT, SERVER = "10.0.0.1", "10.0.0.2"


def bare(write, flags, packets=1, **more):
    return write(packets=packets, size=44 * packets, flags=flags, **more)


@pytest.mark.parametrize(
    ("records", "expected"),
    [
        ([bare(flow, SYN)], (0, "syn", "unanswered")),
        ([bare(reply, RST | ACK, 3), bare(flow, SYN, 3)], (0, "syn", "refused")),
        ([bare(reply, SYN | ACK, 5), bare(flow, SYN)], (0, "syn", "half_open")),
        ([bare(reply, SYN | ACK), bare(flow, SYN | RST, 2)], (0, "syn", "aborted")),
        ([bare(reply, SYN | ACK), bare(flow, SYN | ACK | RST, 3)], (0, "syn", "empty")),
        ([bare(reply, RST), bare(flow, ACK)], (0, "ack", "refused")),
        ([bare(flow, FIN | PSH | 32)], (0, "odd", "unanswered")),
        ([flow()], (0, "syn", "exchanged")),
        ([bare(reply, SYN | ACK, 3)], (1, "syn_ack", "unanswered")),
        ([reply(protocol=17), flow(protocol=17)], (0, "datagram", "exchanged")),
        ([reply(protocol=17)], (1, "datagram", "unanswered")),
    ],
)
def test_the_directions_join_with_the_client_as_src_whichever_comes_first(files, records, expected):
    found = pick(files.read(capture(whole(*records))), "src_ip", "dst_port", "reversed", "opening", "outcome")
    assert found == [(CLIENT, 80, *expected)]


def test_between_two_high_ports_the_earlier_side_is_the_client(files):
    ends = {"src": (SERVER, 50000), "dst": (CLIENT, 40000)}
    records = reply(0.01, **ends), flow(0, dst=(SERVER, 50000))
    assert pick(files.read(capture(whole(*records))), "src_ip") == [CLIENT]


def test_a_ping_pairs_with_its_reply_and_not_with_an_error(files):
    def icmp(write, kind):
        return write(protocol=1, flags=0) | {7: 0, 11: kind << 8}

    records = files.read(capture(whole(icmp(reply, 0), icmp(reply, 3), icmp(flow, 8))))
    assert pick(records, "src_ip", "port_use", "dst_packets") == [(CLIENT, "echo", 7), (SERVER, "error", 0)]


PIECES = [
    [write(start, start + 59, flags=flags) for write in (flow, reply)]
    for start, flags in ((0, SYN | PSH | ACK), (60, PSH | ACK), (120, FIN | PSH | ACK))
]


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 0, 1)])
def test_a_flow_cut_by_active_timeouts_is_one_connection(files, order):
    records = files.read(capture(*(whole(*PIECES[number]) for number in order)))
    assert pick(records, "src_packets", "dst_packets", "seconds", "flag") == [(18, 21, 179, "SF")]


def test_pieces_that_all_repeat_the_start_add_up(files):
    assert pick(files.read(capture(whole(flow(0, 60), flow(0, 120)))), "src_packets", "seconds") == [
        (12, 120)
    ]


def test_ports_used_again_are_another_connection(files):
    lookup = {"protocol": 17, "packets": 1, "size": 80}
    lookups = [
        write(at, at, **lookup) | {port: 53} for at in (20, 30) for write, port in ((flow, 11), (reply, 7))
    ]
    records = files.read(capture(whole(flow(), reply(), flow(5), reply(5), *lookups)))
    assert pick(records, "dst_port", "src_packets", "dst_packets") == [(80, 6, 7)] * 2 + [(53, 1, 1)] * 2


@pytest.mark.parametrize("second", ["192.0.2.1", "192.0.2.2"])
def test_a_flow_told_twice_counts_once(files, second):
    records = files.read(capture(whole(flow(), reply()), sent(whole(flow(0.002), reply(0.002)), second)))
    assert pick(records, "src_packets", "dst_packets") == [(6, 7)]
    assert files.counters["copied_records"] == 2


def in_rounds(*rounds):
    """The records of each round, and those of the exit."""
    collector, flow_meter, made = Collector(Counter(), Remarks()), meter.FlowMeter(NETFLOW, SMALL), []
    for records in rounds:
        collector.add(whole(*records), "192.0.2.1", 1)
        batches = [batch for flows in collector.flows() for batch in flow_meter.feed(flows)]
        made.append([*batches, *flow_meter.end_round()])
    return [
        [row for batch in batches for row in batch.to_pylist()] for batches in (*made, flow_meter.flush())
    ]


def shown(rounds):
    return [pick(records, "flow_id", "revision", "final", "src_packets", "dst_packets") for records in rounds]


def test_a_live_record_waits_a_round_for_its_other_half():
    assert shown(in_rounds([flow()], [reply()], [])) == [[], [(0, 0, True, 6, 7)], [], []]


def test_a_half_that_comes_later_revises_the_connection():
    rounds = in_rounds([bare(flow, SYN)], [], [], [bare(reply, RST | ACK)])
    assert shown(rounds) == [[], [(0, 0, False, 1, 0)], [], [(0, 1, True, 1, 1)], []]


def test_a_long_live_flow_is_reported_as_it_goes():
    rounds = shown(in_rounds(PIECES[0], [], PIECES[1], PIECES[2]))
    assert rounds == [[], [(0, 0, False, 6, 7)], [(0, 1, False, 12, 14)], [(0, 2, True, 18, 21)], []]


def test_a_last_ack_exported_by_itself_is_no_new_connection():
    assert shown(in_rounds([flow(), reply()], [], [bare(flow, ACK, start=1.6)], [])) == [
        [],
        [(0, 0, True, 6, 7)],
        [],
        [],
        [],
    ]


def test_open_connections_are_bounded_and_each_gets_one_final_record(monkeypatch):
    monkeypatch.setattr(meter, "MAX_OPEN", 16)
    flood = [bare(flow, SYN, src=(CLIENT, 50000 + port)) for port in range(100)]
    _, first, _, session, rest = in_rounds(flood, [], PIECES[0], [])
    assert sum(not record["final"] for record in first) == 8
    assert pick(session, "final") == [False]
    assert sorted(record["flow_id"] for record in first + rest if record["final"]) == list(range(101))
