"""Bundles trained on other data sets have other classes, and their records none of the sensor's fields."""

import pytest

from tests.library.incidents import flows as made

CLASSES = (
    *("BENIGN", "attack", "Exploits", "Backdoor", "Reconnaissance", "PortScan"),
    *("DDoS", "DoS Hulk", "SSH-Patator", "Dosimetry"),
)
BARE = dict.fromkeys(made.SYN)

SENT = "203.0.113.9 sent 30 flows judged {} to port 80 of 192.168.1.4 in 29 s"
FLOODED = "203.0.113.9 flooded port 80 of 192.168.1.4: 30 flows in 29 s"
TRIED = "203.0.113.9 tried port 80 on 192.168.1.4 in 29 s"
EXPECTED = {
    "attack": ("medium", SENT.format("an attack")),
    **{name: ("medium", SENT.format(name)) for name in ("Exploits", "Backdoor", "SSH-Patator", "Dosimetry")},
    **dict.fromkeys(("Reconnaissance", "PortScan"), ("low", TRIED)),
    **dict.fromkeys(("DDoS", "DoS Hulk"), ("high", FLOODED)),
}


@pytest.mark.parametrize("url", ["sqlite"], indirect=True)
def test_each_class_keeps_its_name_and_follows_the_rules_of_its_kind(store):
    flows = [
        made.flow(label, at=2000 * number + second, **BARE)
        for number, label in enumerate(CLASSES)
        for second in range(30)
    ]
    assert sorted(store.add(flows, classes=CLASSES).opened) == sorted(EXPECTED)
    for found in (store.incidents(), made.incidents(flows, classes=CLASSES, normal_class="BENIGN")):
        assert {one.label: (one.severity, one.summary) for one in found} == EXPECTED
    assert [one["label"] for one in store.listed(label="DoS Hulk")] == ["DoS Hulk"]
