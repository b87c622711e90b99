import json
import os
import signal
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import httpx
import msgspec
import pandas as pd
import pyarrow as pa
import pytest
from fastapi.testclient import TestClient

from greywatch import Detector
from greywatch.bundle import load_bundle
from greywatch.errors import GreywatchError
from greywatch.incidents import find_incidents
from greywatch.records import ipc
from greywatch.records.reader import BATCH_ROWS
from greywatch_service import classify, models
from greywatch_service.app import create_app
from greywatch_service.settings import Settings
from greywatch_service.store.database import FILE_NAME

ARROW = {"Content-Type": ipc.MEDIA_TYPE}
WRITERS = {
    "application/json": json.dumps,
    "application/x-ndjson": lambda records: "\n".join(map(json.dumps, records)),
    "text/csv": lambda records: pd.DataFrame(records).to_csv(index=False),
    ipc.MEDIA_TYPE: lambda records: ipc.write_stream(pa.RecordBatch.from_pylist(records)),
}


@pytest.fixture
def scan(examples):
    def make(ports=range(1, 41), at=0, **fields):
        ends = {"src_ip": "203.0.113.9", "dst_ip": "192.0.2.4", "src_port": 40000}
        return [
            examples["Probe"] | ends | {"dst_port": port, "ts": 1_700_000_000 + at + port / 10} | fields
            for port in ports
        ]

    return make


def listed(client, **query):
    return client.get("/incidents", params=query).json()["incidents"]


def metric(client, series):
    (line,) = (line for line in client.get("/metrics").text.splitlines() if line.startswith(series))
    return float(line.split()[-1])


@pytest.mark.parametrize("media_type", WRITERS)
def test_posted_records_give_the_incident_that_the_library_finds(client, detector, scan, media_type):
    records = scan(duration=2)
    assert client.post(
        "/classify", content=WRITERS[media_type](records), headers={"Content-Type": media_type}
    ).is_success
    (found,) = listed(client)
    assert found.pop("status") == "open"
    assert [found] == msgspec.to_builtins(find_incidents([pa.RecordBatch.from_pylist(records)], detector))
    assert found["summary"] == "203.0.113.9 tried 40 ports on 192.0.2.4 in 6 s; none was seen open"
    assert (found["first_seen"], found["last_seen"]) == (
        "2023-11-14T22:13:20.100000Z",
        "2023-11-14T22:13:26Z",
    )
    assert found["features"] and {one["name"] for one in found["features"]} <= set(detector.manifest.mask)
    assert metric(client, 'greywatch_incidents_total{class="Probe"}') == 1


def test_addresses_are_found_in_whichever_part_of_a_large_body_has_them(client, examples, scan):
    records = [examples["normal"]] * BATCH_ROWS + [examples["normal"] | {"sensor": "a"}] * BATCH_ROWS + scan()
    assert client.post("/classify", json=records).is_success
    assert [one["flows"] for one in listed(client)] == [40]


def test_a_note_that_cannot_be_read_is_no_error(client, scan):
    records = scan(protocol=6, outcome="splendid", sent_packets="many", seconds=float("inf"))
    assert client.post("/classify", content=WRITERS[ipc.MEDIA_TYPE](records), headers=ARROW).is_success
    assert [one["flows"] for one in listed(client)] == [40]


def test_a_retried_batch_adds_nothing(client, scan):
    for key in "aab":
        client.post("/classify", json=scan(), headers={"Idempotency-Key": key})
    assert [one["flows"] for one in listed(client)] == [80]


def test_harmless_records_with_addresses_cost_no_write(make_app, examples, scan, tmp_path):
    client = TestClient(make_app())  # not started, so nothing writes the traffic's sums meanwhile
    watcher = sqlite3.connect(tmp_path / FILE_NAME)
    before = watcher.execute("PRAGMA data_version").fetchone()
    assert client.post("/classify", json=[*scan(**examples["normal"]), examples["DoS"]]).is_success
    assert watcher.execute("PRAGMA data_version").fetchone() == before


