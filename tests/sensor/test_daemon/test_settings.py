import socket
import subprocess
import sys
from dataclasses import fields

import pytest
import typer
from prometheus_client import CollectorRegistry

from greywatch.cli.commands import app
from greywatch.errors import GreywatchError
from greywatch_sensor.metrics import serve_metrics
from greywatch_sensor.settings import SensorSettings


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"interfaces": ()}, "one of --interface, --read"),
        ({"files": ("a.pcap",)}, "one of --interface, --read"),
        ({"interfaces": (), "files": ("a.pcap",), "filter": "tcp"}, "--filter is for interfaces"),
        ({"interfaces": (), "netflow": "router"}, "--netflow is 'router'"),
        ({"interfaces": (), "netflow": "2055", "exporters": ("core",)}, "--exporter must be an address"),
        ({"exporters": ("10.0.0.1",)}, "--exporter is for --netflow"),
        ({"name": "two\nlines"}, "--name must be"),
        ({"spool_mb": 0}, "--spool-mb is 0; it must be 1 or more"),
        ({"batch_seconds": float("nan")}, "--batch-seconds is nan"),
        ({"metrics": "localhost"}, "--metrics is 'localhost'"),
    ],
)
def test_a_bad_setting_is_named(changes, message):
    with pytest.raises(GreywatchError, match=message):
        SensorSettings(**{"url": "http://127.0.0.1", "interfaces": ("lo",), **changes})


@pytest.mark.parametrize(
    ("given", "address"),
    [("9000", ("127.0.0.1", 9000)), (":9000", ("127.0.0.1", 9000)), ("[::]:1", ("::", 1)), ("off", None)],
)
def test_metrics_stay_on_loopback_unless_a_host_is_named(given, address):
    assert SensorSettings("http://127.0.0.1", ("lo",), metrics=given).metrics_address == address


def test_a_metrics_port_that_was_asked_for_and_is_taken_is_an_error():
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(GreywatchError, match="--metrics"):
        serve_metrics(CollectorRegistry(), *taken.getsockname(), insist=True).__enter__()


def test_every_setting_is_also_a_variable():
    options = typer.main.get_command(app).commands["sensor"].params
    variables = {option.envvar for option in options if option.envvar}
    assert len(variables) == len(fields(SensorSettings))
    assert {"GREYWATCH_INTERFACE", "GREYWATCH_READ", "GREYWATCH_SPOOL_MB"} <= variables


def test_the_command_line_loads_none_of_the_sensors_libraries():
    code = "import sys, greywatch.cli; print({'numba', 'scapy', 'httpx'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
