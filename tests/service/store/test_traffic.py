import pytest
from fastapi.testclient import TestClient
from sqlalchemy import Engine, event

from tests.library.incidents import flows as made


@pytest.mark.parametrize(("minutes", "step", "points"), [(60, 10, 360), (5, 10, 30), (1440, 300, 288)])
def test_traffic_adds_up_over_replicas_and_counts_a_retry_once(make_store, minutes, step, points):
    for _ in range(2):
        store = make_store()
        store.add(made.scan(10) + [made.flow("normal")] * 2)
        store.add(made.flood(5), key="again")
        store.close()
    store = make_store()
    store.add(made.scan(3))
    series = store.get("/traffic", minutes=minutes)
    assert (series["step"], len(series["times"]), sum(series["flows"])) == (step, points, 30)
    sums = {label: sum(counts) for label, counts in series["alerts"].items()}
    assert sums == {"DoS": 5, "Probe": 23, "R2L": 0, "U2R": 0}


def test_plain_requests_do_not_touch_the_database(make_app, examples):
    client, statements = TestClient(make_app()), []  # not started, so there is no upkeep

    def note(connection):
        statements.append(connection)

    event.listen(Engine, "begin", note)
    try:
        assert client.post("/classify", json=[examples["DoS"] | {"sensor": "a"}]).is_success
        assert statements == []
        assert sum(client.get("/traffic").json()["flows"]) == 1 and statements
    finally:
        event.remove(Engine, "begin", note)
