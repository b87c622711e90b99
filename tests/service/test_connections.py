"""Slow, silent and vanishing clients, and too many of them, against a real server."""

import asyncio
import json
import resource
import socket
import ssl
import struct
import threading
from contextlib import ExitStack, suppress
from http.client import HTTPResponse

import httpx
import pytest
import trustme

from greywatch_service import connections, crowd, server
from greywatch_service.store.store import Store
from tests.waiting import until

PROBE = b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n"


def post(body, length=None, path="/classify"):
    head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {length or len(body)}\r\n\r\n"
    return head.encode() + body


def answer_on(client):
    (response := HTTPResponse(client)).begin()
    response.read()
    return response


def rest_of(client):
    """What comes until the service ends the connection."""
    received = bytearray()
    with suppress(ConnectionError):
        while piece := client.recv(1 << 20):
            received += piece
    return received


def client_of(address, **options):
    return httpx.Client(base_url="http://{}:{}".format(*address), timeout=30, **options)


@pytest.fixture
def connect():
    with ExitStack() as stack:

        def connect(address, first=b""):
            client = stack.enter_context(socket.create_connection(address, 30))
            client.sendall(first)
            return client

        yield connect


@pytest.fixture
def hurried(monkeypatch):
    """The crowd's seconds pass ten times as fast."""
    monkeypatch.setattr(server, "TICKS_A_SECOND", 1)


@pytest.fixture
def large(examples):
    """A request whose answer, of 12 MB, is more than the system buffers."""
    record = examples["DoS"]
    text = ",".join(record) + "\n" + (",".join(map(str, record.values())) + "\n") * 100_000
    return post(text.encode(), path="/classify?probabilities=true")


@pytest.fixture
def store_held(monkeypatch):
    """Requests wait just before they are counted, until this is set. It lists those that have come so far."""
    released, record = threading.Event(), Store.record
    released.waiting = []

    async def held(*arguments):
        released.waiting.append(None)
        while not released.is_set():
            await asyncio.sleep(0.01)
        return await record(*arguments)

    monkeypatch.setattr(Store, "record", held)
    return released


@pytest.mark.parametrize(
    "lines", [b"X-Long: ".ljust(64 << 10, b"x"), b"a:\r\n" * 102, b"a:\r\n" * 100 + b"\r\n"], ids=len
)
def test_a_large_head_is_refused(in_thread, connect, lines):
    with in_thread() as address:
        answer = rest_of(connect(address, PROBE[:-2] + lines))
        assert answer.startswith(b"HTTP/1.1 400") and b"64 KB or 100 lines" in answer
        assert answer_on(connect(address, post(b"[]".ljust(500_000)))).status == 200


def test_an_offer_of_http_2_is_declined_and_the_body_still_read(in_thread, connect, examples):
    offer = b"\r\nConnection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AAMAAABk\r\n"
    request = post(json.dumps(examples["DoS"]).encode()).replace(b"\r\n", offer, 1)
    with in_thread() as address:
        client = connect(address, request + request[:-9])
        assert answer_on(client).status == 200
        client.sendall(request[-9:])
        assert answer_on(client).status == 200
        assert rest_of(connect(address, PROBE.replace(b"GET /healthz", b"CONNECT a:1"))).startswith(
            b"HTTP/1.1 400"
        )


def test_whoever_stalls_is_cut_off_and_leaves_nothing(
    in_thread, connect, hurried, large, metric, monkeypatch
):
    monkeypatch.setattr(server, "PATIENCE_SECONDS", 1)
    with in_thread(body_timeout=10) as address, client_of(address) as ordinary:
        unread = connect(address, large)
        assert unread.recv(12) == b"HTTP/1.1 200"
        stalled = [
            connect(address, first) for first in (b"", PROBE[:-5], post(b"[", 9), post(b"{", 9, "/heartbeat"))
        ]
        assert [rest_of(client) for client in stalled] == [b""] * 4
        until(lambda: metric(ordinary, "greywatch_queue_bytes") == 0)
        assert not rest_of(unread).endswith(b"]}")


def test_a_body_that_times_out_gets_408_and_then_loses_its_connection(
    in_thread, connect, hurried, monkeypatch
):
    monkeypatch.setattr(server, "PATIENCE_SECONDS", 20)
    with in_thread(body_timeout=0.1) as address:
        assert rest_of(connect(address, post(b"[", 9))).startswith(b"HTTP/1.1 408")


