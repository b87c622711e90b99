from concurrent.futures import ThreadPoolExecutor

import pytest
from fastapi.testclient import TestClient

from greywatch_service.store.retention import KEY_SECONDS
from tests.library.incidents import flows as made


def test_a_retried_batch_is_answered_again_and_counted_once_even_after_a_restart(
    make_app, counters, examples
):
    def send(client, key):
        return client.post("/classify", json=examples["DoS"], headers={"Idempotency-Key": key}).json()

    with TestClient(make_app()) as client:
        assert send(client, "a") == send(client, "a") == send(client, "b")
        assert counters(client)["DoS"] == 2
    with TestClient(make_app()) as client:
        send(client, "a")
        assert counters(client)["flows"] == 0


def test_a_refused_batch_does_not_use_up_its_key(client, counters, examples):
    client.post("/classify", json={}, headers={"Idempotency-Key": "a"})
    client.post("/classify", json=examples["DoS"], headers={"Idempotency-Key": "a"})
    assert counters(client)["flows"] == 1


@pytest.mark.parametrize("flow_id", [0, 2047, 2**63 - 1])
def test_a_flow_counts_once_and_alerts_once_a_class_in_any_order(client, counters, examples, flow_id):
    def report(revision, kind, sensor="edge"):
        return examples[kind] | {
            "sensor": sensor,
            "flow_id": flow_id,
            "revision": revision,
            "final": revision == 3,
        }

    client.post("/classify", json=[report(3, "R2L"), report(1, "DoS"), report(2, "DoS")])
    client.post(
        "/classify", json=[report(0, "normal"), report(2, "DoS"), report(0, "DoS", "core"), examples["U2R"]]
    )
    assert counters(client) == {"flows": 3, "DoS": 2, "Probe": 0, "R2L": 1, "U2R": 1}


def test_a_batch_that_several_replicas_get_at_once_counts_once(make_store):
    replicas = [make_store() for _ in range(3)]
    with ThreadPoolExecutor(3) as threads:
        for number in range(8):
            flows = made.scan(10, at=number, flow_id=None)
            posts = [threads.submit(replica.add, flows, key=f"batch-{number}") for replica in replicas]
            assert sorted(post.result().flows for post in posts) == [0, 0, 10]
    assert [one.flows for one in replicas[0].incidents()] == [80]


def test_replicas_that_write_at_once_lose_no_flow(make_store):
    def send(replica):
        for number in range(8):
            replica.add([one for name in "ab" for one in made.scan(5, at=number, sensor=name)])

    replicas = [make_store() for _ in range(3)]
    with ThreadPoolExecutor(3) as threads:
        list(threads.map(send, replicas))
    assert [one.flows for one in replicas[0].incidents()] == [120, 120]


def test_keys_are_forgotten_after_their_time(store):
    flows = [made.flow("normal", flow_id=None)]
    assert store.add(flows, key="a").flows == 1
    store.age(KEY_SECONDS - 600)
    assert store.add(flows, key="a").flows == 0
    store.age(KEY_SECONDS + 5)
    assert store.add(flows, key="a").flows == 1
