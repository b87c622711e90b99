import os

import pytest
from sqlalchemy import update

from greywatch_service.settings import MB
from greywatch_service.store import tables
from greywatch_service.store.retention import DAY
from tests.library.incidents import flows as made


def test_age_is_by_arrival_so_an_old_captures_incidents_stay(make_store):
    store = make_store(retention_days=30)
    store.add(made.scan(10, at=-20 * 365 * DAY))
    store.age(29 * DAY)
    assert len(store.listed()) == 1
    store.age(31 * DAY)
    assert [name for name, table in tables.metadata.tables.items() if store.rows(table)] == []


def make_room(store):
    while not store.retention.make_room():
        pass


def test_a_full_database_loses_closed_incidents_first_and_then_the_least_severe(make_store):
    store = make_store(max_database_mb=2)
    for number, label in enumerate(["U2R"] * 10 + ["Probe"] * 25):
        store.add(made.scan(6, at=number * 1000, label=label))
    store.mark(store.listed(label="U2R")[0], "closed")
    make_room(store)
    assert len(store.listed()) == 35
    with store.database.writing() as connection:
        connection.execute(update(tables.incidents).values(pictures=os.urandom(100_000)))
    make_room(store)
    assert store.listed(status="closed") == [] and len(store.listed(label="U2R")) == 9
    assert 5 <= len(store.listed(label="Probe")) <= 11  # 2 MB holds 20 of them at most


@pytest.mark.parametrize("url", ["sqlite"], indirect=True)
def test_stray_alerts_fill_no_more_than_the_limit_and_push_out_no_incident(make_store):
    store = make_store(max_database_mb=1)
    store.add(made.scan(10))
    store.add([made.flow("Probe", made.forged(n), made.forged(-n), at=n) for n in range(3000)])
    assert store.database.size() > 2 * MB
    make_room(store)
    assert 0.8 * MB < store.database.size() <= MB
    assert [one["flows"] for one in store.listed()] == [10]
