"""The store against `Watch`, on made-up verdicts."""

from random import Random

import pytest
from msgspec.structs import replace

from greywatch.errors import LimitError
from greywatch_service.store import entry, retention, tables
from tests.library.incidents import flows as made


def nameless(found):
    return sorted(
        (replace(one, id="", model="") for one in found), key=lambda one: (one.first_seen, one.summary)
    )


@pytest.mark.parametrize("seed", range(5))
def test_two_workers_reach_the_incidents_of_one_batch_from_any_order(store, make_store, seed):
    random = Random(seed)
    flows = made.busy_hour(random)
    other = make_store()
    for batch in made.scrambled(flows, random):
        random.choice([store, other]).add(batch)
    assert nameless(store.incidents()) == nameless(made.incidents(flows))


def test_an_incident_keeps_its_id_as_it_grows_either_way_and_counts_once(store):
    assert store.add(made.scan(10, at=600)).opened == ["Probe"]
    (before,) = store.incidents()
    assert store.add(made.scan(10, at=0)).opened == store.add(made.scan(10, at=1200)).opened == []
    assert [(one.id, one.flows) for one in store.incidents()] == [(before.id, 30)]


def test_late_evidence_joins_two_incidents_under_the_older_id(store):
    store.add(made.scan(10) + made.scan(10, at=1500))
    _, older = store.incidents()
    store.add(made.scan(1, at=750))
    assert [(one.id, one.flows) for one in store.incidents()] == [(older.id, 21)]


def test_a_scanner_that_turns_out_to_be_one_of_a_crowd_hands_its_incident_on(store):
    store.add(made.scan(10))
    (before,) = store.incidents()
    decoys = [one for n in range(5) for one in made.scan(10, source=f"198.51.100.{n}")]
    assert store.add(decoys).opened == []
    assert [(one.id, one.source, one.flows) for one in store.incidents()] == [(before.id, None, 60)]


def test_an_incident_that_changes_class_counts_once_in_each(store):
    batches = made.scan(10), made.scan(30, label="DoS"), made.scan(50)
    assert [store.add(batch).opened for batch in batches] == [["Probe"], ["DoS"], []]
    assert made.outline(store.incidents()) == [("Probe", made.ATTACKER, made.SERVER, 90)]


def test_a_forged_flood_is_one_row_of_evidence(store):
    for size in (10, 3000, 3000):
        store.add(made.flood(size))
    assert [store.rows(table) for table in (tables.cells, tables.episodes, tables.incidents)] == [1, 1, 1]


def test_letting_go_of_old_cells_loses_no_flow_even_when_an_incident_is_rebuilt(store):
    store.add(made.scan(100, pace=3))
    store.age(retention.CELL_SECONDS + 5)
    assert store.rows(tables.cells) == 0
    store.add(made.scan(10, at=600))
    store.add([one for n in range(5) for one in made.scan(10, at=600, source=f"198.51.100.{n}")])
    assert [(one.source, one.flows) for one in store.incidents()] == [(None, 60), (made.ATTACKER, 100)]


def test_incidents_outlive_their_evidence_and_their_ids_are_not_used_again(store):
    store.add(made.scan(10))
    store.age(retention.EPISODE_SECONDS + 5)
    assert store.rows(tables.episodes) == 0
    store.add(made.scan(20))
    assert sorted(one.flows for one in store.incidents()) == [10, 20]


def test_a_batch_past_the_limit_leaves_nothing_behind_not_even_its_key(store, monkeypatch):
    monkeypatch.setattr(entry, "MAX_CELLS", 20)
    flows = made.scan(30, pace=60)
    with pytest.raises(LimitError, match="send it in parts"):
        store.add(flows, key="a")
    assert store.add(flows[:15], key="a").flows == 15
    assert [one.flows for one in store.incidents()] == [15]
