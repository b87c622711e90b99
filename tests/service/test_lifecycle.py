"""Reloading the models, and stopping."""

import asyncio
import gc
import json
import os
import signal
import socket
import subprocess
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import httpx
import msgspec
import pytest
from fastapi.testclient import TestClient

from greywatch.bundle import load_bundle, save_bundle
from greywatch_service import bodies
from greywatch_service.app import create_app
from greywatch_service.settings import Settings
from greywatch_service.store.database import Database
from tests.waiting import until

ALONE = {"Connection": "close"}  # on a connection of its own, so that any worker may get it


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "mine"


@pytest.fixture
def publish(folder):
    """Writes `kdd99` to the folder with another name for DoS, so that an answer shows its bundle."""
    bundle = load_bundle("kdd99")

    def write(flood, **parts):
        classes = tuple(flood if name == "DoS" else name for name in bundle.manifest.classes)
        manifest = msgspec.structs.replace(bundle.manifest, classes=classes)
        save_bundle(folder, manifest, {part: bundle.read(part) for part in manifest.files} | parts)

    write("DoS")
    return write


@pytest.fixture
def label(examples):
    def ask(client):
        response = client.post("/classify", json=examples["DoS"], headers=ALONE)
        return response.raise_for_status().json()["results"][0]["label"]

    return ask


def workers_of(process):
    children = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
    return [int(pid) for pid in children if b"spawn_main" in Path(f"/proc/{pid}/cmdline").read_bytes()]


def is_listening(url):
    with suppress(ConnectionError), socket.create_connection(("127.0.0.1", httpx.URL(url).port)):
        return True
    return False


def test_routes_and_metrics_follow_a_reload_and_the_old_model_is_freed(folder, publish, metric, tmp_path):
    app = create_app(Settings(data_dir=tmp_path, models=(str(folder),)))
    old, live = weakref.ref(app.state.models.default.detector), load_bundle("live")
    with TestClient(app) as client:
        client.post("/classify", json=load_bundle("kdd99").manifest.example).raise_for_status()
        save_bundle(folder, live.manifest, {part: live.read(part) for part in live.manifest.files})
        (model,) = client.post("/models/reload").json()["models"]
        assert (model["name"], model["fields"]) == ("mine", list(live.manifest.mask))
        record = client.get("/openapi.json").json()["components"]["schemas"]["Record"]
        assert record["required"] == list(live.manifest.mask)
        assert metric(client, "greywatch_model_info", schema="live", fingerprint=model["fingerprint"]) == 1
        assert metric(client, "greywatch_model_info", schema="kdd99") is None
        assert metric(client, "greywatch_model_reloads_total", result="loaded") == 1
        gc.collect()
        assert old() is None


def test_drift_starts_afresh_only_for_a_bundle_that_changed(folder, publish, metric, examples, tmp_path):
    with TestClient(create_app(Settings(data_dir=tmp_path, models=(str(folder),)))) as client:
        client.post("/classify", json=[examples["U2R"] | {"service": "unheard_of"}] * 150).raise_for_status()
        client.post("/models/reload").raise_for_status()
        assert metric(client, "greywatch_drift_ratio") > 0.9
        publish("Flood")
        client.post("/models/reload").raise_for_status()
        assert metric(client, "greywatch_drift_ratio") == 0


def test_a_bad_bundle_is_named_and_changes_nothing(folder, publish, label, metric, tmp_path):
    settings = Settings(data_dir=tmp_path, models=(str(folder),), allow=("192.0.2.1,class=DoS",))
    with TestClient(create_app(settings)) as client:
        for spoil, cause in (
            (lambda: next(folder.glob("*.onnx")).write_bytes(b""), "does not match its checksum"),
            ((folder / "manifest.json").unlink, "nor a folder with a manifest.json"),
            (lambda: publish("DoS", layers=b"checksummed, but no layers"), 'layers of the model "mine"'),
            (lambda: publish("Flood"), "DoS"),  # the allow-list names a class that it lacks
        ):
            spoil()
            refused = client.post("/models/reload")
            assert (refused.status_code, cause in refused.json()["detail"]) == (422, True), refused.text
            assert label(client) == "DoS"
        assert metric(client, "greywatch_model_reloads_total", result="failed") == 4


