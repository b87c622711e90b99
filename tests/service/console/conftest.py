"""A real service on loopback, and Chromium pointed at it."""

import re
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from types import SimpleNamespace

import httpx
import numpy as np
import pytest

from greywatch_service.app import create_app
from greywatch_service.server import Server, listen
from greywatch_service.settings import Settings
from greywatch_training.traffic.scenarios import FAMILIES
from greywatch_training.traffic.scene import Scene

PATIENCE_SECONDS = 300
NOON = 1_700_049_600  # 2023-11-15T12:00:00Z
QUIET_CHROMIUM = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
REFUSED_REQUEST = re.compile("Failed to load resource")


class Service:
    """It runs in a thread, and starts again on the same port. With a `prefix` it is as behind a proxy."""

    def __init__(self, settings, detectors, examples, prefix):
        self._settings, self._detectors, self._examples, self._prefix = settings, detectors, examples, prefix
        self.start()

    def start(self, **changes):
        listener, started = listen(self._settings), threading.Event()
        settings = self._settings = replace(self._settings, port=listener.getsockname()[1], **changes)
        app = create_app(settings, self._detectors)
        app.gate = _under(app.gate, self._prefix)
        self._server, self._thread = Server(app, settings, started.set), ThreadPoolExecutor(1)
        self._thread.submit(self._server.run, [listener])
        assert started.wait(PATIENCE_SECONDS)
        self.url = f"http://127.0.0.1:{settings.port}{self._prefix}/"
        headers = {"Authorization": f"Bearer {settings.admin_token}"} if settings.admin_token else {}
        self.http = httpx.Client(base_url=self.url, headers=headers, trust_env=False, timeout=600)

    def stop(self):
        self.http.close()
        self._server.should_exit = True
        self._thread.shutdown()

    def attack(self, label, *sources, target="10.0.0.9", minute=0, **fields):
        """Posts enough flows for an incident from each source, each a minute after the last."""
        records = [
            self._examples[label]
            | {"ts": NOON + 60 * (minute + turn) + flow, "src_ip": source, "dst_ip": target}
            | {"src_port": 40000 + flow, "dst_port": 100 + flow if label == "Probe" else 23}
            | fields
            for turn, source in enumerate(sources)
            for flow in range(30)
        ]
        self.http.post("classify", json=records).raise_for_status()

    def incidents(self, **filters):
        return self.http.get("incidents", params=filters).raise_for_status().json()["incidents"]


def _under(app, prefix):
    async def proxy(scope, receive, send):
        if scope["type"] == "http":
            scope["path"] = scope["path"][len(prefix) :] if scope["path"].startswith(prefix) else "/outside"
        await app(scope, receive, send)

    return proxy


@pytest.fixture
def start_service(tmp_path, detector, examples):
    with ExitStack() as running:

        def start(prefix="", **given):
            settings = Settings(port=0, device="cpu", data_dir=tmp_path, **given)
            service = Service(settings, None if settings.models else [detector], examples, prefix)
            running.callback(service.stop)
            return service

        yield start


@pytest.fixture
def service(start_service):
    return start_service()


@pytest.fixture(scope="session")
def scan(tmp_path_factory):
    """A generated capture of one port scan, and who made it."""
    scene = Scene(np.random.default_rng(3), 60, 20, ipv6_share=0)
    attacker = scene.play(FAMILIES["syn_scan"], 400).attacker
    path = tmp_path_factory.mktemp("captures") / "scan.pcap"
    packets = scene.write(path)
    return SimpleNamespace(path=path, packets=packets, attacker=".".join(map(str, int(attacker).to_bytes(4))))


@pytest.fixture(scope="module")
def browser():
    """Playwright keeps an event loop running in this thread, which other modules' tests could not bear."""
    api = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not installed")
    api.expect.set_options(timeout=PATIENCE_SECONDS * 1000)
    with api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET_CHROMIUM)


@pytest.fixture
def visit(browser, start_service):
    """Opens a page. Any error in it, or request to anywhere but the service, fails the test at its end.

    Chromium logs each refused request as an error, so a test that causes some says `refusals=True`.
    """
    faults = []
    with ExitStack() as contexts:

        def open_page(service, route="", refusals=False, **options):
            def note_message(message):
                if message.type == "error" and not (refusals and REFUSED_REQUEST.match(message.text)):
                    faults.append(message.text)

            def note_request(request):
                if not request.url.removeprefix("blob:").startswith(service.url):
                    faults.append(request.url)

            context = contexts.enter_context(browser.new_context(**{"timezone_id": "UTC"} | options))
            context.set_default_timeout(PATIENCE_SECONDS * 1000)
            context.on("console", note_message)
            context.on("weberror", lambda event: faults.append(event.error))
            context.on("request", note_request)
            page = context.new_page()
            page.goto(f"{service.url}#/{route}")
            return page

        yield open_page
        assert faults == []
