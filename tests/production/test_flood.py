import os
import re
from pathlib import Path

from benchmarks.flood import write_flood
from tests.waiting import until

SOURCES = 1_000_000  # more connections than the sensor's table holds


def peak_bytes(run):
    """0 once it has ended."""
    found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{run.process.pid}/status").read_text())
    return int(found[1]) << 10 if found else 0


def test_sensor_and_service_report_a_forged_flood_on_one_core_and_in_1_gb(site, undisturbed):
    """After `undisturbed`, so that the sensor's first compilation is not in its memory."""
    write_flood(capture := site.home / "flood.pcap", SOURCES, 100_000)
    one_core = ["taskset", "--cpu-list", str(min(os.sched_getaffinity(0)))]
    service = site.serve(prefix=one_core)
    sensor, peaks = site.sense(service.url, "--read", capture, prefix=one_core), []
    until(lambda: peaks.append(peak_bytes(sensor)) or sensor.process.poll() is not None, seconds=600)
    capture.unlink()

    assert sensor.end() == 0 and service.readiness() == 200
    (incident,) = service.listed("incidents")
    assert (incident["label"], incident["source"], incident["target"]) == ("DoS", None, "192.0.2.1")
    assert incident["flows"] > 0.99 * SOURCES
    print(f"peaks: the sensor {max(peaks) / 1e6:.0f} MB, the service {peak_bytes(service.run) / 1e6:.0f} MB")
    assert 0 < max(peaks) < 1e9 - peak_bytes(service.run)
