import csv
import io
import ipaddress
from random import Random

import pytest

from greywatch_service.store import parties, search, tables
from greywatch_service.store.retention import DAY
from tests.library.incidents import flows as made

NETWORKS = {
    "source": ["10.0.0.0/8", "10.1.0.0/30", "203.0.113.1", "2001:db8::/32", "0.0.0.0/0"],
    "target": ["192.168.0.0/16", "192.168.7.1", "198.51.0.0/16", "::/0"],
}
CHOICES = NETWORKS | {
    "label": ["Probe", "U2R", ["U2R", "R2L"], "none"],
    "severity": ["low", "critical", ["high", "medium"]],
    "direction": ["inbound", "outbound", "external"],
    "status": ["open", "false", ["open", "acknowledged"]],
    "sensor": ["edge", "core"],
    "model": ["kdd99"],
    "since": ["2023-11-14T23:34:00Z"],
    "until": ["2023-11-15T03:54:00Z"],
}


def matches(incident, name, wanted):
    if name in NETWORKS:
        addresses = [flow["src_ip" if name == "source" else "dst_ip"] for flow in incident["samples"]]
        network = ipaddress.ip_network(wanted)
        return wanted == "::/0" or any(ipaddress.ip_address(one) in network for one in addresses)
    if name in ("since", "until"):
        return (incident["first_seen"] >= wanted) == (name == "since")
    return incident[name] in (wanted if isinstance(wanted, list) else [wanted])


def test_any_filters_give_what_testing_each_incident_gives_in_pages_of_any_size(store, monkeypatch):
    monkeypatch.setattr(search, "NEWEST", 8)  # so that both ways of searching are taken
    random = Random(0)
    flows = [one for n in range(5) for one in made.scan(1, label="U2R", source=f"10.1.0.{n + 2}")]
    for number in range(60):
        source = made.address(random.choice(["10.1.0.0", "203.0.113.0", "2001:db8::"]), number % 7)
        target = random.choice([f"192.168.{number}.1", f"198.51.{number}.1"])
        label, sensor = random.choice(["Probe", "Probe", "R2L", "U2R"]), random.choice(["edge", "core"])
        flows += made.scan(6, number // 3 * 1200, label=label, source=source, target=target, sensor=sensor)
    store.add(flows)
    for incident in random.sample(store.listed(), 20):
        store.mark(incident, random.choice(["acknowledged", "closed", "false"]))
    everything, found = store.listed(), 0
    for _ in range(80):
        names = random.sample(sorted(CHOICES), random.randint(1, 3))
        filters, seen = {name: random.choice(CHOICES[name]) for name in names}, []
        page = {"next": ""}
        while page["next"] is not None:
            page = store.get("/incidents", **filters, limit=random.choice([2, 7, 30]), cursor=page["next"])
            seen += page["incidents"]
        assert seen == [one for one in everything if all(matches(one, *item) for item in filters.items())]
        found += bool(seen)
    assert len(everything) > 55 and found > 40


@pytest.mark.parametrize(
    "query", ["source=10.0.0.0/40", "target=host", "severity=grave", "since=noon", "lable=DoS", "limit=x"]
)
def test_a_bad_filter_is_refused_by_name(store, query):
    for path in ("/incidents", "/incidents.csv"):
        answer = store.http.get(f"{path}?{query}")
        assert answer.status_code == 422 and query.split("=")[0] in answer.json()["detail"]


def test_any_name_is_kept_as_it_came_and_apart_from_its_lookalikes(store):
    names = ["a\0b", "a\\0b", "a\\\0b", "a\\", "ab", "'; DROP TABLE incidents; --", "%s %(x)s :x", "🐺" * 253]
    store.add([one for name in names for one in made.scan(10, sensor=name)], key="'%s\\")
    for name in names:
        assert [(one["sensor"], one["flows"]) for one in store.listed(sensor=name)] == [(name, 10)]
    assert {one["name"] for one in store.get("/sensors")["sensors"]} == {name[:64] for name in names}


def test_the_csv_has_every_page_and_keeps_formulas_as_text(store, monkeypatch):
    monkeypatch.setattr(search, "LARGEST_PAGE", 2)
    names = ['=HYPERLINK("x","y")', "+1", "-1", "@a", "\t=1", "a,\nb"]
    store.add([one for at, name in enumerate(names) for one in made.scan(10, -at, sensor=name)])
    rows = list(csv.DictReader(io.StringIO(store.http.get("/incidents.csv?label=Probe").text)))
    assert [row["sensor"] for row in rows] == [f"'{name}" for name in names[:-1]] + ["a,\nb"]
    assert (rows[0]["source"], rows[0]["flows"], rows[0]["status"]) == (made.ATTACKER, "10", "open")
    assert store.http.get("/incidents.csv?label=DoS").text.count("\n") == 1


@pytest.mark.parametrize("newest", [1, 100])
def test_an_incident_of_many_is_found_by_its_members_for_as_long_as_it_lasts(store, monkeypatch, newest):
    monkeypatch.setattr(search, "NEWEST", newest)
    decoys = [made.forged(n) for n in range(1, 6)]
    store.add(made.scan(10, source=decoys[0]))
    store.add([one for decoy in decoys[1:] for one in made.scan(10, source=decoy)])
    store.add([made.flow("Probe", target=f"10.0.8.{n}", at=5000) for n in range(200)])
    store.add(made.scan(10, at=9000, source="10.9.9.9", target="10.9.9.1"))
    _, sweep, crowd = store.listed()
    assert sweep["target"] is crowd["source"] is None
    for decoy in decoys:
        assert store.listed(source=decoy) == store.listed(source=decoy, target=made.SERVER) == [crowd]
        assert store.listed(target=decoy) == store.listed(source=decoy, target="10.0.0.0/8") == []
    assert store.listed(target="10.0.8.0/24") == store.listed(target="10.0.8.0/25", label="Probe") == [sweep]
    assert store.listed(source="0.0.0.0/0", target=made.SERVER) == [crowd]
    assert store.listed(source=made.ATTACKER, target="10.0.8.0/24") == [sweep]
    assert (
        store.listed(target="10.0.9.0/24") == store.listed(source=made.ATTACKER, target="10.0.9.0/24") == []
    )
    assert store.rows(tables.parties) == len(decoys) + parties.MOST
    store.age(100 * DAY)
    assert store.rows(tables.parties) == 0
