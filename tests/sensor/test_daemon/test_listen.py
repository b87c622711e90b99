import shutil
import socket
from contextlib import closing
from signal import SIGINT, SIGKILL, SIGTERM

import pytest

from tests.sensor.shipping.mock_service import MockService, reply
from tests.waiting import until


@pytest.fixture
def service(lab):
    """On the far host, so that the sensor's own traffic crosses the link it listens on."""
    with lab.far.inside():
        service = MockService(lab.far.address())
    with closing(service), lab.near.inside():
        yield service


@pytest.fixture
def listen(start, service):
    def listen(*options):
        sensor = start("sensor", "--interface", "wire0", "--url", service.url, "--buffer-mb", 8, *options)
        sensor.says("listening on wire0")
        return sensor

    return listen


def knock(lab, ports):
    """Connections from the far host that the near one refuses."""
    with lab.far.inside():
        for port in ports:
            with socket.socket() as client:
                assert client.connect_ex((lab.near.address(), port))


def test_connections_are_reported_on_a_quiet_link_and_the_sensors_own_are_not(lab, service, listen):
    sensor = listen()
    lab.far.send([lab.far.frame_to(lab.near, 2000)])
    until(lambda: service.counted, 5)
    knock(lab, [23])
    until(lambda: "REJ" in service.column("flag"), 5)
    assert sensor.metric("ignored_total") > 0
    assert sensor.metric("interface_up") == 1
    assert sensor.metric("kernel_drops_total") == 0
    assert sensor.says(r"metrics at http://(.*):")[1] == "127.0.0.1"
    assert sensor.end(SIGTERM) == 0
    assert set(service.column("dst_port")) == {9, 23}


@pytest.mark.parametrize("signal", [SIGINT, SIGTERM])
def test_a_signal_flushes_even_the_packets_still_in_the_ring(lab, service, listen, signal):
    sensor = listen()
    lab.far.send(lab.far.frame_to(lab.near, port) for port in range(2000, 2500))
    assert sensor.end(signal) == 0
    records = zip(service.column("src_port"), service.column("final"), strict=True)
    assert sorted(port for port, final in records if final) == list(range(2000, 2500))


def test_the_spool_outlives_kill_9_and_drains_in_order(lab, service, listen, start):
    service.refuse = lambda _: reply(503)
    sensor = listen()
    for count, port in enumerate((21, 22), 1):
        knock(lab, [port])
        until(lambda count=count: sensor.metric("spool_batches") >= count)
    twin = start("sensor", "--interface", "wire0", "--url", service.url)
    assert twin.end() == 2
    assert "another sensor is using the spool" in twin.log
    sensor.end(SIGKILL)

    sensor = listen()
    knock(lab, [23])
    service.refuse = lambda _: None
    until(lambda: 23 in service.column("dst_port"))
    assert service.column("dst_port") == sorted(service.column("dst_port"))
    assert len(set(service.column("flow_id"))) == 3


def test_a_hung_service_holds_up_neither_capture_nor_exit(lab, service, listen):
    service.open.clear()
    sensor = listen("--drain-seconds", 0.2)
    knock(lab, [21])
    until(lambda: service.requests)
    knock(lab, range(100, 200))
    until(lambda: sensor.metric("spool_records") >= 101)
    sensor.process.send_signal(SIGTERM)
    assert sensor.process.wait(10) == 0
    assert "records left in" in sensor.log


@pytest.mark.skipif(not shutil.which("setpriv"), reason="dropping privileges needs setpriv")
def test_cap_net_raw_is_enough_and_is_named_when_missing(service, start):
    command = "sensor", "--interface", "wire0", "--url", service.url, "--filter", "udp"
    without = start(*command, prefix=["setpriv", "--bounding-set=-net_raw"])
    assert without.end() == 2
    assert "CAP_NET_RAW" in without.log
    # Reading files stays allowed, since the checkout may belong to another user.
    enough = start(*command, prefix=["setpriv", "--bounding-set=-all,+net_raw,+dac_override"])
    enough.says("listening on wire0")
    assert enough.end(SIGTERM) == 0
