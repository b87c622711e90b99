import sqlite3
import subprocess
import sys

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from fastapi.testclient import TestClient

from greywatch_service.outputs import tables as outputs
from greywatch_service.settings import Settings
from greywatch_service.store import postgres, sqlite, tables
from greywatch_service.store.database import Database, StoreError
from tests.library.incidents import flows as made
from tests.service.store.postgres import PASSWORD
from tests.waiting import free_port, until

only_postgres = pytest.mark.parametrize("url", ["postgresql"], indirect=True)


def test_the_migrations_build_the_tables_that_the_code_uses(store):
    with store.database.writing() as connection:
        context = MigrationContext.configure(connection)
        assert compare_metadata(context, [tables.metadata, outputs.metadata]) == []


def test_a_newer_database_is_refused(store, make_store):
    with store.database.writing() as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '999'")
    with pytest.raises(StoreError, match="newer Greywatch"):
        make_store()


def test_replicas_can_start_together_on_an_empty_database(url):
    program = (
        "import sys, psycopg; from greywatch_service.store.database import Database, Settings; "
        "print(flush=True); input(); Database(Settings(database=sys.argv[1]))"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    replicas = [subprocess.Popen([sys.executable, "-c", program, url], **pipes) for _ in range(3)]
    for replica in replicas:
        replica.stdout.readline()
    for replica in replicas:
        replica.stdin.write(b"\n")
    assert [replica.communicate() and replica.returncode for replica in replicas] == [0, 0, 0]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("postgres://greywatch@127.0.0.1:{open}/postgres?password=secret", "password authentication failed"),
        ("postgresql://greywatch:secret@127.0.0.1:{open}/postgres", "password authentication failed"),
        ("postgresql://me:a@secret@127.0.0.1/db", "%40"),
        ("postgresql://me:secret/db", "must name"),
        ("postgresql://me:secret@127.0.0.1:{closed}/db?colour=red", "colour"),
        ("mysql://me:secret@127.0.0.1/db", "must name"),
    ],
)
def test_a_database_that_cannot_be_opened_is_one_line_with_the_cause_and_no_password(server, text, cause):
    with pytest.raises(StoreError, match=cause) as caught:
        Database(Settings(database=text.format(closed=free_port(), open=server.port)))
    assert "secret" not in str(caught.value) and "\n" not in str(caught.value)


@only_postgres
def test_a_service_that_starts_before_its_database_waits_for_it(server, make_app, examples, caplog):
    server.stop()
    try:
        client = TestClient(make_app())
    finally:
        server.start()
    record = examples["DoS"] | {"flow_id": 1}
    assert client.post("/classify", json=examples["DoS"]).status_code == 200
    for answer in (client.post("/classify", json=record), client.get("/incidents"), client.get("/readyz")):
        assert answer.status_code == 503
    with client:  # starts the upkeep, which makes the tables
        until(lambda: client.get("/readyz").is_success)
        assert client.post("/classify", json=record).status_code == 200
    assert "refused" in caplog.text and PASSWORD not in caplog.text


@only_postgres
def test_the_first_batch_after_such_a_start_meets_the_stored_allow_list(server, store, make_store):
    store.http.post("/allow", json={"rule": made.ATTACKER}).raise_for_status()
    server.stop()
    try:
        late = make_store()
    finally:
        server.start()
    until(lambda: late.database.check() or not late.database.trouble)
    assert sum(late.add(made.scan(10)).suppressed) == 10 and late.listed() == []


@pytest.mark.parametrize("url", ["sqlite"], indirect=True)
def test_a_locked_database_gets_503_and_counts_nothing(url, make_app, counters, examples, monkeypatch):
    monkeypatch.setattr(sqlite, "BUSY_SECONDS", 0.05)
    client, record = TestClient(make_app()), examples["DoS"] | {"flow_id": 1}
    blocker = sqlite3.connect(url.removeprefix("sqlite:///"), isolation_level=None)
    blocker.execute("BEGIN IMMEDIATE")
    assert client.post("/classify", json=record).status_code == 503
    blocker.close()
    assert counters(client)["flows"] == 0
    assert client.post("/classify", json=record).status_code == client.get("/readyz").status_code == 200
    assert counters(client)["flows"] == 1


@only_postgres
def test_a_hung_server_gets_503_and_the_service_recovers(server, make_app, examples, monkeypatch, caplog):
    with TestClient(make_app()) as client:

        def post():
            return client.post("/classify", json=examples["DoS"] | {"flow_id": 1}).status_code

        assert post() == 200
        with monkeypatch.context() as patch, server.frozen():
            patch.setattr(postgres, "ANSWER_SECONDS", 0.3)
            assert post() == client.get("/readyz").status_code == 503
            assert "greywatch_database_up 0.0" in client.get("/metrics").text
            assert client.post("/classify", json=examples["DoS"]).status_code == 200  # it needs no write
        until(lambda: client.get("/readyz").is_success and post() == 200)
    assert "cannot be used" in caplog.text and PASSWORD not in caplog.text
