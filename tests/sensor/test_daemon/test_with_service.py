import socket
from signal import SIGKILL, SIGTERM

import httpx

from tests.sensor.live.process import PATIENCE, scrape
from tests.waiting import free_port, until


def free_url():
    return f"http://127.0.0.1:{free_port()}"


def serve(start, url):
    service = start("serve", "--port", url.rpartition(":")[2])

    def ready():
        assert service.process.poll() is None, service.log
        try:
            return httpx.get(f"{url}/readyz", trust_env=False).is_success
        except httpx.TransportError:
            return False

    until(ready, PATIENCE)


def flows(url):
    return scrape(f"{url}/metrics").get("greywatch_flows_total", 0)


def test_a_scan_on_the_link_moves_the_services_metrics_within_seconds(lab, start):
    with lab.near.inside():
        url = free_url()
        sensor = start("sensor", "--interface", "wire0", "lo", "--filter", "tcp", "--url", url)
        serve(start, url)
        sensor.says("listening on wire0, lo")
        with lab.far.inside():
            for port in range(1, 201):
                with socket.socket() as client:
                    client.connect_ex((lab.near.address(), port))
        until(lambda: flows(url) >= 200, 10)
        assert sensor.end(SIGTERM) == 0
        assert flows(url) == 200


def test_a_read_waits_for_the_service_and_counts_once_however_often_it_is_run(start, write_capture):
    url = free_url()
    command = "sensor", "--read", write_capture(range(2000, 4000)), "--url", url, "--batch-records", 500
    killed = start(*command)
    killed.says("cannot deliver")
    killed.end(SIGKILL)
    sensor = start(*command)
    sensor.says("cannot deliver")
    serve(start, url)
    assert sensor.end() == 0, sensor.log
    assert flows(url) == 2000
    assert start(*command).end() == 0
    assert flows(url) == 2000
