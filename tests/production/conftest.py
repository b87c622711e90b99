"""Real services and sensors, as processes on loopback."""

import secrets
from contextlib import ExitStack, closing

import httpx
import pytest

from greywatch_training.traffic import scenarios
from tests.sensor.live.conftest import lab
from tests.sensor.live.process import Greywatch
from tests.service.store.conftest import server
from tests.waiting import free_port, until

__all__ = ["lab", "server"]

TOKEN = secrets.token_urlsafe()
ATTACKS = ("syn_scan", "syn_flood", "ssh_guessing", "port_sweep")


class Site:
    """The processes of one test, with a home folder of their own."""

    def __init__(self, home, running):
        self.home, self._running = home, running

    def start(self, *words, **options):
        return self._running.enter_context(closing(Greywatch(self.home, *words, **options)))

    def serve(self, *words, **options):
        return self._running.enter_context(closing(Service(self, words, options)))

    def sense(self, url, *words, **options):
        given = "--url", url, "--token", TOKEN, "--name", "edge", "--metrics", "off"
        return self.start("sensor", *given, *words, **options)

    def read(self, url, capture, batch_records=400):
        """In many batches, and with so small a spool that reading keeps pace with delivery."""
        return self.sense(url, "--read", capture, "--batch-records", batch_records, "--spool-mb", 1)


class Service:
    def __init__(self, site, words, options):
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        given = "--port", self.port, "--model", "live", "--device", "cpu", "--admin-token", TOKEN
        self._start = lambda: site.start("serve", *given, *words, **options)
        headers = {"Authorization": f"Bearer {TOKEN}"}
        self.http = httpx.Client(base_url=self.url, headers=headers, timeout=60, trust_env=False)
        self.close = self.http.close
        self.start()

    def start(self):
        self.run = self._start()
        until(lambda: self.readiness() == 200)

    def readiness(self):
        assert self.run.process.poll() is None, self.run.log
        try:
            return self.http.get("/readyz").status_code
        except httpx.TransportError:
            return None

    def flows(self):
        """Those that this process has counted."""
        lines = self.http.get("/metrics").text.splitlines()
        return sum(float(line.split()[-1]) for line in lines if line.startswith("greywatch_flows_total"))

    def await_flows(self):
        before = self.flows()
        until(lambda: self.flows() > before, pause=0.005)

    def listed(self, what):
        return self.http.get(f"/{what}").raise_for_status().json()[what]

    def incidents(self):
        """Without their ids, which depend on where the batches were cut."""
        return sorted((one | {"id": None} for one in self.listed("incidents")), key=str)


@pytest.fixture
def site(tmp_path):
    with ExitStack() as running:
        yield Site(tmp_path, running)


@pytest.fixture(scope="session")
def capture(tmp_path_factory):
    """A generated office under attack."""
    scene = scenarios.office_day([0], connections=6000)
    for name in ATTACKS * 2:
        scene.play(scenarios.FAMILIES[name], 2000)
    scene.write(path := tmp_path_factory.mktemp("capture") / "office.pcap")
    return path


@pytest.fixture(scope="session")
def undisturbed(tmp_path_factory, capture):
    """The incidents that one service on SQLite finds when nothing goes wrong."""
    with ExitStack() as running:
        site = Site(tmp_path_factory.mktemp("undisturbed"), running)
        service = site.serve()
        assert site.read(service.url, capture).end() == 0
        incidents = service.incidents()
    assert {"Probe", "DoS"} <= {incident["label"] for incident in incidents}
    return incidents
