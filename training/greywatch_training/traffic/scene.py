"""A stretch of time on one network, seen from one capture point."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from greywatch.jit import Array
from greywatch_training.traffic.episode import FIRST_EPHEMERAL, Episode
from greywatch_training.traffic.wire import PACKET, write_pcap

EPOCH = 1_767_603_600  # a Monday at 09:00 UTC
TAIL_SECONDS = 30  # kept after the scene's end, so that most of its connections finish
HOME_NETWORKS = (10 << 24, 172 << 24 | 16 << 16, 192 << 24 | 168 << 16)


class Family(NamedTuple):
    write: Callable[[Episode], None]
    label: str = "normal"
    weight: float = 1.0  # how often random scenes hold it

    @property
    def name(self) -> str:
        return self.write.__name__


class Scene:
    def __init__(
        self,
        rng: np.random.Generator,
        seconds: float,
        hosts: int,
        *,
        loss: float = 0.0,
        one_way: bool = False,
        ipv6_share: float = 0.15,
    ) -> None:
        self.rng, self.seconds = rng, seconds
        self.loss, self.one_way, self.ipv6_share = loss, one_way, ipv6_share
        subnets = rng.choice(HOME_NETWORKS) + (rng.integers(0, 100) + np.arange(hosts // 150 + 1) << 8)
        self.hosts = rng.choice((subnets[:, None] + np.arange(1, 255)).ravel(), hosts, replace=False)
        self.first_ephemeral = int(rng.choice([1025, FIRST_EPHEMERAL, FIRST_EPHEMERAL, 49152]))
        self.episodes: list[Episode] = []
        self._texts = {b"": 0}
        self._packets = [np.zeros(0, PACKET)]

    def play(self, family: Family, most: int) -> Episode:
        """Adds an episode of about `most` connections at most."""
        requests = not self.one_way or self.rng.random() < (0.5 if family.label == "normal" else 0.9)
        episode = Episode(self, family.name, family.label, most, (requests, not (self.one_way and requests)))
        self.episodes.append(episode)
        family.write(episode)
        return episode

    def place_of(self, text: bytes) -> int:
        return self._texts.setdefault(text, len(self._texts))

    def add(self, packets: Array) -> None:
        seen = (packets["time"] >= 0) & (packets["time"] < self.seconds + TAIL_SECONDS)
        if self.loss:
            seen &= self.rng.random(len(packets)) >= self.loss
        self._packets.append(packets if seen.all() else packets[seen])

    def write(self, path: Path, epoch: float = EPOCH) -> int:
        """Writes the capture, starting at `epoch` seconds since 1970, and gives its number of packets."""
        # As opaque rows: NumPy copies a structured array field by field, several times slower.
        rows = np.concatenate([packets.view(f"V{PACKET.itemsize}") for packets in self._packets])
        packets = rows.take(np.argsort(rows.view(PACKET)["time"], kind="stable")).view(PACKET)
        write_pcap(path, packets, list(self._texts), epoch)
        return len(packets)
