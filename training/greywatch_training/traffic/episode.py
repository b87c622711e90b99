"""One activity in a scene, such as a backup or a scan, and the random choices that every family makes."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from greywatch.jit import Array
from greywatch_sensor.packets import TCP
from greywatch_training.traffic.flows import FLOW, Each, Flows

if TYPE_CHECKING:
    from greywatch_training.traffic.scene import Scene


BUSY_HOSTS = 3
FIRST_EPHEMERAL, PORTS = 32768, 65536


def between(rng: np.random.Generator, low: float, high: float, count: int | None = None) -> Any:
    """Even over the orders of magnitude."""
    return low * (high / low) ** rng.random(count)


class Episode:
    """A family's function writes it. An attack also notes its parties, and how it can be told."""

    def __init__(self, scene: Scene, family: str, label: str, most: int, sides: tuple[bool, bool]) -> None:
        self.scene, self.rng, self.family, self.label = scene, scene.rng, family, label
        self.most = most  # connections, roughly
        self.sides = sides  # whether the capture sees its requests, and its replies
        self.ipv6 = self.chance(scene.ipv6_share)
        self.rtt = self.between(2e-4, 0.3)
        self.attacker: int | None = None
        self.victim: int | None = None
        self.signs: list[dict[str, float]] = []
        self.opened: list[Array] = []
        self._cast: list[int] = []  # the lone hosts handed out, so that none plays both ends

    def shows(self, **least: float) -> None:
        """Notes one way to tell this attack: `live` fields, and the least that each must read.

        An attack's first connections look like any others, and so may all of them in a poor capture. Training
        leaves out the records that show no sign, and so teaches nothing about them either way.
        """
        self.signs.append(least)

    def between(self, low: float, high: float, count: int | None = None) -> Any:
        return between(self.rng, low, high, count)

    def whole(self, low: float, high: float) -> int:
        return int(self.between(low, max(low, high) + 1))

    def chance(self, probability: float) -> bool:
        return bool(self.rng.random() < probability)

    def pick[Choice](self, *choices: Choice) -> Choice:
        return choices[self.rng.integers(len(choices))]

    def draw(self, pool: Sequence[int] | Array, count: int, skew: float = 1.0) -> Array:
        """With a skew above 1 the first of the pool are the busiest."""
        return np.asarray(np.asarray(pool)[(self.rng.random(count) ** skew * len(pool)).astype(np.intp)])

    def inside(self, count: int = 1) -> Array:
        """Distinct hosts of the watched network, as far as it has that many.

        A lone one is often of the same busy few, so that attacks and ordinary traffic share their hosts.
        """
        if count > 1:
            return np.resize(self.rng.permutation(self.scene.hosts), count)
        free = [
            host
            for host in self.scene.hosts[: BUSY_HOSTS if self.chance(0.6) else None]
            if host not in self._cast
        ]
        self._cast.append(self.pick(*(free or self.scene.hosts)))
        return np.array(self._cast[-1:])

    def outside(self, count: int = 1, clustered: float = 0.0) -> Array:
        """Hosts on the internet. A share of them are neighbours, as the servers of one provider are."""
        hosts = self.rng.integers(11 << 24, 126 << 24, count)
        near = self.rng.random(count) < clustered
        hosts[near] = self.draw(hosts[: 1 + count // 30], int(near.sum()), 2)
        return np.asarray(hosts & ~0xFF | self.rng.integers(1, 255, count))

    def anyone(self) -> int:
        return int((self.inside() if self.chance(0.4) else self.outside())[0])

    def ports(self, count: int, first: int = FIRST_EPHEMERAL) -> Array:
        return self.rng.integers(first, PORTS, count)

    def arrivals(self, rate: float, least: int = 1) -> Array:
        """Random times at a mean rate a second, for as long as the scene and `most` allow."""
        count = max(min(int(rate * self.scene.seconds), self.most), least)
        return np.asarray(self.start(count / rate) + self.rng.exponential(1 / rate, count).cumsum())

    def rounds(self, period: float, members: int = 1, spread: float = 0.0) -> tuple[Array, Array]:
        """Times, and whose they are, for members that each act once a period within `spread` of its start."""
        count = max(min(int(self.scene.seconds / period) + 1, self.most // members), 1)
        whose = np.tile(np.arange(members), count)
        offsets = np.sort(self.rng.random(members)) * spread
        times = np.arange(count).repeat(members) * period + offsets[whose]
        return self.start(count * period) + times + self.rng.random(len(times)) * period / 100, whose

    def start(self, lasting: float = 0.0) -> float:
        """Ordinary activity may have begun before the capture did."""
        early = 0.0 if self.label != "normal" else min(lasting, self.scene.seconds) / 10
        return float(self.rng.uniform(0, max(self.scene.seconds - lasting, 0)) - early)

    def flows(
        self, times: Each, src: Each, dst: Each, port: Each, protocol: Each = TCP, src_port: Each = None
    ) -> Flows:
        times = np.atleast_1d(times)
        rows = np.zeros(len(times), FLOW)
        rows["now"], rows["rtt"] = times, self.rtt * self.rng.lognormal(0, 0.4, len(rows))
        rows["src"], rows["dst"], rows["dst_port"], rows["protocol"] = src, dst, port, protocol
        rows["src_port"] = self.ports(len(rows), self.scene.first_ephemeral) if src_port is None else src_port
        rows["src_sequence"], rows["dst_sequence"] = self.rng.integers(1 << 32, size=(2, len(rows)))
        self.opened.append(rows.copy())
        return Flows(self, rows)

    def add(self, packets: Array, reply: bool) -> None:
        if self.sides[reply]:
            packets["ipv6"] = self.ipv6
            self.scene.add(packets)
