import pytest
from sqlalchemy import select, update

from greywatch_service.store import tables
from tests.library.incidents import flows as made


def outline(store):
    return [(one["status"], one["flows"]) for one in store.listed()]


def announce(store, *ids):
    """As the outputs do. Gives the ids that were due."""
    table = tables.incidents
    with store.database.writing() as connection:
        due = connection.scalars(select(table.c.id).where(tables.UNANNOUNCED)).all()
        told = update(table).where(table.c.id.in_(ids or due))
        connection.execute(told.values(announced_rank=table.c.severity_rank))
    return due


def test_an_acknowledged_incident_goes_on_growing_and_is_not_announced_again(store):
    store.add(made.scan(10))
    announce(store)
    assert store.mark(*store.listed(), "acknowledged")["status"] == "acknowledged"
    assert store.add(made.scan(10, at=5)).opened == []
    assert outline(store) == [("acknowledged", 20)] and announce(store) == []
    assert len(store.listed(status="acknowledged")) == 1


@pytest.mark.parametrize("status", ["closed", "false"])
@pytest.mark.parametrize("later", [5, 300], ids=["same minute", "later minute"])
def test_activity_after_closing_is_a_new_incident_that_is_announced(store, status, later):
    store.add(made.scan(10))
    announce(store)
    store.mark(*store.listed(), status)
    assert store.add(made.scan(7, at=later)).opened == ["Probe"]
    assert outline(store) == [("open", 7), (status, 10)]
    assert announce(store) == [store.listed()[0]["id"]]


def test_a_forged_flood_that_goes_on_is_raised_again_each_time_it_is_closed(store):
    for number in range(3):
        store.add(made.flood(100, at=number))
        store.mark(*store.listed(status="open"), "closed")
    assert outline(store) == [("closed", 100)] * 3


def test_the_last_reports_of_a_closed_incidents_flows_raise_nothing(store):
    flows = made.scan(50)
    store.add(flows)
    store.mark(*store.listed(), "closed")
    store.add([one | {"revision": 1} for one in flows])
    assert outline(store) == [("closed", 50)]


@pytest.mark.parametrize(("count", "fields"), [(1, {"sent_packets": 9000}), (30, {})])
def test_connections_that_outlast_the_closing_are_raised_again_and_counted_once(store, count, fields):
    flows = [made.flow("DoS", seconds=1, **fields) for _ in range(count)]
    store.add(flows)
    store.mark(*store.listed(), "closed")
    for revision in (1, 2):
        tally = store.add([one | {"revision": revision, "seconds": 60 * revision} for one in flows])
        assert outline(store)[:2] in (
            [("open", count), ("closed", count)],
            [("closed", count), ("open", count)],
        )
        assert (tally.flows, sum(tally.alerts)) == (0, 0)


def test_closing_a_flood_does_not_turn_its_victims_replies_into_an_attack(store):
    def replies():
        return [made.flow("DoS", made.SERVER, made.ATTACKER, opening="rst") for _ in range(40)]

    store.add([made.flow("DoS") for _ in range(40)] + replies())
    store.mark(*store.listed(), "closed")
    store.add(replies())
    assert outline(store) == [("closed", 40)]


def test_closing_one_incident_leaves_the_others_of_its_minute_growing(store):
    other = {"source": "198.51.100.7", "target": "192.168.9.9"}
    store.add(made.scan(10) + made.scan(20, at=1, **other))
    store.mark(*store.listed(source=made.ATTACKER), "closed")
    store.add(made.scan(5, at=2, **other))
    assert outline(store) == [("open", 25), ("closed", 10)]


def test_incidents_that_merge_are_open_if_one_was_and_keep_both_ids_and_their_notice(store):
    store.add(made.scan(10) + made.scan(10, at=1500))
    newer, older = store.listed()
    announce(store, newer["id"])
    store.mark(older, "acknowledged")
    store.add(made.scan(1, at=750))
    assert outline(store) == [("open", 21)] and announce(store) == []
    assert store.get(f"/incidents/{newer['id']}")["id"] == older["id"]


def test_a_rise_in_severity_is_due_another_notice(store):
    store.add(made.scan(10))
    (name,) = announce(store)
    store.add(made.scan(30, label="DoS"))
    assert announce(store) == [name]


@pytest.mark.parametrize(
    ("name", "body", "status"),
    [("0" * 16, "closed", 404), ("%00", "closed", 404), (None, "gone", 422), (None, "x" * 20_000, 413)],
    ids=["unknown", "NUL", "bad status", "large"],
)
def test_a_bad_change_is_refused_in_a_sentence(store, name, body, status):
    store.add(made.scan(10))
    answer = store.http.patch(f"/incidents/{name or store.listed()[0]['id']}", json={"status": body})
    assert answer.status_code == status and isinstance(answer.json()["detail"], str)
    assert outline(store) == [("open", 10)]