def test_a_client_is_not_cut_off_while_the_service_is_the_slow_one(
    in_thread, connect, hurried, store_held, examples, monkeypatch
):
    monkeypatch.setattr(server, "PATIENCE_SECONDS", 1)
    with in_thread(body_timeout=10) as address:
        patient = connect(address, post(json.dumps(examples["DoS"]).encode()))
        until(lambda: store_held.waiting)
        assert rest_of(connect(address)) == b""
        store_held.set()
        assert answer_on(patient).status == 200


def test_stalled_bodies_soon_give_up_a_queue_that_is_needed(in_thread, connect, hurried, monkeypatch):
    monkeypatch.setattr(server, "PATIENCE_SECONDS", 10_000)
    with in_thread(max_body_mb=1, max_queue_mb=1) as address:
        idle = connect(address)
        assert rest_of(connect(address, post(b" " * 900_000, 900_001))) == b""
        idle.sendall(post(b"[]".ljust(900_000)))
        assert answer_on(idle).status == 200


def test_resets_leave_nothing_and_log_no_error(in_thread, connect, large, metric, counters, caplog):
    with in_thread() as address, client_of(address) as ordinary:
        clients = [
            connect(address, first) for first in (post(b"[", 9), post(b"{", 9, "/heartbeat"), large + PROBE)
        ]
        assert clients[-1].recv(12) == b"HTTP/1.1 200"
        assert metric(ordinary, "greywatch_queue_bytes") > 10**7  # an unread answer is still charged
        for client in clients:
            client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            client.close()
        until(lambda: metric(ordinary, "greywatch_queue_bytes") == 0)
        assert counters(ordinary)["flows"] == 100_000
    assert [record.message for record in caplog.records if record.levelname == "ERROR"] == []


@pytest.mark.parametrize(("sent", "answered"), [(10, 10), (100, 1)])
def test_a_short_pipeline_is_answered_and_a_long_one_is_told_to_send_again(
    in_thread, connect, sent, answered
):
    with in_thread() as address:
        answers = rest_of(connect(address, PROBE * (sent - 1) + PROBE[:-2] + b"Connection: close\r\n\r\n"))
    assert (answers.count(b"HTTP/1.1 200"), answers.count(b"connection: close")) == (answered, 1)


def test_bodies_do_not_pile_up_in_a_pipeline(in_thread, connect, monkeypatch):
    monkeypatch.setattr(connections, "PIPELINED_BYTES", 1000)
    with in_thread() as address:
        assert rest_of(connect(address, post(b"[]".ljust(600)) * 3)).count(b"HTTP/1.1 200") == 1


def test_silent_connections_cannot_use_up_the_descriptors_even_before_tls(serving, connect, tmp_path):
    authority = trustme.CA()
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "pem")
    authority.configure_trust(trusting := ssl.create_default_context())

    def few_files():
        resource.setrlimit(resource.RLIMIT_NOFILE, (100, 300))

    with serving("--tls-cert", tmp_path / "pem", preexec_fn=few_files) as (_, url):
        silent = [connect(("127.0.0.1", httpx.URL(url).port)) for _ in range(400)]
        assert httpx.get(f"{url}/incidents", verify=trusting, timeout=30).status_code == 200
        assert rest_of(silent[0]) == b""
        with trusting.wrap_socket(silent[-1], server_hostname="127.0.0.1") as newest:
            newest.sendall(PROBE)
            assert answer_on(newest).status == 200


@pytest.mark.parametrize("bound", ["connections", "lateness"])
def test_overload_gets_503_while_probes_answer_and_the_counters_add_up(
    in_thread, connect, store_held, examples, counters, metric, monkeypatch, bound
):
    if bound == "connections":
        monkeypatch.setattr(server, "room_for_connections", lambda: 16)
    else:
        monkeypatch.setattr(crowd, "LATE_REQUESTS", 8)
        monkeypatch.setattr(crowd, "LATE_SECONDS", -1)
    request = post(json.dumps(list(examples.values())).encode())
    with in_thread() as address, client_of(address, headers={"Connection": "close"}) as ordinary:
        try:
            admitted = [connect(address, request) for _ in range(8)]
            until(lambda: len(store_held.waiting) == 8)
            admitted.pop().close()  # its work goes on, and so keeps its place
            refused = [answer_on(connect(address, request)) for _ in range(80)]
            assert {(answer.status, answer.headers["Retry-After"]) for answer in refused} == {(503, "1")}
            assert ordinary.get("/healthz").status_code == 200
            assert metric(ordinary, "greywatch_rejected_requests_total", reason="unavailable") == 80
        finally:
            store_held.set()
        assert {answer_on(client).status for client in admitted} == {200}
        assert answer_on(connect(address, request)).status == 200
        assert counters(ordinary) == {"flows": 45, "DoS": 9, "Probe": 9, "R2L": 9, "U2R": 9}
