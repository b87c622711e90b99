"""A day of 5,000 inbound scanners and one outbound scan, as packets, through the shipped model."""

import csv
import json
import random
import struct
from ipaddress import IPv4Address
from unittest.mock import Mock

import httpx
import pyarrow as pa
import pytest
from fastapi.testclient import TestClient

from greywatch import Detector
from greywatch.cli.demo_traffic import pcap_record
from greywatch.records import ipc
from greywatch_sensor.reading import read_flows
from greywatch_service import app
from greywatch_service.outputs.dispatcher import Outputs
from greywatch_service.settings import Settings
from greywatch_training.traffic.wire import PCAP_HEADER
from tests.waiting import until

START, DAY = 1_767_571_200, 86400
SCANNERS = 5000
INSIDER = "192.168.1.66"
PORTS = (21, 22, 23, 25, 53, 80, 110, 111, 135, 139, 143, 443, 445, 993, 1433, 1723, 3306, 3389, 5900, 8080)


def syn(source, target, port, number):
    addresses = IPv4Address(source).packed + IPv4Address(target).packed
    network = struct.pack("!BxHHxxBBxx", 0x45, 40, number, 50, 6) + addresses
    return bytes(12) + b"\x08\x00" + network + struct.pack("!HHI4xBBH4x", 40000, port, number, 0x50, 2, 1024)


@pytest.fixture(scope="module")
def capture(tmp_path_factory):
    """Half of the scanners try 20 ports of one host, and half one port of 30 hosts. Nothing answers."""
    draw, home = random.Random(0), IPv4Address("192.168.1.0")
    scans = [(DAY / 2, INSIDER, [("203.0.113.5", port) for port in range(1, 201)])]
    for number in range(SCANNERS):
        host, port = home + draw.randrange(1, 224), draw.choice(PORTS)
        tried = [(host, one) for one in PORTS] if number % 2 else [(host + n, port) for n in range(30)]
        scans.append((draw.uniform(0, DAY - 60), IPv4Address("45.0.0.1") + 3301 * number, tried))
    packets = sorted(
        (at + number / 20, syn(source, target, port, number), 54)
        for at, source, tried in scans
        for number, (target, port) in enumerate(tried)
    )
    path = tmp_path_factory.mktemp("day") / "day.pcap"
    path.write_bytes(PCAP_HEADER + b"".join(pcap_record(packet, START) for packet in packets))
    return path


def logged(path):
    return [json.loads(line)["greywatch"] for line in path.read_text().split("\n")[:-1]]


def check(hook, log):
    told = [incident["source"] for incident in hook.told("incident") if incident]
    digested = sum(sum(digest["classes"].values()) for digest in hook.told("digest") if digest)
    print(f"{len(hook.accepted)} notices of {len(logged(log)):,} incidents: {hook.told()}")
    assert len(hook.accepted) <= 5 and INSIDER in told
    assert len(logged(log)) > SCANNERS / 5  # quiet, and not blind; scanners that overlap are pooled
    return len(told) + digested


def test_replayed_in_seconds(serving, greywatch, capture, hook, tmp_path):
    log = tmp_path / "eve.json"
    with serving("--model", "live", "--webhook", hook.url, "--eve-log", log) as (_, url):
        assert greywatch("sensor", "--read", capture, "--url", url, "--metrics", "off").returncode == 0
        listing = httpx.get(f"{url}/incidents.csv", timeout=60, trust_env=False).text.lstrip("\ufeff")
        stored = {row["id"] for row in csv.DictReader(listing.splitlines())}
        until(lambda: hook.accepted and stored <= {incident["id"] for incident in logged(log)})
    check(hook, log)


def test_passing_in_simulated_time(capture, hook, tmp_path, monkeypatch):
    now, made = START, []

    def outputs(*arguments):
        made.append(Outputs(*arguments, clock=lambda: now))
        return Mock()  # the test takes the steps, in place of the threads

    monkeypatch.setattr(app, "Outputs", outputs)
    settings = Settings(data_dir=tmp_path, webhooks=(hook.url,), eve_log=tmp_path / "eve.json")
    records = pa.Table.from_batches(read_flows([capture]))
    started = records["ts"].cast(pa.timestamp("us", "UTC")).cast(pa.int64()).to_numpy() / 1e6
    with TestClient(app.create_app(settings, [Detector.load("live", "cpu")])) as client:
        for now in range(START, START + 2 * DAY + 3600, 600):
            due = records.filter((started >= now - 600) & (started < now))
            for batch in due.combine_chunks().to_batches():
                body = ipc.write_stream(batch)
                assert client.post(
                    "/classify", content=body, headers={"Content-Type": ipc.MEDIA_TYPE}
                ).is_success
            for step in made[0].steps.values():
                while step():
                    pass
    assert check(hook, settings.eve_log) == len(logged(settings.eve_log))  # each is told or counted
