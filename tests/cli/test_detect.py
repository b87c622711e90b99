import csv
import json
import struct

import pytest
from fastapi.testclient import TestClient
from scapy.layers.inet import IP, TCP
from typer.testing import CliRunner

from greywatch.cli.commands import app
from greywatch.errors import GreywatchError
from greywatch.records import ipc
from greywatch_sensor.captures import read_frames
from greywatch_sensor.meter import Meter, MeterSettings
from greywatch_sensor.shipping.batches import Batcher
from greywatch_service.app import create_app
from greywatch_service.settings import Settings

ATTACKER, SERVER = "203.0.113.9", "192.168.1.4"
SENSORS_HEADERS = {"Content-Type": ipc.MEDIA_TYPE, "Content-Encoding": "zstd"}


def segment(client, client_port, port, line):
    """A line is "> FLAGS" from the client or "< FLAGS" to it, then any payload."""
    side, flags, payload = [*line.split(" ", 2), ""][:3]
    (src, sport), (dst, dport) = [(client, client_port), (SERVER, port)][:: 1 if side == ">" else -1]
    return bytes(IP(src=src, dst=dst) / TCP(sport=sport, dport=dport, flags=flags) / payload.encode())


def write(path, packets, gap):
    with path.open("wb") as file:
        file.write(struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 65535, 101))
        for number, packet in enumerate(packets):
            seconds, microseconds = divmod(number * gap, 10**6)
            file.write(
                struct.pack("<4I", 1_700_000_000 + seconds, microseconds, len(packet), len(packet)) + packet
            )
    return path


@pytest.fixture(scope="module")
def scan(tmp_path_factory):
    def probe(port):
        lines = ["> S", "< SA", "> R"] if port in (110, 143) else ["> S", "< RA"]
        return [segment(ATTACKER, 40000, port, line) for line in lines]

    packets = [packet for port in range(1, 301) for packet in probe(port)]
    return write(tmp_path_factory.mktemp("captures") / "scan.pcap", packets, gap=5000)


@pytest.fixture(autouse=True)
def collector_left_alone(monkeypatch):
    monkeypatch.setattr("gc.freeze", lambda: None)


def detect(*arguments):
    result = CliRunner().invoke(app, ["detect", *map(str, arguments)])
    if result.exception and not isinstance(result.exception, GreywatchError):
        raise result.exception
    return result


def test_a_scan_is_one_readable_incident(greywatch, scan):
    done = greywatch("detect", scan)
    header, row = done.stdout.splitlines()
    assert header.split() == ["first_seen", "severity", "label", "direction", "technique", "flows", "summary"]
    assert row.split()[:5] == ["2023-11-14T22:13:20Z", "low", "Probe", "inbound", "T1595"]
    assert f"{ATTACKER} tried " in row and f" ports on {SERVER} in 3 s; at least 2 were open" in row
    assert done.returncode == 0 and "602 packets, 300 connections" in done.stderr


def test_ordinary_traffic_prints_nothing(tmp_path):
    def fetch(size):
        page = f"> PA GET /{size} HTTP/1.1\r\n{'h' * 300}", f"< PA HTTP/1.1 200 OK\r\n{'b' * size}"
        lines = "> S", "< SA", "> A", *page, "> FA", "< FA", "> A"
        return [segment("192.168.1.7", 40000 + size, 80, line) for line in lines]

    packets = [packet for size in (5200, 310, 18000, 900, 2400, 12000) for packet in fetch(size)]
    path = write(tmp_path / "web.pcap", packets, gap=50_000)
    assert detect(path).stdout == detect(path, "--format", "jsonl").stdout == ""
    assert detect(path, "--format", "csv").stdout.startswith("id,label,source,target,first_seen")


def test_home_networks_turn_the_direction(scan):
    (row,) = csv.DictReader(
        detect(scan, "--format", "csv", "--home-net", "203.0.113.0/24").stdout.splitlines()
    )
    assert (row["source"], row["target"], row["direction"], row["severity"]) == (
        ATTACKER,
        SERVER,
        "outbound",
        "high",
    )


def test_what_the_allow_list_suppresses_is_told(scan, caplog):
    assert detect(scan, "--allow", ATTACKER).stdout == ""
    assert "suppressed by the allow-list: " in caplog.text and "no incidents" in caplog.text


def test_what_comes_before_the_damage_is_printed_and_then_the_error(scan, tmp_path):
    (tmp_path / "damaged.pcap").write_bytes(scan.read_bytes() + b"\xff" * 64)
    result = detect(tmp_path / "damaged.pcap")
    assert ATTACKER in result.stdout and "damaged.pcap" in str(result.exception)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [(["absent.pcap"], "No such file"), (["-", "--allow", "class=Scan"], "names no class")],
)
def test_bad_input_is_an_error_that_names_its_cause(arguments, cause):
    result = detect(*arguments)
    assert result.stdout == "" and cause in str(result.exception)


@pytest.mark.parametrize("model", ["live", "kdd99"])
def test_a_sensors_batches_in_reverse_and_twice_give_the_service_the_same_incidents(scan, tmp_path, model):
    meter, batcher = Meter(MeterSettings(first_flow_id=10**12)), Batcher("edge", "run", 37)
    records = [batch for frames in read_frames([scan]) for batch in meter.feed(frames)] + list(meter.flush())
    batches = [*batcher.add(records), *batcher.flush()]
    with TestClient(
        create_app(Settings(data_dir=tmp_path)), base_url="http://127.0.0.1", client=("127.0.0.1", 1)
    ) as client:
        for key, _, body in batches[::-1] + batches:
            url = "/classify" if model == "live" else f"/classify?model={model}"
            assert client.post(
                url, content=body, headers=SENSORS_HEADERS | {"Idempotency-Key": key}
            ).is_success
        served = client.get("/incidents").json()["incidents"][::-1]
    printed = map(json.loads, detect(scan, "--format", "jsonl", "--model", model).stdout.splitlines())
    unnamed = {"id": None, "sensor": None, "status": None}
    assert served and [one | unnamed for one in served] == [one | unnamed for one in printed]
