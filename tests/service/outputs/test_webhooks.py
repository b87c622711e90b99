import base64
import logging
import shutil
import socket
import subprocess
from contextlib import suppress
from pathlib import Path

import httpx
import msgspec
import pytest

from greywatch.errors import GreywatchError
from greywatch_service.outputs import webhooks
from greywatch_service.outputs.receiver import DeliveryError
from greywatch_service.outputs.settings import console_url, receivers_of
from greywatch_service.outputs.webhooks import Webhook
from greywatch_service.settings import Settings
from tests.service.outputs.receivers import FACTS, SECRET, digest_of, notice_of
from tests.waiting import free_port, until

ALERTMANAGER = shutil.which("prometheus-alertmanager") or shutil.which("alertmanager")
MARKUP = "<!channel> <https://evil.example|click> *bold* &amp;\nnext"
CONSOLE = "https://ids.example.org"


@pytest.fixture(scope="module")
def notice():
    return notice_of(console=CONSOLE, sensor=MARKUP, summary=f"it was {MARKUP}")


def test_a_plain_webhook_gets_the_whole_incident_with_the_urls_password(hook, notice):
    Webhook(hook.url.replace("//", "//me:p%40ss@") + "?key=a+b").send([notice])
    (request,), (body,) = hook.requests, hook.accepted
    assert request.path == f"/{SECRET}?key=a+b" and request.headers["Content-Type"] == "application/json"
    assert request.headers["Authorization"] == "Basic " + base64.b64encode(b"me:p@ss").decode()
    assert body.pop("id") == request.headers["Idempotency-Key"]
    assert body == {
        "kind": "incident",
        "time": "2023-11-14T22:15:00Z",
        "severity": "high",
        "summary": f"it was {MARKUP}",
        "url": f"{CONSOLE}/#/incidents/{notice.incident.id}",
        "incident": msgspec.to_builtins(notice.incident),
        "digest": None,
    }


def test_slack_gets_markup_only_in_the_link(hook, notice):
    Webhook(f"slack+{hook.url}").send([notice])
    (body,) = hook.accepted
    text = r"&lt;!channel&gt; &lt;https://evil.example|click&gt; *bold* &amp;amp;\nnext"
    headline, (*facts, link) = body["blocks"][0]["text"], body["blocks"][1]["elements"]
    assert body["text"] == headline["text"] == f"High severity: it was {text}" and body["mrkdwn"] is False
    assert {part["type"] for part in (headline, *facts)} == {"plain_text"}
    assert facts[-1]["text"] == f"sensor: {text}"
    assert link["text"] == f"<{notice.url}|Open the console>"


def test_slacks_limits_hold_for_any_name_and_digest(hook):
    long = notice_of(console=CONSOLE, sensor="&" * 5000, summary="&" * 5000)
    for notice in (long, digest_of(*[long.incident] * 30, console=CONSOLE)):
        Webhook(f"slack+{hook.url}").send([notice])
        section, context = hook.accepted[-1]["blocks"]
        assert 1 <= len(context["elements"]) <= 10
        assert all(1 <= len(part["text"]) <= 3000 for part in (section["text"], *context["elements"]))


