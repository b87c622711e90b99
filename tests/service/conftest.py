import re
import subprocess
import sys
import threading
from contextlib import contextmanager
from functools import partialmethod

import pytest
from fastapi.testclient import TestClient
from prometheus_client.parser import text_string_to_metric_families

from greywatch_service.app import create_app
from greywatch_service.server import Server, listen
from greywatch_service.settings import Settings


@pytest.fixture(autouse=True, scope="session")
def clients_are_local():
    """A TestClient's own Host and address are made-up names, which the service rightly takes for foreign."""
    local = partialmethod(TestClient.__init__, base_url="http://127.0.0.1", client=("127.0.0.1", 50000))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(TestClient, "__init__", local)
        yield


@pytest.fixture
def make_app(tmp_path, detector):
    return lambda **settings: create_app(Settings(data_dir=tmp_path, **settings), [detector])


@pytest.fixture
def client(make_app):
    with TestClient(make_app()) as client:
        yield client


@pytest.fixture
def in_thread(make_app):
    @contextmanager
    def run(**settings):
        running = Server(make_app(**settings), Settings(**settings))
        with listen(Settings(port=0)) as listener:
            thread = threading.Thread(target=running.run, args=([listener],))
            address = listener.getsockname()
            thread.start()
            try:
                yield address
            finally:
                running.should_exit = True
                thread.join()

    return run


@pytest.fixture
def counters():
    """Reads /metrics into {"flows": n, "DoS": n, ...} for one model."""

    def read(client, model="kdd99"):
        families = text_string_to_metric_families(client.get("/metrics").text)
        return {
            sample.labels.get("class", "flows"): sample.value
            for family in families
            for sample in family.samples
            if sample.name in ("greywatch_flows_total", "greywatch_alerts_total")
            and sample.labels["model"] == model
        }

    return read


@pytest.fixture
def metric():
    """Reads one sample from /metrics; None if it is absent."""

    def read(client, name, **labels):
        families = text_string_to_metric_families(client.get("/metrics").text)
        samples = (sample for family in families for sample in family.samples if sample.name == name)
        return next((sample.value for sample in samples if labels.items() <= sample.labels.items()), None)

    return read


@pytest.fixture
def serving(tmp_path):
    """Runs `greywatch serve` on a free loopback port, and yields its process and URL."""

    @contextmanager
    def run(*arguments, **options):
        command = [
            sys.executable,
            "-m",
            "greywatch",
            "serve",
            "--port",
            "0",
            "--data-dir",
            tmp_path,
            *arguments,
        ]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, **options) as process:
            try:
                urls = (re.search(r"https?://\S+", line) for line in process.stderr)
                yield process, next(url[0] for url in urls if url)
            finally:
                process.terminate()

    return run
