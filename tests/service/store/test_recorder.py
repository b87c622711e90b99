"""Requests that wait for the store together share a transaction, and each still gets its own outcome."""

import asyncio
import threading

import pytest

from greywatch.errors import LimitError
from greywatch.records.columns import ContextReader
from greywatch.schema import CONTEXT
from greywatch_service.bodies import Upload
from greywatch_service.store import entry
from greywatch_service.store.database import StoreError
from tests.library.incidents import flows as made


@pytest.fixture
def together(store, detector, monkeypatch):
    """Posts (flows, key) pairs while the store is held up. Gives their outcomes, and counts the writes."""
    writing, queued = store.database.writing, threading.Event()

    def counted(parts=None):
        post_all.writes += 1
        return writing(parts)

    async def post(flows, key, explained=()):
        batch, verdicts = made.judged(flows)
        verdicts.attributions.update(dict.fromkeys(explained, verdicts.confidence))
        upload = Upload(None, ContextReader(CONTEXT, batch.schema).read(batch))
        return await store.store.record(detector, upload, verdicts, key)

    async def gathered(posts):
        store.store._recorder._thread.submit(queued.wait)
        outcomes = asyncio.gather(*(post(*pair) for pair in posts), return_exceptions=True)
        await asyncio.sleep(0)
        queued.set()
        return await outcomes

    def post_all(posts):
        return asyncio.run(gathered(posts))

    post_all.writes = 0
    monkeypatch.setattr(store.database, "writing", counted)
    return post_all


def test_single_records_make_the_incident_that_their_batch_does_in_one_write(store, together):
    flows = made.scan(40)
    tallies = together([([flow], None) for flow in (*flows, flows[0], made.flow("normal"))])
    assert together.writes == 1
    assert sum(tally.flows for tally in tallies) == 41
    assert [label for tally in tallies for label in tally.opened] == ["Probe"]
    assert made.outline(store.incidents()) == made.outline(made.incidents(flows))


@pytest.mark.parametrize("label", ["Probe", "normal"])
def test_a_repeated_key_leaves_out_only_its_own_records(store, together, label):
    flows = made.scan(20, label=label, flow_id=None)
    store.add(flows, key="old")
    tallies = together([(flows, key) for key in ("old", "new", "new", "newer")])
    assert sum(tally.flows for tally in tallies) == 40
    assert [one.flows for one in store.incidents()] == ([60] if label == "Probe" else [])


def test_requests_with_other_columns_are_all_filed(store, together):
    together([(made.scan(20), None), (made.scan(30, sensor="edge"), None), (made.scan(20), None)])
    assert sorted(one.flows for one in store.incidents()) == [30, 40]


def test_an_explained_request_and_a_plain_one_are_both_filed(store, together):
    together([(made.scan(20), None, ["count"]), (made.scan(20), None)])
    assert [one.flows for one in store.incidents()] == [40]


def test_a_request_past_a_limit_is_refused_alone(store, together, monkeypatch):
    monkeypatch.setattr(entry, "MAX_CELLS", 20)
    before, refused, after = together(
        [(made.scan(15), None), (made.scan(30, at=9000, pace=60), None), (made.scan(10), None)]
    )
    assert isinstance(refused, LimitError)
    assert (before.flows, after.flows, [one.flows for one in store.incidents()]) == (15, 10, [25])


def test_every_request_of_a_failed_write_is_told(store, together, monkeypatch):
    def fail(*_):
        raise StoreError("the disk is full")

    monkeypatch.setattr(entry.Entry, "write", fail)
    assert [type(one) for one in together([(made.scan(5), key) for key in "ab"])] == [StoreError] * 2