@pytest.mark.parametrize("workers", ["1", "2"])
def test_reloads_drop_no_request_and_sigterm_drains(
    serving, folder, publish, label, metric, examples, workers, tmp_path
):
    arguments = ("--model", folder, "--workers", workers, "--stop-delay", "2")
    with serving(*arguments) as (process, url), httpx.Client(base_url=url, timeout=60) as client:
        done = threading.Event()

        def load():
            return [label(client) for _ in iter(done.is_set, True)]

        with ThreadPoolExecutor(3) as threads:
            loads = [threads.submit(load) for _ in range(3)]
            try:
                for name in ("One", "Two"):
                    publish(name)
                    client.post("/models/reload").raise_for_status()
                    assert {label(client) for _ in range(30)} == {name}
                publish("Three")
                process.send_signal(signal.SIGHUP)
                until(lambda: metric(client, "greywatch_model_reloads_total", result="loaded") == 3)
                publish("Four", layers=b"no layers")
                process.send_signal(signal.SIGHUP)
                until(lambda: metric(client, "greywatch_model_reloads_total", result="failed") == 1)
                assert {label(client) for _ in range(30)} == {"Three"}
            finally:
                done.set()
        assert metric(client, "greywatch_flows_total") == 90 + sum(len(load.result()) for load in loads)

        body = json.dumps(examples["Probe"] | {"src_ip": "192.0.2.1", "dst_ip": "10.0.0.1"}).encode()
        with socket.create_connection(("127.0.0.1", httpx.URL(url).port), 60) as slow:
            head = b"POST /classify HTTP/1.1\r\nHost: localhost\r\nIdempotency-Key: last\r\n"
            slow.sendall(head + b"Content-Length: %d\r\n\r\n%s" % (len(body), body[:9]))
            until(lambda: metric(client, "greywatch_queue_bytes") == (16 << 10) + 9)
            assert metric(client, "greywatch_queue_limit_bytes") == int(workers) * (256 << 20)
            process.terminate()
            until(lambda: client.get("/readyz", headers=ALONE).status_code == 503)
            until(lambda: not is_listening(url))
            slow.sendall(body[9:])
            assert b'"label":"Probe"' in slow.makefile("rb").read()
        assert process.wait(60) == 0
        log = process.stderr.read()
    assert "the old ones still serve" in log and "Traceback" not in log
    assert (
        not (tmp_path / "greywatch.db-wal").exists() or workers != "1"
    )  # SQLite removes it at a clean close


@pytest.mark.skipif(not Path("/proc/self/task").exists(), reason="it finds the workers in /proc")
def test_a_new_worker_gets_the_serving_bundle_and_none_outlives_its_supervisor(
    serving, folder, publish, label, tmp_path
):
    (temporary := tmp_path / "tmp").mkdir()
    with (
        serving("--model", folder, "--workers", "2", env=os.environ | {"TMPDIR": str(temporary)}) as (
            process,
            url,
        ),
        httpx.Client(base_url=url, timeout=60) as client,
    ):
        publish("Never loaded")
        for pid in workers_of(process):
            os.kill(pid, signal.SIGKILL)
        assert "ended with status -9" in process.stderr.readline()
        assert {label(client) for _ in range(20)} == {"DoS"}
        process.kill()
        until(lambda: not is_listening(url), 60)
        until(lambda: not list(temporary.glob("greywatch-*")), 60)


def test_probes_and_metrics_answer_while_the_database_hangs(client, examples, metric, monkeypatch):
    back, waiting = threading.Event(), []

    def hanging(begin):
        def wait_first(*arguments):
            waiting.append(threading.current_thread().name)
            back.wait(60)
            return begin(*arguments)

        return wait_first

    for name in ("reading", "writing"):
        monkeypatch.setattr(Database, name, hanging(getattr(Database, name)))
    with ThreadPoolExecutor(45) as threads:
        stuck = [threads.submit(client.get, "/incidents") for _ in range(44)]
        key = {"Idempotency-Key": "stuck"}
        stuck.append(threads.submit(client.post, "/classify", json=examples["DoS"], headers=key))
        until(lambda: sum("AnyIO" in name for name in waiting) == 40)  # all the framework's threads
        until(lambda: metric(client, "greywatch_queue_bytes"))
        assert [client.get(path).status_code for path in ("/healthz", "/readyz", "/models")] == [200] * 3
        assert not any(request.done() for request in stuck)
        back.set()
    assert stuck[-1].result().status_code == 200


@pytest.mark.parametrize("ending", ["Ctrl-C", "a closed terminal"])
def test_a_service_in_a_terminal_ends_quietly_with_it(ending, tmp_path):
    ours, its = os.openpty()
    command = [sys.executable, "-m", "greywatch", "serve", "--port", "0", "--data-dir", tmp_path]
    with subprocess.Popen(command, stderr=its) as process, open(ours) as terminal:  # noqa: PTH123
        os.close(its)
        assert "listening" in terminal.readline()
        if ending == "Ctrl-C":
            process.send_signal(signal.SIGINT)
        else:
            terminal.close()
            process.send_signal(signal.SIGHUP)
        try:
            assert process.wait(60) == 0
        finally:
            process.kill()


def test_readiness_follows_the_store(client, metric, monkeypatch):
    assert metric(client, "greywatch_ready") == 1
    monkeypatch.setattr("greywatch_service.store.store.Store.trouble", lambda store: "the disk is full")
    answer = client.get("/readyz")
    assert (answer.status_code, answer.json()) == (503, {"detail": "the disk is full"})
    assert (metric(client, "greywatch_ready"), client.get("/healthz").status_code) == (0, 200)


def test_a_probe_does_not_wait_for_a_crowd_of_bodies_to_be_read(make_app, examples, monkeypatch):
    body = json.dumps([examples["DoS"]] * 20).encode().ljust(500_000)
    read, arrived, everybody = [], [], asyncio.Event()
    monkeypatch.setattr(
        bodies, "read_small", lambda *given, real=bodies.read_small: read.append(1) or real(*given)
    )

    async def held():
        yield body
        arrived.append(1)
        await everybody.wait()

    async def scenario():
        client = httpx.AsyncClient(transport=httpx.ASGITransport(make_app()), base_url="http://127.0.0.1")
        crowd = [asyncio.create_task(client.post("/classify", content=held())) for _ in range(40)]
        while len(arrived) < len(crowd):
            await asyncio.sleep(0)
        everybody.set()
        await asyncio.sleep(0)
        assert (await client.get("/healthz")).status_code == 200
        assert len(read) < 10
        assert {response.status_code for response in await asyncio.gather(*crowd)} == {200}

    asyncio.run(scenario())
