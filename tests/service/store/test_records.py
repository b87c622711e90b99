"""A sensor's records, through the shipped `live` bundle and back out of the store."""

import io
import json
import time

import pyarrow as pa
import pytest
from fastapi.testclient import TestClient

from benchmarks.flood import write_flood
from greywatch import Detector
from greywatch.records import ipc
from greywatch_sensor.captures import read_frames
from greywatch_sensor.meter import Meter
from greywatch_service.app import create_app
from greywatch_service.settings import Settings
from greywatch_service.store import retention
from greywatch_service.store.database import Database
from greywatch_training.learning.intake import Traffic
from greywatch_training.learning.sorting import Sorted, split_incidents


@pytest.fixture(scope="module")
def live():
    return Detector.load("live", "cpu")


@pytest.fixture(scope="module")
def flood(tmp_path_factory):
    """Each connection's last record, in order of time."""
    write_flood(path := tmp_path_factory.mktemp("flood") / "flood.pcap", 6000, 1000)
    meter = Meter()
    batches = [batch for frames in read_frames([path]) for batch in meter.feed(frames)] + [*meter.flush()]
    table = pa.Table.from_batches(batches)
    return table.filter(table["final"]).sort_by("ts")


@pytest.fixture
def client(url, tmp_path, detector, live):
    with TestClient(create_app(Settings(data_dir=tmp_path, database=url), [live, detector])) as client:
        yield client


def send(client, table):
    for batch in table.to_batches(500):
        body, headers = ipc.write_stream(batch), {"Content-Type": ipc.MEDIA_TYPE}
        client.post("/classify", content=body, headers=headers).raise_for_status()


def mark_open(client, status):
    (incident,) = client.get("/incidents?status=open").json()["incidents"]
    return client.patch(f"/incidents/{incident['id']}", json={"status": status}).json()


def exported(client, query=""):
    return list(map(json.loads, client.get(f"/flows{query}").raise_for_status().text.splitlines()))


def test_learn_takes_a_false_incidents_records_under_the_incidents_id(
    client, flood, live, examples, tmp_path
):
    send(client, flood)
    assert exported(client) == []
    incident = mark_open(client, "false")
    other_model = [examples["U2R"] | {"src_ip": "10.0.0.1", "dst_ip": "10.0.0.2"}]
    client.post("/classify?model=kdd99", json=other_model)
    mark_open(client, "false")
    (path := tmp_path / "false.jsonl").write_bytes(client.get("/flows?status=false").content)

    traffic = Traffic(live, io.BytesIO())
    attacks, false = split_incidents(traffic.read([path]), [incident["id"]])
    (learnt,) = Sorted(traffic, attacks, false, seed=0).false
    assert attacks == [] and 500 < len(learnt) < traffic.records < 1500
    assert client.post("/classify?model=kdd99", json=exported(client, "?model=kdd99")).is_success


def test_records_come_back_as_they_were_sent_and_only_with_their_own_incident(client, flood, live, url):
    send(client, flood[:3000])
    mark_open(client, "closed")
    send(client, flood[3000:])
    mark_open(client, "false")
    names = [*live.manifest.mask, "src_ip", "src_port", "dst_ip", "dst_port"]
    for query, half in (("?status=closed", flood[:3000]), ("", flood[3000:])):
        sent = {record["flow_id"]: record for record in half.to_pylist()}
        records = exported(client, query)
        assert len(records) > 256
        for record in records:
            assert [record[name] for name in names] == [sent[record["flow_id"]][name] for name in names]
            assert record["ts"] == pytest.approx(sent[record["flow_id"]]["ts"].timestamp(), abs=1e-6)

    settings = Settings(database=url)
    retention.Retention(database := Database(settings), settings).expire(
        int(time.time()) + 15 * retention.DAY
    )
    database.close()
    assert exported(client, "?status=closed") == [] and exported(client) == records
    assert client.get("/flows?status=open").status_code == 422


def test_an_incident_has_the_image_of_each_of_its_samples(client, flood, live):
    send(client, flood[:1000])
    incident = mark_open(client, "acknowledged")
    images = dict(zip(flood["src_ip"].to_pylist(), live.images(flood).tolist(), strict=True))
    assert incident["images"] == [images[sample["src_ip"]] for sample in incident["samples"]]
    assert len(incident["images"]) == 8 and client.get(f"/incidents/{incident['id']}").json() == incident
