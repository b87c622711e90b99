"""From made-up verdicts to receivers, on SQLite and on PostgreSQL, with a clock that the tests move."""

import json
import time
from contextlib import closing
from email.utils import formatdate

import pytest
from prometheus_client import CollectorRegistry
from sqlalchemy import select

from greywatch_service.outputs import announcer, dispatcher, outbox, tables
from greywatch_service.outputs.dispatcher import Outputs
from greywatch_service.settings import MB, Settings
from greywatch_service.store.database import StoreError
from tests.library.incidents import flows as made
from tests.service.outputs.receivers import NOW, SECRET
from tests.waiting import until

MINUTE, HOUR, DAY = 60, 3600, 86400


class Site:
    """A store, and the outputs that were last set up on it."""

    def __init__(self, store):
        self.store, self.now = store, NOW

    def set_up(self, *hooks, **settings):
        self.registry = CollectorRegistry()
        settings = Settings(webhooks=tuple(hook.url for hook in hooks), **settings)
        self.outputs = Outputs(settings, self.store.database, self.registry, lambda: self.now)

    def wait(self, *spans):
        """Does all the work that is due now, and again after each span of seconds."""
        for seconds in (0, *spans):
            self.now += seconds
            for step in self.outputs.steps.values():
                while step():
                    pass

    def see(self, flows):
        self.store.add(flows)
        self.wait(announcer.HOLD_SECONDS)

    def metric(self, name, receiver="webhook", **labels):
        return self.registry.get_sample_value(f"greywatch_{name}", {"receiver": receiver} | labels)


@pytest.fixture
def site(make_store):
    return Site(make_store())


def scans(count, first="10.1.0.1", at=0):
    """Each by its own source, of its own network, a minute apart. From home they are of high severity."""
    ends = ((made.address(first, n), made.address("172.16.0.1", 256 * n)) for n in range(count))
    scanned = (
        made.scan(6, at + 60 * n, source=source, target=target) for n, (source, target) in enumerate(ends)
    )
    return [flow for scan in scanned for flow in scan]


def inbound(count):
    return scans(count, "198.51.0.1")


def events(path):
    return [json.loads(line)["greywatch"] for line in path.read_text().splitlines()]


def test_an_incident_is_told_once_however_it_grows(site, hook):
    site.set_up(hook)
    for minute in range(3):
        site.see(made.scan(source="10.0.0.7", at=60 * minute))
    site.wait(DAY)
    assert [one["id"] for one in hook.told("incident")] == [one["id"] for one in site.store.listed()]
    assert hook.told("kind") == ["incident"] and site.metric("notices_delivered_total") == 1


def test_it_is_told_again_when_its_severity_rises_but_not_when_it_falls(site, hook):
    site.set_up(hook)
    severities = []
    for count, label in (
        (10, "R2L"),
        (50, "DoS"),
        (250, "Probe"),
        (1250, "DoS"),
    ):  # the busiest class prevails
        site.see(made.scan(count, label=label))
        severities += [one["severity"] for one in site.store.listed()]
    assert severities == ["medium", "high", "low", "high"]
    assert hook.told("severity") == ["medium", "high"] and hook.told("kind") == ["incident", "escalation"]
    assert len({one["id"] for one in hook.told("incident")}) == 1


def test_an_incident_that_soon_turns_out_to_be_part_of_another_is_not_told(site, hook):
    site.set_up(hook)
    site.store.add(made.scan(10, source="10.0.0.7"))
    site.wait(1)
    site.see(made.scan(200, label="DoS", source="10.0.0.7"))
    assert [one["label"] for one in hook.told("incident")] == ["DoS"]


def test_low_severity_goes_to_the_log_at_once_and_to_people_in_a_digest(site, hook, tmp_path):
    site.set_up(hook, eve_log=tmp_path / "eve.json", digest_minutes=60)
    site.see(inbound(20) + made.scan(90, source="203.0.113.77"))
    site.wait(59 * MINUTE)
    assert not hook.accepted and len(events(tmp_path / "eve.json")) == 21
    site.set_up(hook, eve_log=tmp_path / "eve.json", digest_minutes=60)  # a restart
    site.wait(MINUTE, DAY)
    assert hook.told() == ["21 low-severity incidents since 2023-11-14 22:15 UTC: 21 Probe"]
    assert [one["flows"] for one in hook.told("digest")[0]["examples"]] == [90, 6, 6, 6, 6]
    assert len(events(tmp_path / "eve.json")) == 21


def test_a_storm_is_cut_short_and_counted_and_hides_nothing_graver(site, hook):
    site.set_up(hook)
    site.see(scans(300))
    site.see([made.flow("U2R")])
    site.wait(MINUTE)
    assert hook.told("severity") == ["high"] * 10 + ["critical", "high"]
    assert hook.told()[-1].startswith("290 more high-severity incidents")
    site.wait(HOUR)
    site.see(scans(1, "10.2.0.1"))
    assert hook.told("kind")[12:] == ["incident"]


def test_a_receiver_that_is_added_later_gets_no_history(site, make_hook):
    first, second = make_hook(), make_hook()
    site.set_up()
    site.see(scans(3) + inbound(3))
    site.set_up(first)
    site.see(scans(1, "10.2.0.1"))
    site.set_up(first, second)
    site.wait(DAY)
    assert (len(first.accepted), len(second.accepted)) == (1, 0)


def test_a_replica_with_no_outputs_queues_for_the_others_until_they_are_long_gone(site, hook):
    site.set_up(hook)
    site.wait()
    site.set_up()
    site.see(scans(1))
    assert site.store.rows(tables.outbox) == 1
    site.wait(2 * HOUR)
    site.see(scans(1, "10.2.0.1"))
    assert site.store.rows(tables.outbox) == 0


