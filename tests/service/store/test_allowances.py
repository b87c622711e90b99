import pytest

from greywatch_service.store import allowances
from tests.library.incidents import flows as made
from tests.waiting import until


def test_a_stored_rule_holds_on_every_replica_until_it_is_deleted(make_store):
    store, other = make_store(), make_store()
    other.store.start()
    rule = store.http.post("/allow", json={"rule": f"{made.ATTACKER},class=probe", "note": "<b>\0"}).json()
    until(lambda: other.store.allow_rules() == [rule["rule"]])
    for replica in (store, other, make_store()):
        assert sum(replica.add(made.scan(10)).suppressed) == 10
    assert other.get("/allow") == {"rules": [rule]} and rule["note"] == "<b>\0" and store.listed() == []

    assert other.http.delete(f"/allow/{rule['id']}").status_code == 204
    assert other.add(made.scan(10)).opened == ["Probe"]
    assert other.http.delete(f"/allow/{rule['id']}").status_code == 404


def test_a_rule_of_the_command_line_is_listed_and_cannot_be_deleted(make_store):
    store = make_store(allow=("10.0.0.5",))
    (rule,) = store.get("/allow")["rules"]
    assert (rule["rule"], rule["fixed"]) == ("10.0.0.5", True)
    assert store.http.delete(f"/allow/{rule['id']}").status_code == 409


def test_a_rule_is_stored_once_and_rules_are_limited(store, monkeypatch):
    monkeypatch.setattr(allowances, "MOST_RULES", 2)
    posts = [store.http.post("/allow", json={"rule": f"10.0.0.{host}"}) for host in (1, 2, 1, 3)]
    assert [post.status_code for post in posts] == [201, 201, 201, 422]
    assert sorted(store.store.allow_rules()) == ["10.0.0.1", "10.0.0.2"]


@pytest.mark.parametrize("url", ["sqlite"], indirect=True)
@pytest.mark.parametrize(
    ("rule", "cause"),
    [("", "at most once"), ("host", "an address"), ("class=Spam", "no class"), (5, "string")],
)
def test_a_bad_rule_is_refused_with_its_cause(store, rule, cause):
    answer = store.http.post("/allow", json={"rule": rule})
    assert answer.status_code == 422 and cause in answer.json()["detail"]
