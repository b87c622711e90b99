import os
import re
import signal
import socket
import subprocess
import sys
import time
from datetime import UTC, datetime
from itertools import takewhile

import httpx
import pytest

from greywatch.cli import demo_traffic

WITHOUT_TORCH = "import sys; sys.modules['torch'] = None; from greywatch.cli import main; main()"


@pytest.fixture
def environment(tmp_path):
    """Settings of a real installation, which the demo must leave alone."""
    real = {"GREYWATCH_DATABASE": f"sqlite:///{tmp_path}/real.db", "GREYWATCH_SPOOL": str(tmp_path / "spool")}
    return os.environ | real | {"TMPDIR": str(tmp_path), "XDG_DATA_HOME": str(tmp_path)}


def test_incidents_appear_as_of_now_and_ctrl_c_leaves_nothing(environment, tmp_path):
    command = [sys.executable, "-c", WITHOUT_TORCH, "demo", "--port", "0", "--seconds", "60"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=environment, **pipes) as demo:
        try:
            url = next(found[0] for line in demo.stderr if (found := re.search(r"http://[\d.:]+", line)))
            printed = [demo.stdout.readline() for _ in range(2)]
            with httpx.Client(base_url=url, trust_env=False) as client:
                incidents = client.get("/incidents").json()["incidents"]
                assert [client.get(page).status_code for page in ("/", "/docs")] == [200, 200]
                assert (
                    'greywatch_alerts_total{class="Probe",model="live"} 0.0'
                    not in client.get("/metrics").text
                )
        finally:
            demo.send_signal(signal.SIGINT)
        assert "Traceback" not in demo.communicate(timeout=60)[1]
    assert demo.returncode == 0
    assert url.startswith("http://127.0.0.1:")
    assert "Probe" in printed[0] and "DoS" in printed[1]
    for incident in incidents:
        age = datetime.now(UTC) - datetime.fromisoformat(incident["first_seen"])
        assert 0 < age.total_seconds() < 120
    assert not list(tmp_path.iterdir())


def test_it_ends_by_itself_when_given_a_length(greywatch, environment):
    began = time.monotonic()
    result = greywatch("demo", "--port", 0, "--seconds", 3, env=environment)
    assert result.returncode == 0, result.stderr
    assert "Probe" in result.stdout
    assert time.monotonic() - began > 3


def test_a_port_that_is_taken_is_an_error(greywatch, environment, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = greywatch("demo", "--port", taken.getsockname()[1], env=environment)
    assert result.returncode == 2
    assert "cannot listen" in result.stderr
    assert not list(tmp_path.iterdir())


def test_the_traffic_goes_on_in_time_order_past_its_first_round(tmp_path):
    packets = demo_traffic.packets(1, tmp_path / "scene.pcap")
    end = 2 * demo_traffic.ROUND_SECONDS
    times = list(takewhile(lambda at: at < end, (at for at, _, _ in packets)))
    assert times == sorted(times)
    assert times[0] >= 0 and times[-1] > 0.75 * end
