"""Scans, sweeps and fingerprinting."""

import numpy as np

from greywatch.jit import Array
from greywatch_sensor.packets import ACK, FIN, ICMP, PSH, RST, SYN, TCP, UDP, URG
from greywatch_sensor.services import KNOWN, PORT_RANKS
from greywatch_training.traffic.clients import COMMON_PORTS
from greywatch_training.traffic.episode import PORTS, Episode
from greywatch_training.traffic.flows import Each, Flows
from greywatch_training.traffic.wire import ECHO, INFORMATION, MASK, TIMESTAMP

ECN = 0xC0
XMAS = FIN | PSH | URG
CONNECT = -1  # in place of flags: the system's own connect()
SERVER_PORTS = np.flatnonzero(PORT_RANKS >= KNOWN)
WORM_PORTS = (22, 23, 135, 139, 445, 1433, 2323, 3306, 3389, 5555, 5900, 6379, 7547)
UDP_PORTS = (53, 69, 123, 137, 161, 500, 1434, 1900, 5060, 5353, 11211)


def _pace(e: Episode, count: int, slowest: float = 0.03) -> Array:
    """From one probe in half a minute to tens of thousands a second, evenly or in bursts."""
    rate = e.between(max(slowest, min(count, 40) / e.scene.seconds), 30_000)
    count = min(count, max(int(rate * e.scene.seconds), 1))
    burst = e.pick(1, 1, 10, 100) if rate > 10 else 1
    return np.asarray(
        e.start(count / rate) + (np.arange(count) // burst * burst + e.rng.random(count)) / rate
    )


def _ports(e: Episode, count: int) -> Array:
    """A tool's list of likely ports, a range in order or shuffled, or a sample of them all."""
    kind = e.pick("likely", "likely", "likely", "range", "all")
    if kind == "likely":
        registered = e.rng.integers(1024, e.pick(10_000, PORTS), count)
        listed = [
            *e.rng.permutation(COMMON_PORTS)[: count // 2],
            *e.rng.permutation(SERVER_PORTS)[: int(count * e.rng.uniform(0.15, 0.7))],
        ]
        ports = np.array(list(dict.fromkeys([*listed, *registered]))[:count])
    else:
        ports = (
            np.arange(1, count + 1) if kind == "range" else e.rng.choice(PORTS - 1, count, replace=False) + 1
        )
    e.shows(pair_known_ports_long=8)
    e.shows(pair_ports_long=25)
    return np.sort(ports) if e.chance(0.25) else e.rng.permutation(ports)


def _probe(e: Episode, probes: Flows, flags: int, is_open: Array, is_closed: Array, size: Each = 0) -> None:
    """Sends one probe each and plays the target's side. What is neither open nor closed stays silent."""
    protocol = probes.rows["protocol"][0]
    probes.ask(SYN if flags == CONNECT else flags, size)
    opened, closed, silent = probes[is_open], probes[is_closed & ~is_open], probes[~is_open & ~is_closed]
    if protocol != TCP:
        opened.answer(size=size if protocol == ICMP else e.between(20, 400))
        closed.some(e.pick(0.02, 1)).bounce()  # most systems limit the rate of these
    elif flags == CONNECT:
        opened.answer(SYN | ACK).ask(ACK).close(e.pick(0, 1))
    elif flags & SYN:
        opened.answer(SYN | ACK).some(e.pick(1, 1, 1, 0)).ask(RST)
    elif flags & ACK:
        opened.answer(RST)
    if protocol == TCP:
        closed.answer(RST if flags > 0 and flags & ACK else RST | ACK)
    gap = e.between(0.1, 3)
    if flags == CONNECT:
        silent.rows["src_sequence"] -= 1
        silent.wait(1).retry(e.pick(0, 1, 2))
    elif e.chance(0.5):  # nmap tries again from the next source port
        rows = silent.rows
        e.flows(
            rows["now"] + gap, rows["src"], rows["dst"], rows["dst_port"], protocol, rows["src_port"] + 1
        ).ask(flags, np.max(size))
    elif protocol != TCP:
        silent.wait(gap).every(gap, e.pick(0, 1, 3)).ask(flags, np.max(size))


def _scan(e: Episode, protocol: int, flags: int, decoys: int = 0) -> Flows:
    """Gives the probes that found an open port."""
    e.attacker, targets = e.anyone(), e.inside(e.pick(1, 1, 1, 1, 2, 3, 8))
    targets = np.where(targets == e.attacker, targets ^ 1, targets)
    ports = _ports(
        e, min(e.pick(e.whole(15, 200), 100, 1000, e.whole(200, 60_000)), max(e.most // len(targets), 15))
    )
    times = _pace(e, len(ports) * len(targets), 0.03 * len(targets))
    steps = np.arange(len(times))
    e.victim = int(targets[0]) if len(targets) == 1 else None
    hosts, tried = targets[steps % len(targets)], ports[steps // len(targets)]
    src_port = None if flags == CONNECT or e.chance(0.3) else e.ports(1)[0] - 1
    is_open = np.isin(tried, e.rng.choice(COMMON_PORTS, e.whole(1, 8))) & (protocol == TCP)
    is_closed = e.rng.random(len(times)) < e.pick(0, 0, 0.01, 1, 1, 1)
    size = np.where(np.isin(tried, UDP_PORTS), 40, e.pick(0, 0, 0, 0, 1, 4)) if protocol == UDP else 0
    probes = e.flows(times, e.attacker, hosts, tried, protocol, src_port)
    _probe(e, probes, flags, is_open, is_closed, 0 if protocol == TCP else size)
    for decoy in e.outside(decoys):
        _probe(e, e.flows(times, decoy, hosts, tried, protocol, src_port), flags, is_open, is_closed)
    return probes[is_open]


def syn_scan(e: Episode) -> None:
    _scan(e, TCP, SYN)


def connect_scan(e: Episode) -> None:
    _scan(e, TCP, CONNECT)


def stealth_scan(e: Episode) -> None:
    _scan(e, TCP, e.pick(FIN, 0, XMAS))


def ack_scan(e: Episode) -> None:
    _scan(e, TCP, ACK)


def udp_scan(e: Episode) -> None:
    _scan(e, UDP, 0)


def maimon_scan(e: Episode) -> None:
    _scan(e, TCP, FIN | ACK)


def decoy_scan(e: Episode) -> None:
    e.most //= 4
    _scan(e, TCP, SYN, decoys=e.whole(2, 6))
    e.attacker = None


def version_scan(e: Episode) -> None:
    """A scan, then a string of greetings to each open port."""
    found = _scan(e, TCP, e.pick(SYN, CONNECT))
    end = max(rows["now"].max(initial=0) for rows in e.opened)
    rows = found.every(e.between(0.01, 6), found.vary(1, 25)).rows
    hellos = e.flows(
        np.maximum(rows["now"], end + rows["now"] % 30), rows["src"], rows["dst"], rows["dst_port"]
    ).connect()
    hellos.exchange(hellos.vary(4, 200), hellos.vary(10, 800)).wait(hellos.vary(0.001, 6)).close()


def protocol_scan(e: Episode) -> None:
    e.attacker, e.victim, e.ipv6 = int(e.outside()[0]), int(e.inside()[0]), False
    e.shows(pair_known_ports_long=8)
    protocols = e.rng.permutation(np.setdiff1d(np.arange(256), (ICMP, TCP, UDP)))
    times = _pace(e, e.pick(len(protocols), e.whole(20, 250)))
    e.flows(times, e.attacker, e.victim, 0, protocols[: len(times)]).ask().some(e.pick(0, 0.05, 1)).bounce()


def _sweep(e: Episode, hosts: Array, kinds: list[tuple[int, int, int, int]], alive: float) -> None:
    """`kinds` are what each host is sent: protocol, port, flags and size."""
    e.attacker = e.anyone()
    hosts = hosts[hosts != e.attacker][: max(e.most // len(kinds), 16)]
    times = _pace(e, len(hosts), 0.06)
    is_up = e.rng.random(len(times)) < alive
    lag = e.pick(1e-4, np.ptp(times) + 0.1)  # each host in full, or one pass for each kind
    for number, (protocol, port, flags, size) in enumerate(kinds):
        src_port = None if flags == CONNECT or e.chance(0.4) else e.ports(1)[0] - 1
        probes = e.flows(times + number * lag, e.attacker, hosts[: len(times)], port, protocol, src_port)
        listens = e.rng.random(len(times)) < (1 if protocol == ICMP else e.between(0.02, 0.6))
        _probe(e, probes, flags, is_up & listens, is_up & (protocol != ICMP), size)
    protocol, port, flags, size = kinds[0]
    if size >= 20 if protocol == UDP else flags in (SYN, CONNECT) and port not in WORM_PORTS:
        # A client may work through a pool of servers in just this way, but not so far nor so fast.
        e.shows(subnet_hosts_long=42)
        e.shows(subnet_hosts_long=12, sweep_hosts_short=22)
    elif not (size and e.scene.one_way):  # with no answers in sight, monitoring looks the same
        e.shows(subnet_hosts_long=10)


def _neighbours(e: Episode) -> Array:
    first = e.pick(e.inside(), e.inside(), e.outside())[0] & ~0xFF
    hosts = (
        first
        + e.pick(0, 1, e.whole(1, 128))
        + np.arange(e.pick(e.whole(16, 127), 254, 254, 256, e.whole(256, 20_000)))
    )
    return e.rng.permutation(hosts) if e.chance(0.5) else hosts


def ping_sweep(e: Episode) -> None:
    """On its own link a sweep shows only the hosts that answered ARP; then an empty ping gives it away."""
    kind = (ICMP, e.pick(ECHO, ECHO, ECHO, ECHO, TIMESTAMP, MASK), 0, size := e.pick(0, 0, 0, 16, 32, 56))
    e.ipv6 &= kind[1] == ECHO
    _sweep(e, _neighbours(e), [kind], e.pick(0, e.between(0.01, 0.45), e.between(0.01, 0.45 if size else 1)))


def port_sweep(e: Episode) -> None:
    flags = e.pick(SYN, SYN, SYN, CONNECT, CONNECT, ACK)
    ports = e.rng.choice([*COMMON_PORTS, *WORM_PORTS, 80, 80, 443, *e.ports(3, 1025)], e.pick(1, 1, 1, 2, 5))
    _sweep(e, _neighbours(e), [(TCP, port, flags, 0) for port in ports], e.pick(0, e.between(0.01, 1)))


def udp_sweep(e: Episode) -> None:
    kind = e.pick((UDP, e.pick(*UDP_PORTS), 0, e.whole(20, 120)), (UDP, e.ports(1, 1)[0], 0, 0))
    _sweep(e, _neighbours(e), [kind], e.pick(0, e.between(0.01, 0.6)))


def host_discovery(e: Episode) -> None:
    """What nmap sends when asked only who is there."""
    e.ipv6 = False
    kinds = [(ICMP, ECHO, 0, 0), (TCP, 443, SYN, 0), (TCP, 80, ACK, 0), (ICMP, TIMESTAMP, 0, 12)]
    _sweep(
        e,
        _neighbours(e),
        e.pick(kinds, [(TCP, 80, CONNECT, 0), (TCP, 443, CONNECT, 0)]),
        e.between(0.01, 0.6),
    )


def worm(e: Episode) -> None:
    """An infected host tries one or two ports all over the internet."""
    e.shows(sweep_hosts_long=40)
    flags = e.pick(SYN, CONNECT)
    kinds = [(TCP, port, flags, 0) for port in e.rng.choice(WORM_PORTS, e.pick(1, 1, 2))]
    _sweep(e, e.outside(e.whole(150, 20_000)), kinds, e.between(0.005, 0.15))


def os_probe(e: Episode) -> None:
    """Packets that no stack would send, to an open and a closed port, to see how this one takes them."""
    e.attacker, e.victim, e.ipv6 = int(e.outside()[0]), int(e.inside()[0]), False
    if e.chance(0.4):
        syn_scan(e)
        e.victim, e.ipv6 = int(e.opened[0]["dst"][0]), False
    now, gap = (
        max((rows["now"].max(initial=0) for rows in e.opened), default=e.start(10)),
        e.between(0.002, 0.1),
    )
    listening, shut = e.pick(*COMMON_PORTS), e.pick(1, *e.ports(2, 1))
    tests = [(TCP, listening, SYN)] * e.pick(6, 6, 1) + [
        (ICMP, ECHO, 0),
        (UDP, e.ports(1)[0], 0),
        (TCP, listening, SYN | ECN),
    ]
    tests += [(ICMP, kind, 0) for kind in (TIMESTAMP, MASK, INFORMATION)[: e.pick(0, 0, 3)]]
    e.shows(pair_odd_long=1, pair_ports_long=3)
    odd = [(listening, 0), (listening, SYN | XMAS), (listening, ACK), (shut, SYN), (shut, ACK), (shut, XMAS)]
    tests += [(TCP, port, flags) for port, flags in odd]
    responds = np.array([e.chance(0.85)])
    for step, (protocol, port, flags) in enumerate(tests * e.pick(1, 1, 2, 5)):
        probe = e.flows(now + step * gap, e.attacker, e.victim, port, protocol)
        is_open = responds & (port == listening or protocol == ICMP)
        _probe(e, probe, flags, is_open, responds & ~is_open, 0 if protocol == TCP else e.pick(120, 300))
