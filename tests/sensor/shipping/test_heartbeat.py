import os
import time
from contextlib import closing, contextmanager, suppress

import pytest

from greywatch_sensor.metrics import HeartbeatCollector
from greywatch_sensor.shipping import heartbeat
from greywatch_sensor.shipping.client import Client
from greywatch_sensor.shipping.link import Link
from greywatch_sensor.shipping.spool import Spool
from tests.waiting import until


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "spool"


@pytest.fixture
def running(service, folder, monkeypatch):
    monkeypatch.setattr(heartbeat, "BEAT_SECONDS", 0.02)
    monkeypatch.setattr(heartbeat, "MARK_SECONDS", 0.02)
    monkeypatch.setattr(heartbeat, "FAREWELL_SECONDS", 20)

    @contextmanager
    def run(live=True, counts=lambda: (700, 3)):
        spool = Spool(folder, 1 << 20)
        try:
            with (
                closing(Client(Link(service.url))) as client,
                heartbeat.Heartbeat(client, spool, "edge", live, counts) as beating,
            ):
                yield beating
        finally:
            spool.close(discard_if_empty=True)

    return run


def die(running, folder, seconds_ago):
    with suppress(RuntimeError), running():
        raise RuntimeError
    os.utime(folder / "listening", (time.time() - seconds_ago,) * 2)


def gap_lengths(service):
    return [round(beat["gap"][1] - beat["gap"][0], -2) for beat in service.heartbeats if beat["gap"]]


def test_a_sensor_beats_from_start_to_stop_and_a_clean_stop_is_no_gap(running, service, folder):
    with running():
        until(lambda: len(service.heartbeats) >= 3)
    *beats, last = service.heartbeats
    assert ({beat["stopping"] for beat in beats}, last["stopping"]) == ({False}, True)
    assert {"name": "edge", "live": True, "packets": 700, "drops": 3}.items() <= last.items()
    assert not folder.exists()
    with running():
        pass
    assert gap_lengths(service) == []
    assert len({beat["run"] for beat in service.heartbeats}) == 2


def test_the_run_after_a_death_reports_the_gap_once(running, service, folder, caplog):
    die(running, folder, 600)
    assert not any(beat["stopping"] for beat in service.heartbeats)
    with running() as beating:
        gap, _ = HeartbeatCollector(beating).collect()
    assert gap.samples[0].value == pytest.approx(600, abs=30)
    assert gap_lengths(service) == [600]
    assert "not listening from" in caplog.text


def test_gaps_wait_for_a_service_that_is_down(running, service, folder):
    service.heartbeat_status = 503
    die(running, folder, 900)
    die(running, folder, 300)
    with running() as beating:
        until(lambda: beating.failures)
    service.heartbeat_status = 204
    with running():
        pass
    assert gap_lengths(service) == [900, 300]
    assert not folder.exists()


def test_reading_a_file_leaves_no_gap(running, service, folder):
    with suppress(RuntimeError), running(live=False):
        raise RuntimeError
    assert not folder.exists()


def test_a_service_that_hangs_holds_up_neither_the_mark_nor_the_exit(running, service, folder, monkeypatch):
    monkeypatch.setattr(heartbeat, "FAREWELL_SECONDS", 0.01)
    service.open.clear()
    with running():
        os.utime(folder / "listening", (0, 0))
        until(lambda: (folder / "listening").stat().st_mtime > 0)
    assert service.heartbeats == []


def test_a_heartbeat_that_fails_is_followed_by_the_next(running, service):
    answers = iter([None, None])
    with running(counts=lambda: next(answers, (1, 0))) as beating:
        until(lambda: service.heartbeats)
    assert beating.failures == 2
