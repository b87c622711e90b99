"""Made-up flow records, each with the verdict that a model is to have given it."""

import ipaddress
import itertools

import numpy as np
import pyarrow as pa

from greywatch.incidents import Watch
from greywatch.kdd99 import CLASSES
from greywatch.verdicts import Verdicts

START = 1_700_000_040  # on the minute
ATTACKER, SERVER = "203.0.113.9", "192.168.1.4"
SYN = {"protocol": "tcp", "port_use": "low", "opening": "syn", "outcome": "refused", "reversed": 0}
LOGIN = {"port_use": "login", "outcome": "exchanged", "port": 21}

_ids = itertools.count()


def flow(label, source=ATTACKER, target=SERVER, port=80, at=0.0, confidence=0.99, **fields):
    number = next(_ids)
    ends = {"src_ip": source, "src_port": 1024 + number % 60000, "dst_ip": target, "dst_port": port}
    verdict = {"label": label, "confidence": confidence}
    return {"ts": START + float(at), "flow_id": number, "revision": 0} | ends | SYN | verdict | fields


def address(first, number):
    return str(ipaddress.ip_address(first) + number)


def forged(number):
    """Spread over all of IPv4, the private ranges included."""
    return str(ipaddress.ip_address((number * 2654435761 + 12345) % 2**32))


def scan(ports=100, at=0, pace=0.01, label="Probe", **fields):
    return [flow(label, port=1 + n, at=at + n * pace, **fields) for n in range(ports)]


def flood(count=1000, at=0, pace=0.001, **fields):
    return [flow("DoS", forged(n), at=at + n * pace, **fields) for n in range(count)]


def judged(flows, classes=CLASSES):
    """An Arrow batch, and its verdicts."""
    names = dict.fromkeys(name for one in flows for name in one if name not in ("label", "confidence"))
    batch = pa.record_batch({name: [one.get(name) for one in flows] for name in names})
    labels = np.array([classes.index(one["label"]) for one in flows])
    confidence = np.array([one["confidence"] for one in flows])
    return batch, Verdicts(classes, labels, confidence, np.eye(len(classes), dtype=np.float32)[labels])


def watched(*batches, policy=None, classes=CLASSES, normal_class="normal"):
    watch = Watch(policy=policy, normal_class=normal_class)
    for flows in batches:
        watch.add(*judged(flows, classes))
        _ = watch.flagged  # files this batch now, apart from the next
    return watch


def incidents(*batches, **options):
    return watched(*batches, **options).incidents()


def outline(found):
    return sorted(((one.label, one.source, one.target, one.flows) for one in found), key=str)


def busy_hour(random):
    """Every way of grouping at once, with misjudged flows, revisions and strays."""
    flows = [
        *scan(150, at=random.uniform(0, 120), pace=1),
        *scan(12, at=0, pace=200, source="10.0.0.7", target="10.0.9.9"),
        *flood(300, at=random.uniform(0, 60), pace=0.4, target="192.168.2.2"),
        *flood(60, at=2000, target="192.168.2.2"),
        *(flow("DoS", forged(n), address("192.168.3.0", n % 50), at=30 + n / 5) for n in range(300)),
        *(flow("Probe", "198.51.100.1", address("172.16.0.0", 97 * n), at=50 + n / 9) for n in range(200)),
        *(flow("Probe", forged(n % 6), "192.168.5.5", port=n // 6, at=55 + n / 9) for n in range(120)),
        *(flow("R2L", "2001:db8::1", "fd00::2", at=n * 20, **LOGIN) for n in range(9)),
        *(flow("DoS", "192.168.2.2", forged(n % 2), at=70, opening="rst") for n in range(50)),
    ]
    for one in random.sample(flows, 30):
        flows.append(one | {"revision": 1, "label": random.choice(["Probe", "DoS", "normal"]), "seconds": 9})
    for one in random.sample(flows, 100):
        flows.append(one | {"revision": 2, "confidence": random.uniform(0.5, 1), "outcome": "aborted"})
    strays = (random.choice(CLASSES[:4]) for _ in range(20))
    return flows + [flow(label, forged(n), forged(n + 99), at=n * 150) for n, label in enumerate(strays)]


def scrambled(flows, random):
    """Shuffled or left in order of time, cut into batches, and some of them sent twice."""
    flows = random.sample(flows, len(flows))
    if random.random() < 0.5:
        flows.sort(key=lambda one: one["ts"])
    cuts = [0, *sorted(random.sample(range(1, len(flows)), 15)), len(flows)]
    batches = [flows[start:end] for start, end in itertools.pairwise(cuts)]
    return batches + random.sample(batches, 3)
