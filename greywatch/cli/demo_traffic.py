"""The demo's traffic: an office, and an attack every few seconds. It is only ever written to files."""

import struct
from collections.abc import Iterator
from itertools import count
from pathlib import Path

import numpy as np

from greywatch_sensor.captures import read_frames
from greywatch_sensor.packets import SECOND
from greywatch_training.traffic.scenarios import FAMILIES
from greywatch_training.traffic.scene import EPOCH, Scene

ROUND_SECONDS = 60
HOSTS = 40
ORDINARY = ("browsing", "browsing", "browsing", "busy_web_server", "resolver", "mail_server")
ORDINARY_CONNECTIONS, ATTACK_CONNECTIONS = 600, 1000  # of an episode, at most

# Each attack's second of the round, and how many connections it must open in its first BRISK_SECONDS.
ATTACKS = {"syn_scan": (1, 200), "syn_flood": (4, 800), "ssh_guessing": (7, 15), "port_sweep": (20, 100)}
BRISK_SECONDS = 4
MOST_DRAWS = 200

Packet = tuple[float, bytes, int]  # seconds from the start, the frame, and its length on the wire


def packets(seed: int, scratch: Path) -> Iterator[Packet]:
    """Round after round, in time order and for ever."""
    rng = np.random.default_rng(seed)
    hosts = Scene(rng, ROUND_SECONDS, HOSTS).hosts

    def empty(seconds: float) -> Scene:
        scene = Scene(rng, seconds, HOSTS, ipv6_share=0)
        scene.hosts = hosts
        return scene

    for begin in count(0, ROUND_SECONDS):
        office = empty(ROUND_SECONDS)
        for name in ORDINARY:
            office.play(FAMILIES[name], ORDINARY_CONNECTIONS)
        found = list(_written(office, scratch, 0))
        attackers: set[int] = set()  # one host's scan and sweep would be a single incident
        for name, (second, least) in ATTACKS.items():
            for _ in range(MOST_DRAWS):  # the generator's attacks are mostly too slow to watch
                scene = empty(ROUND_SECONDS / 2)
                episode = scene.play(FAMILIES[name], ATTACK_CONNECTIONS)
                opened = np.concatenate(episode.opened)["now"]
                is_brisk = (opened < opened.min() + BRISK_SECONDS).sum() >= least
                if is_brisk and episode.attacker not in attackers:
                    break
            attackers.add(episode.attacker or 0)
            found += _written(scene, scratch, second - opened.min())
        found.sort(key=lambda packet: packet[0])
        yield from ((begin + at, frame, length) for at, frame, length in found if at < ROUND_SECONDS)


def _written(scene: Scene, scratch: Path, delay: float) -> Iterator[Packet]:
    scene.write(scratch)
    for data, index in read_frames(scratch):
        for offset, captured, length, time, _ in index.tolist():
            yield time / SECOND - EPOCH + delay, data[offset : offset + captured].tobytes(), length


def pcap_record(packet: Packet, start: float) -> bytes:
    """`start` is in seconds since 1970."""
    at, frame, length = packet
    return struct.pack("<4I", *divmod(round((start + at) * 1e6), 10**6), len(frame), length) + frame
