"""The deployment files, as their own tools read them, and what they ask of the command line."""

import json
import re
import shutil
import subprocess
import sys
import tomllib
from functools import cache
from pathlib import Path

import kubernetes_validate
import pytest
import typer
import yaml

from greywatch.cli.commands import app

ROOT = Path(__file__).parents[2]
UNIT = ROOT / "deploy" / "systemd" / "greywatch-sensor.service"
COMMANDS = {("greywatch", "serve"): "serve", ("greywatch-sensor",): "sensor"}


def output(*command):
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def need(program):
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed")


def check_settings(name, variables):
    """Each GREYWATCH_* variable is a setting of that command, with a value that it takes."""
    command = typer.main.get_command(app).commands[name]
    own = {key: value for key, value in variables.items() if key.startswith("GREYWATCH_")}
    assert own and own.keys() <= {option.envvar for option in command.params}
    with pytest.MonkeyPatch.context() as patch:
        for key, value in own.items():
            patch.setenv(key, value)
        command.make_context(name, [])


@cache
def composed(*options):
    is_plugin = (
        shutil.which("docker") and not subprocess.run(["docker", "compose"], capture_output=True).returncode
    )
    if not is_plugin:
        need("docker-compose")
    program = ("docker", "compose") if is_plugin else ("docker-compose",)
    if output(*program, "version", "--short").startswith("1."):
        pytest.skip("this Docker Compose is of version 1")
    return json.loads(output(*program, *options, "config", "--format", "json"))["services"]


@cache
def kustomized(overlay):
    need("kubectl")
    return list(yaml.safe_load_all(output("kubectl", "kustomize", f"deploy/kubernetes/{overlay}")))


def pods(overlay):
    templates = (one.get("spec", {}).get("template") for one in kustomized(overlay))
    return [template["spec"] for template in templates if template]


@pytest.mark.parametrize(
    ("options", "service", "target"), [((), "service", "cpu"), (("--profile", "gpu"), "service-gpu", "cuda")]
)
def test_compose_runs_one_service_on_loopback_with_settings_that_exist(options, service, target):
    services = composed(*options)
    assert services.keys() == {"secrets", service, "sensor", "prometheus", "grafana"}
    assert services[service]["build"]["target"] == target
    assert f" AS {target}\n" in (ROOT / "Dockerfile").read_text()
    published = {
        (port["host_ip"], port["published"]) for one in services.values() for port in one.get("ports", ())
    }
    assert published == {("127.0.0.1", "8000")}
    assert "--web.listen-address=127.0.0.1:9090" in services["prometheus"]["command"]
    assert services["grafana"]["environment"]["GF_SERVER_HTTP_ADDR"] == "127.0.0.1"
    assert all(
        one["logging"]["options"]["max-size"] and one["cap_drop"] == ["ALL"] for one in services.values()
    )
    check_settings("serve", services[service]["environment"])
    check_settings("sensor", services["sensor"]["environment"])


def test_prometheus_reaches_the_service_and_the_sensor_and_grafana_reaches_prometheus():
    services = composed()
    jobs = yaml.safe_load((ROOT / "deploy/prometheus/prometheus.yml").read_text())["scrape_configs"]
    sources = yaml.safe_load((ROOT / "deploy/grafana/provisioning/datasources/prometheus.yml").read_text())
    (port,) = services["service"]["ports"]
    assert {services[name]["network_mode"] for name in ("sensor", "prometheus", "grafana")} == {"host"}
    assert [target for job in jobs for target in job["static_configs"][0]["targets"]] == [
        f"{port['host_ip']}:{port['published']}",
        services["sensor"]["environment"]["GREYWATCH_METRICS"],
    ]
    address = sources["datasources"][0]["url"].removeprefix("http://")
    assert f"--web.listen-address={address}" in services["prometheus"]["command"]


def test_compose_makes_each_secret_and_mounts_it_only_where_it_is_named():
    services = dict(composed())
    maker = services.pop("secrets")
    made = {volume["target"]: volume["source"] for volume in maker["volumes"]}
    assert maker["command"][1:] == list(made)
    for name, service in services.items():
        variables = service.get("environment", {})
        assert all(key.endswith("_FILE") for key in variables if re.search("TOKEN|PASSWORD", key))
        text = (
            (ROOT / "deploy/prometheus/prometheus.yml").read_text()
            if name == "prometheus"
            else str(variables)
        )
        named = {(folder, made[folder]) for folder in re.findall(r"(/run/greywatch/\w+)/secret", text)}
        mounts = {(volume["target"], volume["source"]) for volume in service["volumes"]}
        assert named and named == mounts & set(made.items())


