import httpx
import msgspec
import pytest
from fastapi.testclient import TestClient
from prometheus_client.parser import text_string_to_metric_families

from greywatch import Detector
from greywatch.bundle import load_bundle, save_bundle
from greywatch.drift import Familiar
from greywatch_service.app import create_app
from greywatch_service.drift import Drift
from greywatch_service.settings import Settings


def codes_of(detector, records):
    (batch,) = detector.reader.table(records)
    return detector.encoder.codes(batch.values)


@pytest.fixture
def knowing(detector, tmp_path):
    """Makes a copy of `kdd99` that has met only these records; with none, it has no reference."""

    def make(name, *records):
        bundle, stored = load_bundle("kdd99"), b""
        if records:
            stored = Familiar(bundle.manifest.encoder.fields).add(codes_of(detector, records)).stored()
        manifest = msgspec.structs.replace(bundle.manifest, familiar=stored)
        save_bundle(tmp_path / name, manifest, {part: bundle.read(part) for part in manifest.files})
        return tmp_path / name

    return make


def gauges(client):
    families = text_string_to_metric_families(client.get("/metrics", headers={"Connection": "close"}).text)
    (family,) = (family for family in families if family.name == "greywatch_drift_ratio")
    assert family.type == "gauge"
    return {sample.labels["model"]: sample.value for sample in family.samples}


def test_each_model_shows_its_own_share_and_refused_requests_count_for_nothing(knowing, examples, tmp_path):
    usual, new = examples["normal"], examples["DoS"]
    folders = knowing("narrow", usual), knowing("broad", usual, new), knowing("old")
    app = create_app(Settings(data_dir=tmp_path), [Detector.load(folder, "cpu") for folder in folders])
    with TestClient(app) as client:
        assert gauges(client) == {"narrow": 0, "broad": 0}
        assert client.post("/classify", json=[new] * 100 + [{}]).status_code == 422
        for folder in folders:
            client.post(f"/classify?model={folder.name}", json=[usual] * 90 + [new] * 30).raise_for_status()
        assert gauges(client) == {"narrow": pytest.approx(0.25), "broad": 0}


def test_every_worker_gives_the_share_of_all_their_records(knowing, examples, tmp_path):
    detector = Detector.load(knowing("narrow", examples["normal"]), "cpu")
    workers = [Drift(detector, str(tmp_path)) for _ in range(3)]
    workers[0].observe(codes_of(detector, [examples["normal"]] * 9000))
    workers[1].observe(codes_of(detector, [examples["DoS"]] * 1000))
    for worker in workers:
        assert worker.share() == pytest.approx(0.1, abs=0.005)


def test_a_service_of_two_workers_exports_the_gauge(serving, knowing, examples):
    with (
        serving("--workers", "2", "--model", knowing("narrow", examples["normal"])) as (_, url),
        httpx.Client(base_url=url, timeout=60) as client,
    ):
        client.post("/classify", json=[examples["normal"]] * 90 + [examples["DoS"]] * 30).raise_for_status()
        assert [gauges(client)["narrow"] for _ in range(20)] == [pytest.approx(0.25)] * 20
