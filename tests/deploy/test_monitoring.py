import json
import os
import re
import secrets
import shutil
import subprocess
import sys
from contextlib import ExitStack, suppress
from itertools import combinations
from pathlib import Path

import httpx
import pytest
import yaml

from greywatch_training.traffic.wire import PCAP_HEADER
from tests.service.conftest import serving  # noqa: F401
from tests.service.store.postgres import free_port, until

DEPLOY = Path(__file__).parents[2] / "deploy"
RULES = [
    rule
    for group in yaml.safe_load((DEPLOY / "prometheus" / "rules.yml").read_text())["groups"]
    for rule in group["rules"]
]
ROWS = json.loads((DEPLOY / "grafana" / "dashboards" / "greywatch.json").read_text())["panels"]
PANELS = [panel for row in ROWS for panel in (row, *row.get("panels", ()))]

needs_prometheus = pytest.mark.skipif(
    not (shutil.which("prometheus") and shutil.which("promtool")), reason="Prometheus is not installed"
)


@needs_prometheus
def test_each_rule_fires_when_it_should_and_only_then():
    cases = Path(__file__).with_name("rules_test.yml")
    done = subprocess.run(["promtool", "test", "rules", cases], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert {rule["alert"] for rule in RULES} == set(re.findall(r"Greywatch[A-Z]\w+", cases.read_text()))


def test_the_manual_lists_every_rule():
    manual = (DEPLOY.parent / "docs" / "monitoring.md").read_text()
    assert {rule["alert"] for rule in RULES} == set(re.findall(r"`(Greywatch[A-Z]\w+)`", manual))


def test_panels_have_their_own_ids_and_places():
    def squares(panel):
        x, y, width, height = map(panel["gridPos"].get, "xywh")
        assert x + width <= 24
        return {(x + across, y + down) for across in range(width) for down in range(height)}

    assert len({panel["id"] for panel in PANELS}) == len(PANELS)
    assert all(one.isdisjoint(other) for one, other in combinations(map(squares, PANELS), 2))


def queries():
    """Each without its threshold, and without the default that it shows for no data."""
    for rule in RULES:
        query, thresholds = re.subn(r" (>|==) [\d.]+$", "", rule["expr"])
        assert thresholds == 1
        yield query
    for panel in PANELS:
        for target in panel.get("targets", ()):
            yield re.sub(r"\$__\w+", "1m", target["expr"]).replace("> 120", ">= 0")


@needs_prometheus
def test_every_query_finds_series_of_a_real_service_and_sensor(serving, examples, tmp_path):  # noqa: F811
    read_token, send_token = secrets.token_hex(), secrets.token_hex()
    (tmp_path / "token").write_text(read_token)
    sensor_port, port, can_listen = free_port(), free_port(), os.geteuid() == 0
    source = ["--interface", "lo", "--filter", f"udp port {port}"] if can_listen else ["--read", "-"]
    wanted = [query.replace(" or vector(0)", "") for query in queries()]
    wanted = [query for query in wanted if can_listen or "interface_up" not in query]

    def ask(query):
        with suppress(httpx.TransportError):
            answer = prometheus.get("/api/v1/query", params={"query": query})
            if answer.status_code != 503:  # it is still starting
                return answer.raise_for_status().json()["data"]["result"]
        return []

    with ExitStack() as stack:

        def start(*command):
            process = stack.enter_context(subprocess.Popen(command, stdin=subprocess.PIPE))
            stack.callback(process.kill)
            return process

        tokens = ("--read-token", read_token, "--send-token", send_token)
        _, url = stack.enter_context(serving("--eve-log", tmp_path / "eve.json", *tokens))
        link = ("--url", url, "--token", send_token, "--metrics", str(sensor_port), "--buffer-mb", "4")
        sensor = start(sys.executable, "-m", "greywatch", "sensor", *source, *link)
        sensor.stdin.write(PCAP_HEADER)
        sensor.stdin.flush()

        config = yaml.safe_load((DEPLOY / "prometheus" / "prometheus.yml").read_text())
        config["global"] = {"scrape_interval": "1s", "evaluation_interval": "1s"}
        config["rule_files"] = [str(DEPLOY / "prometheus" / name) for name in config["rule_files"]]
        job, sensor_job = config["scrape_configs"]
        job["authorization"]["credentials_file"] = str(tmp_path / "token")
        job["static_configs"] = [{"targets": [url.removeprefix("http://")]}]
        sensor_job["static_configs"] = [{"targets": [f"127.0.0.1:{sensor_port}"]}]
        (tmp_path / "prometheus.yml").write_text(yaml.safe_dump(config))
        files = (f"--config.file={tmp_path}/prometheus.yml", f"--storage.tsdb.path={tmp_path}/series")
        start("prometheus", *files, f"--web.listen-address=127.0.0.1:{port}", "--log.level=warn")
        prometheus = stack.enter_context(httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False))

        until(lambda: ask("greywatch_incidents_total"))
        flood = [examples["DoS"] | {"src_ip": "203.0.113.9", "dst_ip": "10.0.0.4"}] * 50
        headers = {"Authorization": f"Bearer {send_token}"}
        httpx.post(f"{url}/classify", json=flood, headers=headers, timeout=60, trust_env=False)
        until(lambda: ask("rate(greywatch_sensor_reported_packets_total[1m])"))
        until(lambda: ask("rate(greywatch_sensor_packets_total[1m])"))
        (firing,) = until(lambda: ask('ALERTS{alertstate="firing"}'))

        assert [query for query in wanted if not ask(query)] == []
        assert (firing["metric"]["alertname"], firing["metric"]["class"]) == ("GreywatchAttack", "DoS")
