"""The service as a real process, reached through TLS, a proxy, a browser and raw sockets."""

import os
import shutil
import socket
import ssl
import subprocess
from contextlib import closing

import httpx
import pyarrow as pa
import pytest
import trustme

from greywatch.errors import GreywatchError
from greywatch.tls import server_context
from greywatch_sensor.shipping.batches import Batcher
from greywatch_sensor.shipping.client import Client, Outcome
from greywatch_sensor.shipping.heartbeat import Heartbeat
from greywatch_sensor.shipping.link import Link
from greywatch_sensor.shipping.spool import Spool
from greywatch_service.settings import Settings
from tests.waiting import until

TOKEN = "0123456789abcdefghijklmn"
NGINX = """daemon off; master_process off; pid nginx.pid; events {{}}
http {{
    access_log off; client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .;
    scgi_temp_path .;
    server {{
        listen 127.0.0.1:{port};
        location /bare/ {{ proxy_pass {url}/; }}
        location /usual/ {{
            proxy_pass {url}/; proxy_http_version 1.1; proxy_set_header X-Real-IP $remote_addr;
        }}
    }}
}}"""


@pytest.fixture
def pem(tmp_path):
    """Files of an authority, a certificate for 127.0.0.1 that it signed, and a stranger's of each."""
    for prefix in ("", "other-"):
        authority = trustme.CA()
        issued = authority.issue_cert("127.0.0.1")
        authority.cert_pem.write_to_path(tmp_path / f"{prefix}ca")
        issued.cert_chain_pems[0].write_to_path(tmp_path / f"{prefix}cert")
        issued.private_key_pem.write_to_path(tmp_path / f"{prefix}key")
    return tmp_path.joinpath


def test_a_sensor_delivers_only_with_the_right_authority_certificate_and_token(serving, pem, examples):
    (batch,) = Batcher("edge", "run", 5).add([pa.RecordBatch.from_pylist(list(examples.values()))])
    tls = ("--tls-cert", pem("cert"), "--tls-key", pem("key"), "--tls-client-ca", pem("ca"))
    good = {"token": TOKEN, "ca_file": pem("ca"), "cert_file": pem("cert"), "key_file": pem("key")}
    with serving(*tls, "--send-token", TOKEN, "--read-token", TOKEN[::-1]) as (process, url):

        def post(**changes):
            with closing(Client(Link(url, **good | changes))) as client:
                return client.post(batch)

        assert url.startswith("https://")
        assert post().outcome is Outcome.COUNTED
        for changes, reason in (
            ({"ca_file": pem("other-ca")}, "CERTIFICATE_VERIFY_FAILED"),
            ({"ca_file": None}, "CERTIFICATE_VERIFY_FAILED"),
            ({"cert_file": None, "key_file": None}, "--tls-cert"),
            ({"cert_file": pem("other-cert"), "key_file": pem("other-key")}, "--tls-cert"),
            ({"token": None}, "401 a token is needed"),
            ({"token": TOKEN[::-1]}, "403 this needs the send token"),
        ):
            answer = post(**changes)
            assert (answer.outcome, reason in answer.reason) == (Outcome.RETRY, True), answer
        process.terminate()
        log = process.stderr.read()
    assert "refused a request from 127.0.0.1" in log
    assert TOKEN not in log and TOKEN[::-1] not in log and "Traceback" not in log


def test_the_service_learns_of_a_gap_from_a_sensors_heartbeat(in_thread, tmp_path):
    with in_thread(send_token=TOKEN, read_token=TOKEN) as address:
        url = "http://{}:{}".format(*address)
        with (
            closing(Spool(tmp_path / "spool", 1)) as spool,
            closing(Client(Link(url, token=TOKEN))) as client,
        ):
            (spool.folder / "listening").touch()
            os.utime(spool.folder / "listening", (1_700_000_000,) * 2)
            with Heartbeat(client, spool, "edge", True, lambda: (700, 3)):
                until(lambda: not (spool.folder / "gaps").exists())
                listed = httpx.get(f"{url}/sensors", headers={"Authorization": f"Bearer {TOKEN}"}, timeout=30)
    (sensor,) = listed.json()["sensors"]
    assert (sensor["name"], sensor["packets"], sensor["drops"]) == ("edge", 700, 3)
    assert [gap["from"][:19] for gap in sensor["gaps"]] == ["2023-11-14T22:13:20"]


def test_bad_tls_files_are_named(pem):
    for files, problem in (
        ((None, pem("cert"), pem("other-key")), "not a PEM certificate and its own private key"),
        ((None, pem("absent"), None), r"cannot read --tls-cert .*absent: No such file"),
        ((pem("key"), pem("cert"), pem("key")), r"--tls-client-ca .* holds no PEM certificate"),
    ):
        with pytest.raises(GreywatchError, match=problem):
            server_context(*files)
    with pytest.raises(GreywatchError, match="need --tls-cert"):
        Settings(tls_key=pem("key"))
    assert server_context(None, pem("cert"), pem("key")).minimum_version >= ssl.TLSVersion.TLSv1_2


@pytest.mark.skipif(not shutil.which("nginx"), reason="nginx is not installed")
def test_what_comes_through_nginx_is_not_local(in_thread, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with in_thread() as address:
        url = "http://{}:{}".format(*address)
        (tmp_path / "nginx.conf").write_text(NGINX.format(port=port, url=url))
        with subprocess.Popen(["nginx", "-p", tmp_path, "-c", "nginx.conf", "-e", "stderr"]) as nginx:
            try:
                until((tmp_path / "nginx.pid").exists)
                assert httpx.get(f"{url}/models", timeout=30).status_code == 200
                for way in ("bare", "usual"):
                    assert httpx.get(f"http://127.0.0.1:{port}/{way}/readyz").status_code == 200
                    refused = httpx.get(f"http://127.0.0.1:{port}/{way}/models")
                    assert (refused.status_code, "proxy" in refused.json()["detail"]) == (403, True)
            finally:
                nginx.terminate()


def test_swagger_ui_authorizes_and_runs_its_example(in_thread):
    sync_api = pytest.importorskip("playwright.sync_api")
    chromium = shutil.which("chromium") or pytest.skip("chromium is not installed")
    with in_thread(admin_token=TOKEN) as address, sync_api.sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        page.set_default_timeout(60_000)
        errors = []
        page.on("console", lambda message: message.type == "error" and errors.append(message.text))
        page.goto("http://{}:{}/docs".format(*address))
        page.get_by_role("button", name="Authorize", exact=True).click()
        page.locator(".auth-container input").fill(TOKEN)
        page.locator(".auth-container button.authorize").click()
        page.get_by_text("Record for kdd99").wait_for()
        page.locator(".btn-done").click()
        page.get_by_text("Label flow records").click()
        page.get_by_role("button", name="Try it out").click()
        with page.expect_response(lambda response: "/classify" in response.url) as answered:
            page.get_by_role("button", name="Execute").click()
        assert answered.value.json()["results"][0]["label"] == "normal"
        assert errors == []