@pytest.mark.skipif(not ALERTMANAGER, reason="Alertmanager is not installed")
def test_alertmanager_routes_even_a_late_notice_as_firing(tmp_path, hook, notice):
    address = f"127.0.0.1:{free_port()}"
    Path(tmp_path, "alertmanager.yml").write_text(
        "route: {receiver: hook, group_wait: 0s, group_by: ['...']}\n"
        f"receivers: [{{name: hook, webhook_configs: [{{url: '{hook.url}'}}]}}]\n"
    )
    command = [
        ALERTMANAGER,
        "--config.file=alertmanager.yml",
        "--storage.path=.",
        "--cluster.listen-address=",
    ]

    def is_ready():
        with suppress(httpx.TransportError):
            return httpx.get(f"http://{address}/-/ready", trust_env=False).is_success

    with subprocess.Popen([*command, f"--web.listen-address={address}"], cwd=tmp_path) as server:
        try:
            until(is_ready)
            for one in (notice, notice, digest_of(notice.incident)):
                Webhook(f"alertmanager+http://{address}").send([one])
            until(lambda: len(hook.accepted) == 2)
        finally:
            server.terminate()
    alerts = {alert["labels"].pop("alertname"): alert for body in hook.accepted for alert in body["alerts"]}
    assert [alert["status"] for alert in alerts.values()] == ["firing"] * 2
    assert alerts["GreywatchIncident"]["generatorURL"] == notice.url
    assert alerts["GreywatchIncident"]["labels"] == {
        "severity": "high",
        "incident": notice.incident.id,
        **FACTS,
        "sensor": MARKUP.replace("\n", r"\n"),
    }
    summary = "1 low-severity incident since 2023-11-14 21:15 UTC: 1 Probe"
    assert alerts["GreywatchDigest"]["annotations"]["summary"] == summary


def test_receivers_are_named_by_kind_which_a_well_known_url_tells():
    urls = (
        *("https://hooks.slack.com/services/T/B/x", "slack+https://chat.example.org/hooks/x"),
        *("http://am.example.org/api/v2/alerts", "https://example.org/a+b", "https://example.org/a+b"),
    )
    assert list(receivers_of(Settings(webhooks=urls))) == ["slack", "slack-2", "alertmanager", "webhook"]


def test_a_redirect_is_a_failure_and_is_not_followed(make_hook, notice):
    first, second = make_hook(), make_hook()
    first.answers.append((307, {"Location": second.url}))
    with pytest.raises(DeliveryError, match="307 Temporary Redirect, and redirects are not followed"):
        Webhook(first.url).send([notice])
    assert not second.requests


def test_no_failure_and_no_log_line_gives_the_url_away(hook, notice, caplog, monkeypatch):
    caplog.set_level(logging.INFO)
    monkeypatch.setattr(webhooks, "TIMEOUT", 0.2)
    hook.answers.append((404, {}))
    with socket.create_server(("127.0.0.1", 0)) as silent:
        causes = {
            hook.url.replace("http:", "https:"): "SSL|in time",
            f"http://127.0.0.1:{silent.getsockname()[1]}/{SECRET}": "did not answer in time",
            f"http://127.0.0.1:{free_port()}/{SECRET}": "Connection refused",
            hook.url: "404 Not Found|in time",
        }
        for url, cause in causes.items():
            with pytest.raises(DeliveryError, match=cause) as failure:
                Webhook(url).send([notice])
            assert SECRET not in f"{failure.value} {caplog.text}"


def test_a_proxy_is_used_except_for_loopback(make_hook, notice, monkeypatch):
    proxy, local = make_hook(), make_hook()
    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{proxy.server_port}")
    Webhook("http://receiver.invalid/x").send([notice])
    Webhook(local.url).send([notice])
    assert [one.path for one in proxy.requests + local.requests] == [
        "http://receiver.invalid/x",
        f"/{SECRET}",
    ]


@pytest.mark.parametrize(
    "form", ["{}", "ftp://h/{}", "teams+https://h/{}", "http://h:0x/{}", "http://a..b/{}"]
)
def test_a_bad_url_is_refused_without_being_quoted(form):
    with pytest.raises(GreywatchError, match="--webhook must be") as refusal:
        Webhook(form.format(SECRET))
    assert SECRET not in str(refusal.value)


@pytest.mark.parametrize("url", ["ids.example.org", "https://me:pass@ids.example.org", "https://h/a|b>"])
def test_a_public_url_that_makes_no_safe_link_is_refused(url):
    with pytest.raises(GreywatchError, match="--public-url must be"):
        console_url(Settings(public_url=url))