def test_a_failing_receiver_is_tried_ever_less_often_and_loses_nothing(site, make_hook, caplog):
    failing, sound = make_hook(), make_hook()
    failing.answers += [(503, {})] * 5
    site.set_up(failing, sound)
    site.see(scans(2))
    attempts = []
    for _ in range(16):
        site.wait(1)
        attempts.append(len(failing.requests))
    assert attempts == [2, 2, 3, 3, 3, 3, *[4] * 8, 5, 5] and len(sound.accepted) == 2
    assert (site.metric("outbox_notices"), site.metric("notice_failures_total")) == (2, 5)

    with site.store.database.reading() as connection:
        stored = [connection.execute(select(table)).all() for table in tables.metadata.sorted_tables]
    assert "cannot deliver to webhook: it answered 503" in caplog.text
    assert SECRET not in f"{stored} {caplog.text}"

    site.set_up(failing, sound)
    site.wait(DAY)
    assert failing.accepted == sound.accepted and site.metric("outbox_bytes") == 0


@pytest.mark.parametrize("as_date", [False, True])
def test_retry_after_is_honoured_across_a_restart(site, hook, as_date):
    hook.answers.append(
        (429, {"Retry-After": formatdate(time.time() + 900, usegmt=True) if as_date else "900"})
    )
    site.set_up(hook)
    site.see(scans(1))
    site.set_up(hook)
    site.wait(800)
    assert len(hook.requests) == 1
    site.wait(100)
    assert len(hook.accepted) == 1
    assert len({request.headers["Idempotency-Key"] for request in hook.requests}) == 1


@pytest.mark.parametrize(("status", "delivered"), [(400, 1), (404, 2)])
def test_only_a_notice_that_is_itself_refused_is_given_up(site, hook, status, delivered):
    hook.answers += [(status, {})] * 5
    site.set_up(hook)
    site.see(scans(2))
    site.wait(*[MINUTE] * 5)
    assert len(hook.accepted) == delivered
    assert site.metric("notices_dropped_total", reason="refused") == 2 - delivered


def test_a_full_outbox_drops_the_least_severe_first(site, tmp_path, monkeypatch):
    monkeypatch.setattr(announcer, "MB", MB // 16)
    site.set_up(eve_log=tmp_path / "logs" / "eve.json", max_outbox_mb=1)
    (tmp_path / "logs").rename(tmp_path / "away")
    site.see(scans(2))
    site.see(inbound(60))
    assert MB // 20 < site.metric("outbox_bytes", "eve") <= MB // 16
    (tmp_path / "away").rename(tmp_path / "logs")
    site.wait(HOUR)
    kept = events(tmp_path / "logs" / "eve.json")
    assert [one["severity"] for one in kept[:3]] == ["high", "high", "low"]
    assert kept[-1]["source"] == "198.51.0.60"
    assert len(kept) + site.metric("notices_dropped_total", "eve", reason="overflow") == 62


def test_a_worker_that_died_in_mid_delivery_is_relieved_when_its_lease_ends(site, hook):
    site.set_up(hook)
    del site.outputs.steps["webhook"]
    site.see(scans(1))
    with site.store.database.writing() as connection:
        assert outbox.claim(connection, "webhook", 1, site.now).notices
    site.set_up(hook)
    site.wait(outbox.LEASE_SECONDS - 1)
    assert not hook.requests
    site.wait(1)
    assert len(hook.accepted) == 1


@pytest.fixture
def hurried(monkeypatch):
    monkeypatch.setattr(announcer, "HOLD_SECONDS", 0)
    monkeypatch.setattr(dispatcher, "POLL_SECONDS", 0.01)


def test_replicas_tell_everything_once_while_one_receiver_hangs(make_store, make_hook, tmp_path, hurried):
    hung, sound = make_hook(), make_hook()
    hung.open.clear()
    settings = Settings(webhooks=(hung.url, sound.url), eve_log=tmp_path / "eve.json")
    stores = [make_store() for _ in range(3)]
    replicas = [Outputs(settings, store.database, CollectorRegistry()) for store in stores]
    try:
        for replica in replicas:
            replica.start()
        stores[0].add(scans(1, "10.2.0.1"))
        until(lambda: hung.requests)
        flows = scans(8) + inbound(21)
        for start in range(0, len(flows), 12):  # the write lock is free, or these would fail
            stores[start // 12 % 3].add(flows[start : start + 12])
        until(lambda: len(sound.accepted) >= 9)
        assert not hung.accepted
        hung.open.set()
        until(lambda: len(events(settings.eve_log)) >= 30 and not stores[0].rows(tables.outbox))
    finally:
        for replica in replicas:
            replica.close()
    stored = sorted(one["id"] for one in stores[0].listed())
    assert sorted(one["id"] for one in events(settings.eve_log)) == stored
    assert len(sound.accepted) == 9 and set(hung.told("id")) == set(sound.told("id"))


def test_the_threads_outlive_a_database_that_fails(site, hook, hurried, monkeypatch, caplog):
    def down():
        raise StoreError("the database is down")

    site.set_up(hook)
    site.store.add(scans(1))
    with closing(site.outputs), monkeypatch.context() as patch:
        patch.setattr(site.store.database, "reading", down)
        site.outputs.start()
        until(lambda: len(caplog.records) >= 2)
        patch.undo()
        until(lambda: hook.accepted)
    assert caplog.text.count("is held up: the database is down") == 2
