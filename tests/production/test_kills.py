import time
from datetime import datetime
from random import Random
from signal import SIGKILL

from tests.waiting import until


def test_twenty_kills_of_service_or_sensor_change_no_incident(site, capture, undisturbed):
    service = site.serve()
    sensor = site.read(service.url, capture, batch_records=100)
    for victim in Random(0).sample(["service", "sensor"] * 10, 20):
        service.await_flows()
        assert sensor.process.poll() is None, "the capture ended before the kills did"
        if victim == "service":
            service.run.end(SIGKILL)
            service.start()
        else:
            sensor.end(SIGKILL)
            sensor = site.read(service.url, capture, batch_records=100)
    assert sensor.end() == 0, sensor.log
    assert service.incidents() == undisturbed


def test_a_live_sensor_that_was_killed_reports_its_gap(lab, site):
    with lab.near.inside():
        service = site.serve()
        sensor = site.sense(service.url, "--interface", "wire0")
        sensor.says("listening on wire0")
        assert until(lambda: service.listed("sensors"))[0]["gaps"] == []
        sensor.end(SIGKILL)
        killed = time.time()
        site.sense(service.url, "--interface", "wire0")
        (gap,) = until(lambda: service.listed("sensors")[0]["gaps"])
    start, end = (datetime.fromisoformat(gap[name]).timestamp() for name in ("from", "to"))
    assert killed - 30 < start <= killed < end <= time.time()
