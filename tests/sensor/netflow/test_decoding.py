import struct
from collections import Counter
from datetime import UTC, datetime

import pytest

from greywatch.errors import FormatError
from greywatch_sensor.netflow import collector
from greywatch_sensor.remarks import Remarks
from tests.sensor.flowlogs.writers import pick
from tests.sensor.netflow.exports import (
    ACK,
    ENDS,
    NOW,
    PSH,
    REVERSE,
    SYN,
    UPTIME,
    USUAL,
    WHOLE,
    a_set,
    capture,
    data,
    flow,
    message,
    options,
    reply,
    sent,
    template,
    v5,
    whole,
)

START = datetime(2023, 11, 14, 22, 13, 20, tzinfo=UTC)
COUNTED = ENDS | {2: 4, 1: 4, 6: 1}
BY_UPTIME = COUNTED | {22: 4, 21: 4}
SESSION = (START, "10.0.0.1", 40000, "10.0.0.2", 80, 6, 7, 620 - 6 * 40, 5372 - 7 * 40, 1.5, "SF")
SHOWN = (
    "ts",
    "src_ip",
    "src_port",
    "dst_ip",
    "dst_port",
    "src_packets",
    "dst_packets",
    "src_bytes",
    "dst_bytes",
    "seconds",
    "flag",
)
BIFLOW = USUAL | {(REVERSE, 2): 4, (REVERSE, 1): 4, (REVERSE, 6): 1}
ODD = {82: 0xFFFF, (9, 8): 4, 210: 3} | USUAL | {2: 1, 1: 8, 6: 2, (6871, 1): 0xFFFF}


@pytest.mark.parametrize(
    "datagram",
    [
        v5(reply(), flow()),
        whole(reply(), flow(), layout=BY_UPTIME, version=9),
        whole(reply(), flow()),
        whole(flow() | {(REVERSE, 2): 7, (REVERSE, 1): 5372, (REVERSE, 6): WHOLE}, layout=BIFLOW),
        whole(reply() | {(REVERSE, 2): 6, (REVERSE, 1): 620, (REVERSE, 6): WHOLE}, layout=BIFLOW),
        whole(
            flow() | {82: b"eth0", (6871, 1): b"x" * 300}, reply() | {82: b"", (6871, 1): b"y"}, layout=ODD
        ),
    ],
    ids=[
        "v5",
        "v9",
        "IPFIX",
        "a biflow",
        "a biflow from the server",
        "variable, enterprise and short fields",
    ],
)
def test_every_version_gives_the_same_connection(files, datagram):
    (record,) = files.read(capture(datagram))
    assert pick([record], *SHOWN) == [SESSION]
    assert pick([record], "fragment_faults", "failed_logins") == [(None, None)]


def ntp(seconds):
    return int((seconds + 2_208_988_800) * 2) << 31


@pytest.mark.parametrize(
    ("times", "size", "seconds"),
    [
        ({150: NOW - 100, 151: NOW - 98}, 4, 2),
        ({154: ntp(NOW - 100), 155: ntp(NOW - 98.5)}, 8, 1.5),
        ({156: ntp(NOW - 100), 157: ntp(NOW - 98.5)}, 8, 1.5),
        ({158: 100_000_000, 159: 98_500_000}, 4, 1.5),
        ({152: (NOW - 100) * 1000, 161: 1500}, 8, 1.5),
        ({323: (NOW - 100) * 1000}, 8, 0),
        ({160: NOW * 1000 - UPTIME, 22: UPTIME - 100_000, 21: UPTIME - 98_500}, 8, 1.5),
    ],
)
def test_each_way_of_giving_times(files, times, size, seconds):
    datagram = whole(flow() | times, layout=COUNTED | dict.fromkeys(times, size))
    assert pick(files.read(capture(datagram)), "ts", "seconds") == [(START, seconds)]


@pytest.mark.parametrize("uptime", [99_000, 2**32 - 1])
def test_uptime_may_wrap_during_a_flow(files, uptime):
    record = flow() | {22: uptime - 100_000, 21: uptime - 98_500}
    boot = message(
        options({143: 4, 160: 8}),
        data({160: NOW * 1000 - 2**32 - uptime}, layout={143: 4, 160: 8}, number=300),
    )
    for datagrams in (
        [v5(record, uptime=uptime)],
        [whole(record, layout=BY_UPTIME, version=9, uptime=uptime)],
        [boot, whole(record, layout=BY_UPTIME)],
    ):
        assert pick(files.read(capture(*datagrams)), "ts", "seconds") == [(START, 1.5)]


def test_uptimes_with_no_time_of_boot_end_at_the_export(files):
    (record,) = files.read(capture(whole(flow(), layout=BY_UPTIME)))
    assert (record["ts"].timestamp(), record["seconds"]) == (NOW - 1.5, 1.5)


def test_ipv6_has_larger_headers(files):
    layout = {27: 16, 28: 16} | {key: size for key, size in USUAL.items() if key not in (8, 12)}
    record = flow(packets=2, size=296, protocol=17, src=("2001:db8::1", 40000), dst=("ff02::fb", 5353))
    assert pick(files.read(capture(whole(record, layout=layout))), "src_ip", "dst_ip", "src_bytes") == [
        ("2001:db8::1", "ff02::fb", 200)
    ]


@pytest.mark.parametrize("more", [{11: 0x0800}, {32: 0x0800}, {176: 8, 177: 0}, {7: 8}])
def test_an_icmp_type_is_found_wherever_the_exporter_puts_it(files, more):
    ping = flow(protocol=1, flags=0) | {7: 0, 11: 0} | more
    assert pick(
        files.read(capture(whole(ping, layout=USUAL | dict.fromkeys(more, 2)))), "port_use", "dst_port"
    ) == [("echo", 0)]