def test_pages_run_from_newest_to_oldest_with_no_gap_or_repeat(client, scan):
    for n in range(7):
        client.post("/classify", json=scan(at=n // 3, src_ip=f"198.51.100.{n}", dst_ip=f"192.0.{n}.1"))
    seen, page = [], {"next": None}
    for _ in range(4):
        page = client.get(
            "/incidents", params={"limit": 2} | ({"cursor": page["next"]} if seen else {})
        ).json()
        seen += page["incidents"]
    assert page["next"] is None and seen == listed(client) and len({one["id"] for one in seen}) == 7
    assert [one["first_seen"] for one in seen] == sorted((one["first_seen"] for one in seen), reverse=True)


@pytest.mark.parametrize(
    "query", ["cursor=x", "cursor=" + "9" * 30 + "-" + "a" * 16, "limit=0", "limit=1001"]
)
def test_a_bad_page_is_refused(client, query):
    assert client.get(f"/incidents?{query}").status_code == 422


def test_allowed_flows_are_judged_and_counted_but_raise_nothing(make_app, counters, scan):
    with TestClient(make_app(allow=("203.0.113.9,port=1-37",))) as client:
        assert {one["label"] for one in client.post("/classify", json=scan()).json()["results"]} == {"Probe"}
        assert listed(client) == [] and counters(client)["Probe"] == 40
        assert metric(client, 'greywatch_suppressed_flows_total{class="Probe",model="kdd99"}') == 37


@pytest.mark.parametrize(
    ("home_nets", "addresses", "direction"),
    [((), "", "external"), ((), "192.0.2.4 ::1", "inbound"), (("203.0.113.0/24",), "192.0.2.4", "outbound")],
)
def test_home_is_the_given_networks_or_else_includes_the_sensor(
    make_app, scan, home_nets, addresses, direction
):
    batch = pa.RecordBatch.from_pylist(scan()).replace_schema_metadata({ipc.SENSOR_ADDRESSES: addresses})
    with TestClient(make_app(home_nets=home_nets)) as client:
        client.post("/classify", content=ipc.write_stream(batch), headers=ARROW)
        assert listed(client)[0]["direction"] == direction


@pytest.mark.parametrize("addresses", [b"nonsense\xff", b"::1 " * 300])
def test_a_bad_list_of_a_sensors_addresses_is_refused(client, scan, addresses):
    batch = pa.RecordBatch.from_pylist(scan()).replace_schema_metadata({ipc.SENSOR_ADDRESSES: addresses})
    answer = client.post("/classify", content=ipc.write_stream(batch), headers=ARROW)
    assert answer.status_code == 400 and "addresses" in answer.json()["detail"]


def test_only_a_sensors_batch_goes_to_the_live_model_unasked(tmp_path, detector, scan):
    bundle = load_bundle("kdd99")
    schema = msgspec.structs.replace(bundle.manifest.schema, name="live")
    renamed = replace(bundle, name="mine", manifest=msgspec.structs.replace(bundle.manifest, schema=schema))
    with TestClient(
        create_app(Settings(data_dir=tmp_path), [detector, Detector(renamed, detector.runtime)])
    ) as client:

        def model(records, media_type=ipc.MEDIA_TYPE, query=""):
            body, headers = WRITERS[media_type](records), {"Content-Type": media_type}
            return client.post(f"/classify{query}", content=body, headers=headers).json()["model"]

        assert model(scan(flow_id=1)) == "mine"
        assert model(scan()) == model(scan(flow_id=1), "application/json") == "kdd99"
        assert model(scan(flow_id=1), query="?model=kdd99") == "kdd99"


def test_a_service_with_no_bundle_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr(models, "shipped", dict)
    with pytest.raises(GreywatchError, match="has no model; name a bundle folder with --model"):
        create_app(Settings(data_dir=tmp_path))


def test_explain_gives_the_librarys_attributions_in_json_and_arrow(client, detector, examples, monkeypatch):
    records = list(examples.values())
    expected = detector.classify(records, explain=True).filter(like="attribution_")
    results = client.post("/classify?explain=true", json=records).json()["results"]
    assert pd.DataFrame(one["attributions"] for one in results).add_prefix("attribution_").equals(expected)
    answer = client.post("/classify?explain=1", json=records, headers={"Accept": ipc.MEDIA_TYPE})
    assert pa.ipc.open_stream(answer.content).read_pandas()[expected.columns].equals(expected)
    assert client.post("/classify?explain=maybe", json=records).status_code == 422
    monkeypatch.setattr(classify, "MAX_EXPLAINED", 4)
    assert client.post("/classify?explain=true", json=records).status_code == 413


def test_what_two_workers_acknowledged_survives_kill_9(serving, make_app, scan):
    def post(n):
        headers = {"Idempotency-Key": f"batch-{n % 12}"}
        records = scan(range(n % 12 * 10 + 1, n % 12 * 10 + 11))
        return httpx.post(
            f"{url}/classify", json=records, headers=headers, timeout=60, trust_env=False
        ).status_code

    with serving("--workers", "2", "--model", "kdd99", start_new_session=True) as (process, url):
        with ThreadPoolExecutor(6) as clients:
            assert set(clients.map(post, range(24))) == {200}
        os.killpg(process.pid, signal.SIGKILL)
    with TestClient(make_app()) as client:
        assert [one["flows"] for one in listed(client)] == [120]
