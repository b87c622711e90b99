"""The families of traffic, and the scenes that are made of them."""

from collections.abc import Sequence

import numpy as np

from greywatch_training.traffic import clients, floods, logins, probes, servers
from greywatch_training.traffic.episode import between
from greywatch_training.traffic.scene import Family, Scene

ORDINARY = (
    Family(clients.browsing, weight=2),
    Family(clients.peer_to_peer, weight=2),
    Family(clients.media, weight=2),
    Family(clients.fast_download, weight=0.5),
    Family(clients.hole_punching),
    Family(clients.finding_a_way, weight=2),
    Family(clients.server_pool, weight=1.5),
    Family(clients.strays, weight=3),
    Family(clients.nearest_server),
    Family(clients.offline),
    Family(clients.traceroute),
    Family(clients.pinging),
    Family(clients.discovery),
    Family(clients.idle_sessions),
    Family(servers.busy_web_server),
    Family(servers.backend_calls),
    Family(servers.busy_udp_server),
    Family(servers.resolver),
    Family(servers.gateway),
    Family(servers.mail_server),
    Family(servers.monitoring, weight=2),
    Family(servers.health_checks),
    Family(servers.dead_service, weight=2),
    Family(servers.collector),
    Family(servers.telephone_exchange),
    Family(servers.backup, weight=0.5),
    Family(logins.mistyped_password, weight=2),
    Family(logins.mail_polling),
    Family(logins.challenged_requests),
    Family(logins.ssh_jobs, weight=3),
    Family(logins.ftp_jobs),
    Family(logins.administration, weight=2),
)
ATTACKS = (
    Family(probes.syn_scan, "Probe", 2),
    Family(probes.connect_scan, "Probe"),
    Family(probes.stealth_scan, "Probe"),
    Family(probes.ack_scan, "Probe"),
    Family(probes.udp_scan, "Probe", 2),
    Family(probes.version_scan, "Probe", 0.5),
    Family(probes.protocol_scan, "Probe", 0.5),
    Family(probes.ping_sweep, "Probe", 2),
    Family(probes.port_sweep, "Probe", 2),
    Family(probes.udp_sweep, "Probe"),
    Family(probes.worm, "Probe"),
    Family(probes.os_probe, "Probe", 2),
    Family(floods.syn_flood, "DoS", 3),
    Family(floods.tcp_flood, "DoS"),
    Family(floods.connection_flood, "DoS", 0.5),
    Family(floods.udp_flood, "DoS", 1.5),
    Family(floods.udp_spray, "DoS", 0.5),
    Family(floods.udp_stream_flood, "DoS", 2),
    Family(floods.icmp_flood, "DoS", 2),
    Family(floods.udp_reflection, "DoS", 1.5),
    Family(floods.strong_reflection, "DoS", 0.7),
    Family(floods.fragment_flood, "DoS", 0.7),
    Family(floods.protocol_flood, "DoS", 0.4),
    Family(floods.tcp_reflection, "DoS", 0.7),
    Family(floods.smurf, "DoS", 0.5),
    Family(floods.slow_http, "DoS"),
    Family(floods.land, "DoS"),
    Family(floods.teardrop, "DoS"),
    Family(floods.ping_of_death, "DoS"),
    Family(logins.cleartext_guessing, "R2L", 2),
    Family(logins.ssh_guessing, "R2L", 4),
    Family(logins.desktop_guessing, "R2L"),
    Family(logins.mail_guessing, "R2L"),
    Family(logins.cleartext_spraying, "R2L", 0.5),
    Family(logins.ssh_spraying, "R2L"),
    Family(logins.distributed_guessing, "R2L", 0.5),
    Family(logins.root_exploit, "U2R", 3),
)

# No shipped model trains on these, so they show how one does on kinds of traffic it has not met.
UNSEEN_ORDINARY = (Family(servers.cluster), Family(servers.factory_floor), Family(servers.game_server))
UNSEEN_ATTACKS = (
    Family(probes.maimon_scan, "Probe"),
    Family(probes.decoy_scan, "Probe"),
    Family(probes.host_discovery, "Probe"),
    Family(floods.tunnel_flood, "DoS"),
    Family(logins.desktop_spraying, "R2L"),
)

FAMILIES = {family.name: family for family in (*ORDINARY, *ATTACKS, *UNSEEN_ORDINARY, *UNSEEN_ATTACKS)}

# These are a connection or two each, so a scene may hold many.
BRIEF_ORDINARY = tuple(
    FAMILIES[name] for name in ("media", "media", "fast_download", "pinging", "administration")
)
BRIEF_ATTACKS = tuple(
    FAMILIES[name] for name in ("udp_stream_flood", "teardrop", "ping_of_death", "root_exploit")
)

ONE_WAY_SHARE = 0.25  # of scenes
WORKING_DAY, OFFICE_HOSTS = 8 * 3600, 300


def empty_scene(rng: np.random.Generator) -> Scene:
    """Any size of network, for any length of time, through a capture that may lose packets or a direction."""
    return Scene(
        rng,
        seconds=between(rng, 60, 1800),
        hosts=int(between(rng, 8, 1500)),
        loss=float(rng.choice([0, 0, 0, 0.002, 0.03])),
        one_way=rng.random() < ONE_WAY_SHARE,
    )


def play_some(scene: Scene, families: Sequence[Family], count: int, largest: int = 40_000) -> None:
    """Most episodes are small, since their first seconds are the hard part. A few are very large."""
    weights = np.array([family.weight for family in families])
    for place in scene.rng.choice(len(families), count, p=weights / weights.sum()):
        scene.play(
            families[place], int(between(scene.rng, 150, largest if scene.rng.random() < 0.12 else 2500))
        )


def random_scene(seed: Sequence[int]) -> Scene:
    """Attacks alone, ordinary traffic alone, or most often both."""
    scene = empty_scene(rng := np.random.default_rng(seed))
    ordinary = int(rng.choice([0, 1, 3, 6, 10]))
    play_some(scene, ORDINARY, ordinary)
    play_some(scene, ATTACKS, int(rng.choice([0, 2, 4, 6])) if ordinary else int(rng.choice([1, 1, 3])))
    if rng.random() < 0.2:
        play_some(scene, BRIEF_ORDINARY + BRIEF_ATTACKS, 10, largest=2500)
    return scene


def office_day(seed: Sequence[int], connections: int = 1_000_000) -> Scene:
    """A working day with no attack: every ordinary family several times over, and browsing to fill it up."""
    scene = Scene(np.random.default_rng(seed), WORKING_DAY, OFFICE_HOSTS, loss=0.001)
    for family in (*ORDINARY, *UNSEEN_ORDINARY) * 4:
        scene.play(family, connections // 200)
    while sum(len(rows) for episode in scene.episodes for rows in episode.opened) < 1.3 * connections:
        scene.play(FAMILIES["browsing"], connections // 20)
    return scene