def test_tcp_options_are_no_payload(files):
    records = files.read(
        capture(
            whole(
                flow(packets=2, size=120, flags=SYN),
                flow(packets=1, size=41, flags=PSH | ACK, src=("10.0.0.3", 50000)),
            )
        )
    )
    assert pick(records, "src_bytes") == [0, 1]


@pytest.mark.parametrize("layout", [USUAL, {key: size for key, size in USUAL.items() if key != 6}])
def test_an_exporter_with_no_flags_shows_sessions_and_not_null_scans(files, layout):
    datagram = whole(
        flow(flags=0),
        reply(flags=0),
        flow(5, packets=1, size=60, flags=0, dst=("10.0.0.2", 81)),
        layout=layout,
    )
    assert pick(files.read(capture(datagram)), "opening", "outcome") == [
        ("syn", "exchanged"),
        ("syn", "unanswered"),
    ]


def test_a_firewalls_payload_counts_leave_the_packets_missing(files):
    datagram = whole(flow() | {231: 300, 232: 5000}, layout=ENDS | {231: 4, 232: 4, 152: 8}, version=9)
    assert pick(files.read(capture(datagram)), "src_packets", "src_bytes", "dst_bytes", "outcome") == [
        (None, 300, 5000, "exchanged")
    ]


def announced(values, version=10):
    layout = {1: 4} | dict.fromkeys(values, 4)
    return message(options(layout, version=version), data(values, layout=layout, number=300), version=version)


@pytest.mark.parametrize(
    "datagrams",
    [
        [v5(flow(), sampling=0x4000 | 100)],
        [whole(flow() | {34: 100}, layout=USUAL | {34: 4})],
        [announced({34: 100}, 9), whole(flow(), version=9)],
        [announced({305: 1, 306: 99}), whole(flow())],
        [announced({309: 2, 310: 200}), whole(flow())],
        [
            announced({48: 1, 50: 100}, 9),
            announced({48: 2, 50: 7}, 9),
            whole(flow() | {48: 1}, layout=USUAL | {48: 1}, version=9, domain=5),
        ],
    ],
)
def test_sampled_counts_are_scaled_by_their_own_samplers_rate(files, datagrams):
    assert pick(files.read(capture(*datagrams)), "src_packets", "sent_packets") == [(600, 501)]


@pytest.mark.parametrize("version", [9, 10])
def test_data_waits_for_its_template(files, version):
    datagrams = (
        message(data(flow(), reply()), version=version),
        message(template(version=version), version=version),
    )
    assert pick(files.read(capture(*datagrams)), *SHOWN) == [SESSION]
    with pytest.raises(FormatError, match=r"192\.0\.2\.1 sent data and not its template"):
        files.read(capture(datagrams[0]))


@pytest.mark.parametrize("version", [9, 10])
@pytest.mark.parametrize(("origin", "domain"), [({"src": "192.0.2.2"}, 0), ({"port": 50001}, 0), ({}, 1)])
def test_one_template_id_may_differ_by_exporter_port_and_domain(files, version, origin, domain):
    other = dict(reversed(USUAL.items()))
    packets = (
        message(template(version=version), version=version),
        sent(message(template(other, version=version), version=version, domain=domain), **origin),
        message(data(flow()), version=version),
        sent(message(data(reply(), layout=other), version=version, domain=domain), **origin),
    )
    assert pick(files.read(capture(*packets)), *SHOWN) == [SESSION]


def test_a_redefined_template_holds_from_there_on(files):
    other = dict(reversed(USUAL.items()))
    assert pick(files.read(capture(whole(flow()), whole(reply(), layout=other))), *SHOWN) == [SESSION]


@pytest.mark.parametrize(
    "bad",
    [
        b"",
        b"GET / HTTP/1.1\r\n\r\n" * 3,
        v5(flow(), flow())[:60],
        message(struct.pack(">HH", 256, 2), bytes(8)),
        message(a_set(2, struct.pack(">4H", 256, 9, 8, 4))),
        message(template({8: 0})),
        message(template(number=5)),
        message(template(dict.fromkeys(range(1000, 1600), 1))),
    ],
    ids=len,
)
def test_a_bad_datagram_is_counted_and_spoils_no_other(bad, caplog):
    gatherer = collector.Collector(counters := Counter(), Remarks())
    for datagram in (message(template()), bad, message(data(flow()))):
        gatherer.add(datagram, "192.0.2.1", 1)
    assert sum(map(len, gatherer.flows())) == 1
    assert counters["bad_datagrams"] == 1
    assert "a bad datagram from 192.0.2.1" in caplog.text


def test_templates_and_waiting_data_are_bounded_and_a_busy_exporter_keeps_its_own(monkeypatch):
    monkeypatch.setattr(collector, "MAX_TEMPLATES", 10)
    monkeypatch.setattr(collector, "MAX_PENDING_BYTES", 10_000)
    gatherer = collector.Collector(counters := Counter(), Remarks())
    gatherer.add(message(template()), "192.0.2.1", 1)
    for port in range(100):
        gatherer.add(message(template(), data(flow(), number=999)), "192.0.2.66", port)
        gatherer.add(message(data(flow())), "192.0.2.1", 1)
    assert counters["sets_without_template"] > 80
    gatherer.add(message(data(flow())), "192.0.2.66", 0)
    assert sum(map(len, gatherer.flows())) == 100
