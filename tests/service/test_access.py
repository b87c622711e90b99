import asyncio
import logging
import stat
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from fastapi.testclient import TestClient

from greywatch.errors import GreywatchError
from greywatch_service.settings import Settings
from greywatch_service.tokens import load_tokens

TOKENS = {role: f"{role}-0123456789abcdefghij" for role in ("send", "read", "admin")}
GIVEN = {f"{role}_token": token for role, token in TOKENS.items()}


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


@pytest.fixture
def guarded(make_app):
    with TestClient(make_app(**GIVEN)) as client:
        yield client


def test_local_programs_and_the_services_own_page_need_no_token(client, examples):
    for headers in (
        {"Host": "localhost:8000"},
        {"Host": "LOCALHOST."},
        {"Host": "[::1]:9"},
        {"Host": "127.8.0.1"},
        {"Host": "localhost:8000", "Origin": "http://localhost:8000", "Sec-Fetch-Site": "same-origin"},
        {"Sec-Fetch-Site": "none"},
        bearer("one that a sensor has for another service"),
    ):
        assert client.post("/classify", json=examples["DoS"], headers=headers).status_code == 200, headers
    assert client.get("/whoami").json() == {"roles": ["send", "read", "admin"]}


def test_foreign_pages_and_proxies_are_refused_and_count_nothing(client, examples, counters, metric):
    foreign = (
        {"Host": "rebound.example:8000"},
        {"Host": "localhost.example"},
        {"Host": "127.0.0.1.example"},
        {"Host": "localhost@rebound.example"},
        {"Host": "0.0.0.0:8000"},
        {"Host": ""},
        {"Origin": "https://page.example"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:3000"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
        {"X-Forwarded-For": "127.0.0.1"},
        {"X-Real-IP": "127.0.0.1"},
        {"Forwarded": "for=127.0.0.1"},
        {"Via": "1.1 proxy"},
    )
    for headers in foreign:
        assert client.post("/classify", json=examples["DoS"], headers=headers).status_code == 403, headers
        assert client.get("/incidents", headers=headers).status_code == 403, headers
        assert client.get("/healthz", headers=headers).status_code == 200
    assert counters(client)["flows"] == 0
    assert metric(client, "greywatch_rejected_requests_total", reason="forbidden") == 2 * len(foreign)


def test_a_link_from_another_site_opens_the_console_but_a_form_or_frame_does_nothing(client):
    link = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Mode": "navigate", "Sec-Fetch-Dest": "document"}
    assert client.get("/", headers=link).status_code == 200
    assert client.get("/", headers=link | {"Sec-Fetch-Dest": "iframe"}).status_code == 403
    assert client.post("/models/reload", headers=link).status_code == 403


def test_a_remote_peer_is_not_local_whatever_host_it_names(make_app):
    assert TestClient(make_app(), client=("192.0.2.7", 1)).get("/models").status_code == 403


def test_each_token_opens_its_own_routes_and_no_other(guarded):
    for method, path, allowed in (
        ("POST", "/classify", "send admin"),
        ("POST", "/heartbeat", "send admin"),
        ("POST", "/analyze?model=none", "read admin"),
        ("GET", "/metrics", "read admin"),
        ("GET", "/models", "read admin"),
        ("GET", "/incidents", "read admin"),
        ("HEAD", "/incidents.csv", "read admin"),
        ("GET", "/not-a-route", "read admin"),
        ("GET", "/whoami", "send read admin"),
        ("PATCH", "/incidents/1", "admin"),
        ("POST", "/allow", "admin"),
        ("DELETE", "/allow/1", "admin"),
        ("POST", "/models/reload", "admin"),
        ("PUT", "/classify", "admin"),
        ("POST", "/healthz", "admin"),
    ):
        assert guarded.request(method, path).status_code == 401, path
        for role, token in TOKENS.items():
            status = guarded.request(method, path, headers=bearer(token)).status_code
            assert (status in (401, 403)) == (role not in allowed), (method, path, role)
            assert status != 401
    assert guarded.get("/whoami", headers=bearer(TOKENS["read"])).json() == {"roles": ["read"]}


def test_only_the_whole_token_in_the_header_will_do(guarded, metric, caplog):
    token = TOKENS["read"]
    wrong = [f"Bearer {token[:-1]}", f"Bearer {token}x", f"Basic {token}", token, "Bearer ", b"Bearer \xff"]
    for value in wrong:
        response = guarded.get(f"/models?token={token}", headers={"Authorization": value})
        assert (response.status_code, response.headers["WWW-Authenticate"][:6]) == (401, "Bearer")
        assert token[:-1] not in response.text
    ours = [record.getMessage() for record in caplog.records if record.levelno >= logging.WARNING]
    assert ours and token[:-1] not in "".join(ours)
    guarded.headers.update({"Authorization": f"bearer  {token}", "Host": "ids.example", "Via": "1.1 proxy"})
    assert metric(guarded, "greywatch_rejected_requests_total", reason="unauthorized") == len(wrong)


def test_probes_and_pages_are_open_and_tell_nothing_of_the_models(guarded):
    for path in ("/healthz", "/readyz", "/", "/docs", "/docs/swagger-ui.css", "/openapi.json"):
        response = guarded.get(path)
        assert response.status_code == 200
        assert "kdd99" not in response.text and "src_bytes" not in response.text
    for path in ("/console/%2e%2e/models", "/docs/%2e%2e/models", "/docs/%2e%2e/core.py"):
        assert guarded.get(path).status_code == 404
    document = guarded.get("/openapi.json", headers=bearer(TOKENS["read"])).json()
    assert document["components"]["schemas"]["Record"]["title"] == "Record for kdd99"
    assert document["paths"]["/classify"]["post"]["security"] == [{"token": []}]
    assert "security" not in document["paths"]["/healthz"]["get"]


def test_a_refused_request_is_answered_without_its_body(make_app):
    scope = {"type": "http", "method": "POST", "path": "/classify", "headers": [], "client": ("192.0.2.7", 1)}
    sent = []

    async def send(message):
        sent.append(message)

    asyncio.run(make_app(**GIVEN)(scope, lambda: pytest.fail("the body was asked for"), send))
    assert sent[0]["status"] == 401


def test_answers_cannot_be_sniffed_framed_or_cached(client, examples):
    for path in ("/incidents", "/metrics", "/not-a-route", "/", "/docs"):
        headers = client.get(path).headers
        assert (headers["X-Content-Type-Options"], headers["X-Frame-Options"]) == ("nosniff", "DENY")
        (policy,) = headers.get_list("Content-Security-Policy")
        assert "frame-ancestors 'none'" in policy
    assert client.get("/incidents").headers["Cache-Control"] == "no-store"
    assert client.post("/classify", json=examples["DoS"]).headers["X-Content-Type-Options"] == "nosniff"


@pytest.mark.parametrize("host", ["0.0.0.0", "", "::", "192.0.2.7", "ids.example"])
def test_any_other_address_gets_private_tokens_that_last(tmp_path, host):
    made = load_tokens(Settings(host, data_dir=tmp_path))
    files = {path.name: path for path in (tmp_path / "tokens").iterdir()}
    assert {name: stat.S_IMODE(path.stat().st_mode) for name, path in files.items()} == dict.fromkeys(
        TOKENS, 0o600
    )
    assert made.roles_of(files["send"].read_bytes().strip()) == {"send"}
    assert len(set(made.secrets)) == 3
    assert load_tokens(Settings("127.0.0.1", data_dir=tmp_path)).secrets == made.secrets
    assert load_tokens(Settings(host, data_dir=tmp_path, **GIVEN)).secrets == list(TOKENS.values())


def test_replicas_that_start_together_on_one_folder_make_the_same_tokens(tmp_path):
    with ThreadPoolExecutor(8) as threads:
        made = list(threads.map(load_tokens, [Settings("0.0.0.0", data_dir=tmp_path / "new")] * 8))
    assert len({tuple(tokens.secrets) for tokens in made}) == 1


def test_deleting_a_made_token_replaces_that_one_alone(tmp_path):
    before = load_tokens(Settings("0.0.0.0", data_dir=tmp_path)).secrets
    (tmp_path / "tokens" / "send").unlink()
    after = load_tokens(Settings(data_dir=tmp_path)).secrets
    assert [old == new for old, new in zip(before, after, strict=True)] == [False, True, True]


def test_a_file_holds_several_tokens_as_an_editor_saves_them(tmp_path):
    (tmp_path / "send").write_bytes(f"\ufeff{TOKENS['send']} \r\n\r\n{TOKENS['read']}".encode())
    tokens = load_tokens(Settings(send_token_file=tmp_path / "send"))
    assert [tokens.roles_of(token.encode()) for token in TOKENS.values()] == [{"send"}, {"send"}, set()]


@pytest.mark.parametrize(
    "token", ["", "hunter2", "a" * 64, "ChangeMe1!" * 3, "ab" * 20 + "c", "with a space 0123456789", "é" * 30]
)
def test_a_weak_or_unsendable_token_is_refused_and_not_quoted(token, tmp_path):
    (tmp_path / "file").write_text(token)
    for settings in (Settings(read_token=token), Settings(read_token_file=tmp_path / "file")):
        with pytest.raises(GreywatchError, match=r"too easy to guess|must hold a token") as refusal:
            load_tokens(settings)
        assert not token or token not in str(refusal.value)


def test_secrets_stay_out_of_reprs_help_and_errors(greywatch):
    secret = TOKENS["admin"]
    settings = Settings(database=f"postgresql://u:{secret}@h/d", webhooks=(f"https://h/{secret}",), **GIVEN)
    assert "0123456789" not in repr(settings) + repr(load_tokens(settings))
    with pytest.raises(GreywatchError, match="--admin-token-file") as refusal:
        load_tokens(Settings(admin_token_file=Path(secret)))
    assert secret not in str(refusal.value)
    variables = dict.fromkeys(("GREYWATCH_ADMIN_TOKEN", "GREYWATCH_DATABASE", "GREYWATCH_WEBHOOK"), secret)
    shown = greywatch("serve", "--help", env=variables).stdout
    assert "--admin-token" in shown and secret not in shown
