import socket
from signal import SIGKILL, SIGTERM

import pytest

from tests.sensor.flowlogs.writers import header, probes, rows, tsv
from tests.sensor.live.process import PATIENCE
from tests.sensor.netflow.exports import data, flow, message, reply, template, v5
from tests.waiting import until


def append(path, text):
    with path.open("a") as file:
        file.write(text)


def test_a_followed_log_is_delivered_once_through_kills_rotation_and_half_lines(start, service, tmp_path):
    log, lines = tmp_path / "conn.log", rows(probes(range(1, 601))).splitlines(keepends=True)
    command = ("sensor", "--follow", log, "--url", service.url, "--round-seconds", 0.1, "--batch-records", 30)

    def delivered(count):
        until(lambda: len(service.column("dst_port")) >= count, PATIENCE)

    log.write_text(header() + "".join(lines[:100]) + lines[100][:20])
    sensor = start(*command)
    delivered(100)
    service.open.clear()  # so that the kill finds batches on their way
    append(log, lines[100][20:] + "".join(lines[101:200]))
    until(lambda: sensor.metric("flow_records_total") == 200, PATIENCE)
    sensor.end(SIGKILL)
    service.open.set()

    append(log, "".join(lines[200:300]))
    log.rename(tmp_path / "conn.log.1")
    log.write_text(header() + "".join(lines[300:400]))
    sensor = start(*command)
    delivered(400)
    assert sensor.end(SIGTERM) == 0

    append(log, "".join(lines[400:500]))
    (tmp_path / "conn.log.2").write_bytes(log.read_bytes())
    log.write_text("torn\n" + "".join(lines[500:]))  # truncated under its writer, so it has no header
    sensor = start(*command)
    delivered(600)
    assert sensor.metric("bad_lines_total") == 1
    assert sensor.end(SIGTERM) == 0
    assert sorted(service.column("dst_port")) == list(range(1, 601))
    assert len(set(service.column("flow_id"))) == 600


def test_following_something_that_is_no_log_is_an_error(start, service, tmp_path):
    (tmp_path / "notes").write_text("hello\n" * 50)
    sensor = start("sensor", "--follow", tmp_path / "notes", "--url", service.url)
    assert sensor.end() == 2
    assert "is not a Zeek conn.log" in sensor.log


def test_a_log_that_is_read_twice_counts_once(start, service, tmp_path):
    (tmp_path / "conn.log").write_text(tsv(probes(range(1, 101))))
    for _ in range(2):
        assert start("sensor", "--read", tmp_path / "conn.log", "--url", service.url).end() == 0
    assert service.column("dst_port") == list(range(1, 101))


@pytest.mark.skipif(not hasattr(socket, "AF_NETLINK"), reason="only Linux has all of 127/8 on loopback")
def test_a_bare_port_collects_on_loopback_from_the_exporters_named(start, service):
    sensor = start(
        "sensor",
        "--netflow",
        0,
        "--exporter",
        "127.0.0.1",
        "--url",
        service.url,
        "--round-seconds",
        0.1,
        "--token",
        "t" * 32,
    )
    host, port = sensor.says(r"listening on (\S+):(\d+) for NetFlow").groups()
    assert host == "127.0.0.1"

    def send(*datagrams, source="127.0.0.1"):
        with socket.socket(type=socket.SOCK_DGRAM) as exporter:
            exporter.bind((source, 0))
            for datagram in datagrams:
                exporter.sendto(datagram, (host, int(port)))

    send(v5(flow(dst=("10.0.0.2", 666))), source="127.0.0.2")
    send(b"junk", message(data(flow(), reply())), message(template()))
    until(lambda: service.counted, PATIENCE)
    assert (sensor.metric("refused_datagrams_total"), sensor.metric("bad_datagrams_total")) == (1, 1)
    send(v5(flow(dst=("10.0.0.2", 81))))
    assert sensor.end(SIGTERM) == 0
    finals = zip(*map(service.column, ("dst_port", "dst_packets", "final")), strict=True)
    assert [(port, packets) for port, packets, final in finals if final] == [(80, 7), (81, 0)]
    assert service.requests[0].headers["Authorization"] == "Bearer " + "t" * 32
    assert (service.heartbeats[0]["live"], service.heartbeats[-1]["stopping"]) == (True, True)
