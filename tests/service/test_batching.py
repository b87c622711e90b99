import asyncio
import gzip
import json
import threading

import httpx
import pytest


@pytest.fixture
def gate(detector, monkeypatch):
    """Holds the network's runs until opened, and notes their sizes."""
    gate, judge = threading.Event(), detector.judge_images
    gate.batches = []

    def held(images):
        gate.batches.append(len(images))
        assert gate.wait(30)
        return judge(images)

    monkeypatch.setattr(detector, "judge_images", held)
    monkeypatch.setattr("greywatch_service.batching.INLINE_ROWS", 0)
    yield gate
    gate.set()


def client_of(app):
    return httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://127.0.0.1")


async def settle():
    for _ in range(200):
        await asyncio.sleep(0)


def test_requests_that_wait_share_one_batch_and_the_loop_stays_free(make_app, examples, gate):
    async def scenario():
        client = client_of(make_app())
        first = asyncio.create_task(client.post("/classify", json=examples["DoS"]))
        await settle()
        rest = [asyncio.create_task(client.post("/classify", json=record)) for record in examples.values()]
        await settle()
        assert (await client.get("/healthz")).status_code == 200
        gate.set()
        return [response.json()["results"][0]["label"] for response in await asyncio.gather(first, *rest)]

    assert asyncio.run(scenario()) == ["DoS", *examples]
    assert gate.batches == [1, 5]


def test_a_full_queue_gets_503_and_then_recovers(make_app, examples, gate):
    async def scenario():
        client = client_of(make_app(max_body_mb=1, max_queue_mb=1))
        records = [examples["DoS"]] * 700
        waiting = asyncio.create_task(client.post("/classify", json=records))
        await settle()
        refused = await client.post("/classify", json=records)
        gate.set()
        return refused, await waiting, await client.post("/classify", json=records)

    refused, *served = asyncio.run(scenario())
    assert (refused.status_code, refused.headers["Retry-After"]) == (503, "1")
    assert [response.status_code for response in served] == [200, 200]


def test_a_body_that_stalls_is_given_up(make_app):
    async def stalling():
        yield b"["
        await asyncio.Event().wait()

    response = asyncio.run(client_of(make_app(body_timeout=0.05)).post("/classify", content=stalling()))
    assert response.status_code == 408


def test_bodies_that_were_let_in_packed_are_not_refused_for_their_unpacked_size(make_app, examples, gate):
    body = gzip.compress(json.dumps([examples["DoS"] | {"src_port": 1}] * 900).encode())

    async def scenario():
        client = client_of(make_app(max_body_mb=1, max_queue_mb=1))
        posts = asyncio.gather(*(client.post("/classify", content=body) for _ in range(20)))
        await asyncio.wait([posts], timeout=0.5)  # time to unpack them all, were that allowed
        gate.set()
        return await posts

    assert {response.status_code for response in asyncio.run(scenario())} == {200}