def test_secrets_are_random_and_are_kept(tmp_path):
    folders = [tmp_path / "send", tmp_path / "read"]
    for folder in folders:
        folder.mkdir()
    rounds = []
    for _ in range(2):
        output(ROOT / "deploy/docker/greywatch-secrets", *folders)
        rounds.append([(folder / "secret").read_text() for folder in folders])
    assert rounds[0] == rounds[1] and len(set(rounds[0])) == 2
    assert all(re.fullmatch("[0-9a-f]{48}", secret) for secret in rounds[0])


@pytest.mark.parametrize("overlay", ["base", "gpu", "postgres"])
def test_kubernetes_objects_fit_their_schemas_and_hold_no_secret(overlay):
    for resource in kustomized(overlay):
        kubernetes_validate.validate(resource, "1.32", strict=True)
        assert resource["kind"] != "Secret"
    for pod in pods(overlay):
        assert pod["securityContext"]["runAsNonRoot"] and pod["enableServiceLinks"] is False


@pytest.mark.parametrize(("overlay", "tag"), [("base", "cpu"), ("gpu", "cuda")])
def test_pods_have_only_settings_that_exist_and_secrets_that_the_manual_makes(overlay, tag):
    maps = {one["metadata"]["name"]: one["data"] for one in kustomized(overlay) if one["kind"] == "ConfigMap"}
    manual = (ROOT / "docs" / "deployment.md").read_text()
    containers = {COMMANDS[tuple(one["command"])]: one for pod in pods(overlay) for one in pod["containers"]}
    for name, container in containers.items():
        variables = {variable["name"]: variable.get("value", "given") for variable in container["env"]}
        check_settings(name, maps[container["envFrom"][0]["configMapRef"]["name"]] | variables)
        for variable in container["env"]:
            if secret := variable.get("valueFrom", {}).get("secretKeyRef"):
                assert f"--from-literal={secret['key']}=" in manual
    assert containers["serve"]["image"].endswith(tag) and containers["sensor"]["image"].endswith("cpu")
    assert ("nvidia.com/gpu" in containers["serve"]["resources"]["limits"]) == (overlay == "gpu")
    assert containers["sensor"]["securityContext"]["capabilities"] == {"drop": ["ALL"], "add": ["NET_RAW"]}


def test_systemd_accepts_the_unit_which_grants_one_capability(tmp_path):
    text = UNIT.read_text()
    lines = re.findall("^(?:AmbientCapabilities|CapabilityBoundingSet)=(.*)", text, re.MULTILINE)
    assert lines == ["CAP_NET_RAW"] * 2
    check_settings("sensor", dict(re.findall(r"(GREYWATCH_\w+)=(\S+)", text)) | {"GREYWATCH_URL": "given"})
    need("systemd-analyze")
    (tmp_path / UNIT.name).write_text(text.replace("/opt/greywatch/bin", str(Path(sys.executable).parent)))
    done = subprocess.run(["systemd-analyze", "verify", tmp_path / UNIT.name], capture_output=True, text=True)
    assert done.returncode == 0 and UNIT.name not in done.stderr


def test_the_image_is_given_all_that_its_install_needs():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    sources = [
        project["project"]["readme"],
        *project["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"],
    ]
    let_in = re.findall("^!(.*)", (ROOT / ".dockerignore").read_text(), re.MULTILINE)
    assert {Path(source).parts[0] for source in sources} <= set(let_in)
    extras = ",".join(re.findall(r'pip install "/src\[(.*)\]"', (ROOT / "Dockerfile").read_text()))
    assert set(extras.split(",")) <= project["project"]["optional-dependencies"].keys()


def test_the_image_has_the_python_that_the_project_is_tested_on():
    version = (ROOT / ".python-version").read_text().strip()
    assert f"ARG BASE=python:{version}-" in (ROOT / "Dockerfile").read_text()
