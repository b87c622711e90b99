import gzip
import json
import socket
import subprocess
import sys
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest

from greywatch_service.console import analyst
from tests.waiting import until

MB = 1 << 20


@pytest.fixture
def service(start_service):
    return start_service(models=("kdd99", "live"), max_capture_mb=1)


@pytest.fixture
def children(monkeypatch):
    """Puts a script in the place of the analysis, and lists the processes that run it."""
    started = []

    def start(*arguments, **options):
        started.append(subprocess.Popen(*arguments, **options))
        return started[-1]

    def run(script):
        monkeypatch.setattr(analyst, "COMMAND", (sys.executable, "-c", script))
        monkeypatch.setattr(analyst, "subprocess", SimpleNamespace(Popen=start, PIPE=subprocess.PIPE))
        return started

    return run


def begin_upload(service, length, body):
    connection = socket.create_connection(("127.0.0.1", urlsplit(service.url).port), timeout=120)
    connection.sendall(
        b"POST /analyze HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n" % length + body
    )
    return connection


def test_a_capture_gives_what_detect_prints_and_leaves_no_trace(start_service, scan, greywatch, tmp_path):
    service = start_service(models=("kdd99", "live"), eve_log=tmp_path / "eve.json")
    report = service.http.post("analyze", content=gzip.compress(scan.path.read_bytes())).json()

    (found,) = report["incidents"]
    printed = json.loads(greywatch("detect", scan.path, "--format", "jsonl").stdout)
    assert found == printed | {"images": found["images"]} and found["source"] == scan.attacker
    assert len(found["images"]) == len(found["samples"]) and len(found["images"][0][0][0]) == 3
    assert (report["model"], report["total"], report["warnings"]) == ("live", 1, [])
    assert report["summary"].startswith(f"{scan.packets:,} packets")

    assert service.incidents() == [] and not any(service.http.get("traffic").json()["flows"])
    totals = ("greywatch_flows_total", "greywatch_alerts_total", "greywatch_incidents_total")
    counters = [line for line in service.http.get("metrics").text.splitlines() if line.startswith(totals)]
    assert counters and all(line.endswith(" 0.0") for line in counters)
    assert not any(path.stat().st_size for path in tmp_path.glob("eve.json"))


def test_a_zeek_log_is_analysed_with_the_services_home_networks(start_service):
    service = start_service(models=("live",), home_nets=("203.0.113.0/24",))
    probe = {"id.orig_h": "203.0.113.9", "id.orig_p": 40000, "id.resp_h": "198.51.100.4", "proto": "tcp"}
    probe |= {"conn_state": "S0", "history": "S", "orig_pkts": 1, "orig_ip_bytes": 44, "resp_pkts": 0}
    lines = [probe | {"ts": 1_700_000_000 + port / 100, "id.resp_p": port} for port in range(1, 400)]
    report = service.http.post("analyze", content="\n".join(map(json.dumps, lines))).json()
    (found,) = report["incidents"]
    assert (found["label"], found["source"], found["direction"]) == ("Probe", "203.0.113.9", "outbound")


def test_a_stored_rule_applies_and_damage_is_a_warning(service, scan):
    service.http.post("allow", json={"rule": scan.attacker}).raise_for_status()
    report = service.http.post("analyze", content=scan.path.read_bytes() + b"\xff" * 64).json()
    assert report["incidents"] == [] and report["suppressed"]["Probe"] == report["flagged"]["Probe"] > 0
    (warning,) = report["warnings"]
    assert "damaged" in warning and f"after {scan.packets:,} packets" in warning


@pytest.mark.parametrize(
    ("content", "status", "cause"),
    [
        (lambda: b"", 400, "the file is empty"),
        (lambda: bytes(MB + 1), 413, "over the limit of 1 MB (--max-capture-mb)"),
        (lambda: iter([bytes(MB), b"0"]), 413, "over the limit of 1 MB (--max-capture-mb)"),
        (lambda: gzip.compress(bytes(MB)) * 900, 413, "over the limit of 1 MB once decompressed"),
    ],
    ids=["empty", "large", "large in chunks", "expanding"],
)
def test_a_bad_file_is_refused_with_its_cause(service, content, status, cause):
    answer = service.http.post("analyze", content=content())
    assert answer.status_code == status and cause in answer.json()["detail"]


def test_an_unknown_model_is_refused_with_those_there_are(service):
    answer = service.http.post("analyze?model=other", content=b"x")
    assert (answer.status_code, answer.json()) == (404, {"detail": 'no model "other"; there is kdd99, live'})


def test_an_analysis_refuses_a_second_blocks_no_classifying_and_ends_with_its_client(service, children):
    started = children("import time; time.sleep(600)")
    with begin_upload(service, 1, b"x"):
        (child,) = until(lambda: started)
        second = service.http.post("analyze", content=b"x")
        assert second.status_code == 503 and "another file" in second.json()["detail"]
        service.attack("Probe", "203.0.113.5")
        assert len(service.incidents()) == 1 and child.poll() is None
    until(lambda: child.poll() is not None)
    children("""print('{"report": {"total": 0}}')""")
    until(lambda: service.http.post("analyze", content=b"x").json() == {"total": 0})


def test_an_analysis_that_takes_too_long_is_ended(service, children, monkeypatch):
    started = children("import time; time.sleep(600)")
    monkeypatch.setattr(analyst, "ANALYSIS_SECONDS", 0.1)
    answer = service.http.post("analyze", content=b"x")
    assert answer.status_code == 413 and "took over 0.1 s" in answer.json()["detail"]
    assert started[0].poll() is not None


def test_a_killed_analysis_is_told_as_such(service, children):
    children("import os; os.kill(os.getpid(), 9)")
    answer = service.http.post("analyze", content=b"x")
    assert answer.status_code == 503 and "killed" in answer.json()["detail"]


def test_an_upload_that_stalls_is_given_up(start_service):
    with begin_upload(start_service(body_timeout=0.1), 100, b"x") as connection:
        assert connection.recv(12) == b"HTTP/1.1 408"
