import pytest

from greywatch_service.store import sensors
from tests.library.incidents import flows as made
from tests.waiting import until


def beat(store, run="a", started=0, now=10, **fields):
    body = {"name": "edge", "run": run, "live": True, "started": started, "now": now} | fields
    store.http.post("/heartbeat", json=body).raise_for_status()


def listed(store):
    return store.get("/sensors")["sensors"]


def silence(store, name):
    return store.registry.get_sample_value("greywatch_sensor_silence_seconds", {"sensor": name})


def test_a_sensor_is_listed_with_the_totals_of_its_last_word(store):
    beat(store, packets=900, drops=3, stopping=True)
    beat(store, packets=800)  # sent earlier, and overtaken
    (sensor,) = listed(store)
    assert sensor.items() >= {"live": True, "stopped": True, "packets": 900, "drops": 3, "gaps": []}.items()


def test_a_gap_is_the_sensors_own_or_else_runs_from_its_last_heartbeat(store):
    beat(store)
    for now in (60, 70):
        beat(store, "b", started=60, now=now, gap=[15, 60])
    beat(store, "c", started=120, now=120)
    assert listed(store)[0]["gaps"] == [
        {"from": "1970-01-01T00:00:15Z", "to": "1970-01-01T00:01:00Z"},
        {"from": "1970-01-01T00:01:10Z", "to": "1970-01-01T00:02:00Z"},
    ]


def test_reading_a_file_under_a_listening_sensors_name_does_not_hide_it(store):
    beat(store)
    beat(store, "b", live=False, stopping=True)
    assert [(one["live"], one["stopped"]) for one in listed(store)] == [(True, False)]


def test_silence_is_exported_by_every_replica_except_for_finished_files(make_store):
    store, other = make_store(), make_store()
    beat(store, name="file", live=False, stopping=True)
    beat(store, name="gone", stopping=True, drops=7)
    store.add([made.flow("normal", sensor="batches\n")])
    store.store.start()
    other.store.start()
    until(lambda: silence(other, "batches?") is not None)
    assert 0 <= silence(other, "gone") < 120 and silence(other, "file") is None
    assert other.registry.get_sample_value("greywatch_sensor_reported_drops_total", {"sensor": "gone"}) == 7
    assert store.http.delete("/sensors?name=gone").status_code == 204
    until(lambda: silence(other, "gone") is None)


def test_no_number_of_names_in_records_pushes_a_real_sensor_out(store, monkeypatch):
    monkeypatch.setattr(sensors, "MOST_SENSORS", 5)
    beat(store)
    for start in (0, 10):
        store.add([made.flow("normal", sensor=f"a{start + number}") for number in range(10)])
        names = [one["name"] for one in listed(store)]
        assert len(names) == 5 and "edge" in names


@pytest.mark.parametrize("url", ["sqlite"], indirect=True)
@pytest.mark.parametrize(
    "field", ['"name": ""', '"now": NaN', '"now": 1e300', '"drops": -1', '"name": "\\ud800"']
)
def test_a_bad_heartbeat_is_refused(store, field):
    body = f'{{"name": "a", "run": "a", "live": true, "started": 0, "now": 0, {field}}}'
    answer = store.http.post("/heartbeat", content=body, headers={"Content-Type": "application/json"})
    assert answer.status_code == 422 and field.split('"')[1] in answer.json()["detail"]
