"""Ordinary traffic from people and their devices, above all what resembles attacks."""

import numpy as np

from greywatch_sensor.packets import ACK, FIN, ICMP, RST, SYN, TCP, UDP
from greywatch_training.traffic.episode import BUSY_HOSTS, Episode
from greywatch_training.traffic.flows import Each, Flows
from greywatch_training.traffic.wire import ECHO, TIME_EXCEEDED

IGMP, GRE, ESP = 2, 47, 50
BROADCAST = 0xFFFF_FFFF
MDNS, LLMNR, SSDP, ALL_ROUTERS = 0xE000_00FB, 0xE000_00FC, 0xEFFF_FFFA, 0xE000_0016
CHANNEL = 0xEF01_0101  # a multicast television channel
HTTP_OK = b"HTTP/1.1 200 OK\r\n"  # heard only on the ports of cleartext HTTP
COMMON_PORTS = (
    *(21, 22, 25, 53, 80, 110, 135, 139, 143, 389, 443, 445, 993),
    *(1194, 1433, 3306, 3389, 5222, 8080),
)


def fail_some(e: Episode, flows: Flows, share: float) -> Flows:
    """Takes away the TCP connections that go nowhere, in each way they do, and leaves the rest."""
    failing = flows.some(share)
    failing.some(e.pick(0, 0.2, 1)).refuse()
    failing.some(0.1).ask(SYN).bounce()
    failing.some(0.1).ask(SYN).answer(SYN | ACK).some(0.7).ask(RST)
    failing.some(0.3).retry(1)
    failing.retry(3)
    return flows


def query(e: Episode, flows: Flows, request: Each, response: Each, lost: float) -> None:
    """A datagram and its answer. A share get none, or an error."""
    flows.ask(size=request)
    draws = e.rng.random(len(flows))
    flows[draws >= lost].answer(size=np.broadcast_to(response, len(flows))[draws >= lost])
    flows[draws < lost * e.pick(0, 0.2, 1)].bounce()


def web_sessions(e: Episode, flows: Flows, lingering: float = 120) -> None:
    fail_some(e, flows, e.between(0.002, 0.15)).connect()
    flows.some(e.between(0.01, 0.3)).wait(e.between(0.01, 15)).close()  # opened in case, and never used
    flows.upload(flows.vary(200, 2500)).hear(HTTP_OK).download(flows.vary(200, 9000))
    more = flows.some(0.25)
    more.exchange(more.vary(100, 3000), more.vary(300, 3e5), more.vary(0.01, 5)).wait(
        more.vary(0.1, lingering)
    ).close()
    flows.wait(flows.vary(0.001, lingering)).close()


def browsing(e: Episode) -> None:
    clients = e.inside(e.whole(1, len(e.scene.hosts)))
    sites = e.outside(e.whole(20, 20_000), e.between(0.05, 0.7))
    pages = e.arrivals(len(clients) * e.between(0.01, 0.3))[: e.most // 15 + 1]
    sizes = e.between(1, 40, len(pages)).astype(int)
    times = pages.repeat(sizes) + e.between(0.01, 4, sizes.sum())
    who, where = e.draw(clients, len(pages), 2).repeat(sizes), e.draw(sites, sizes.sum(), 3)
    where[1::2] = where[: len(where) // 2 * 2 : 2]  # browsers open several at once to one host
    looked_up = e.rng.random(len(times)) < 0.5
    lookups = e.flows(times[looked_up], who[looked_up], e.anyone(), 53, UDP)
    query(e, lookups, lookups.vary(28, 70), lookups.vary(44, 400), e.between(0.001, 0.1))
    quic = e.rng.random(len(times)) < e.pick(0, 0.1, 0.4)
    streams = e.flows(times[quic], who[quic], where[quic], 443, UDP).ask(size=1250)
    streams.some(e.pick(0.01, 0.01, 1)).every(0.3, 3).ask(size=1250)  # many firewalls drop QUIC
    streams.every(streams.vary(1e-3, 1), streams.vary(2, 12)).answer(size=1200).ask(size=40)
    web_sessions(
        e, e.flows(times[~quic], who[~quic], where[~quic], e.draw([443, 443, 80], int((~quic).sum())))
    )


def peer_to_peer(e: Episode) -> None:
    """Most peers are gone or behind NAT, so most tries fail."""
    host, own_port = e.inside()[0], e.ports(1, 1025)[0]
    times = e.arrivals(e.between(0.3, 150), 30)
    peers = e.outside(e.whole(len(times) / 5, len(times) * 2), e.between(0.001, 0.1))
    ports = np.where(
        e.rng.random(len(peers)) < e.between(0.02, 0.5),
        e.pick(6881, 4662, 8333, 30303, 6346),
        e.ports(len(peers), 1025),
    )
    chosen, datagram = (
        e.rng.integers(len(peers), size=len(times)),
        e.rng.random(len(times)) < e.pick(0, 0.5, 0.9, 1),
    )
    gone = e.rng.uniform(0.2, 0.95)
    asks = e.flows(times[datagram], host, peers[chosen[datagram]], ports[chosen[datagram]], UDP, own_port)
    query(e, asks, asks.vary(e.pick(3, 20, 60), 150), asks.vary(20, 1400), gone)
    links = fail_some(
        e, e.flows(times[~datagram], host, peers[chosen[~datagram]], ports[chosen[~datagram]]), gone
    )
    links.connect().exchange(68, links.vary(68, 2e5), links.vary(0.1, 100)).close()
    callers = times[: e.whole(1, len(times)) : max(int(len(times) / (np.ptp(times) + 1) / 15), 1)]
    query(e, e.flows(callers, e.outside(len(callers)), host, own_port, UDP), 100, 300, e.pick(0.02, 1))


def media(e: Episode) -> None:
    """Calls, games, cameras and television: long trains of datagrams, some of them one way."""
    count, size = e.whole(1, 12), e.between(40, 1400)
    rate = e.between(5, 4000 if size > 700 else 300)
    packets = int(min(rate * e.scene.seconds, 10 * e.most / count)) + 1
    times = e.start(packets / rate) + e.rng.random(count) * 3
    far = e.pick(e.outside(count), e.outside(), e.inside(), np.array([CHANNEL]))
    port = e.pick(443, 3478, 4500, 1194, 51820, 5004, *e.ports(3, 1025))
    calls = e.flows(
        times, e.inside(count), far, e.pick(port, e.ports(count, 1025)), e.pick(UDP, UDP, UDP, UDP, GRE, ESP)
    )
    if far[0] != CHANNEL and e.chance(0.7):
        calls[:].every(1 / rate * e.pick(1, 20), packets // e.pick(1, 20) + 1).answer(
            size=e.between(30, 1400)
        )
    calls.every(1 / rate, packets).ask(size=size)


def fast_download(e: Episode) -> None:
    """QUIC or a tunnel at line rate."""
    rate = e.between(500, 50_000)
    packets = int(min(rate * 6, 20 * e.most))
    link = e.flows(
        e.start(packets / rate), e.inside(), e.outside(), e.pick(443, 443, 4500, 1194, 51820), UDP
    ).ask(size=1250)
    link[:].every(8 / rate, packets // 8).ask(size=e.between(30, 90))
    link.every(1 / rate, packets).answer(size=e.between(1200, 1420))


def hole_punching(e: Episode) -> None:
    """Before a call, each end tries many of the other's addresses and ports, and nearly all fail."""
    host = e.inside()[0]
    for start in e.arrivals(0.01)[:4]:
        count = e.whole(3, 120)
        ports = e.pick(e.ports(count, 1025), e.ports(1, 1025) % 60_000 + 1025 + np.arange(count))
        peers = e.draw(e.outside(e.whole(1, 4), 0.5), count)
        checks = e.flows(
            start + e.between(0.002, 0.2) * np.arange(count),
            host,
            peers,
            ports,
            UDP,
            e.draw(e.ports(3), count),
        )
        query(e, checks, e.between(20, 200), 64, e.pick(0.5, 0.9, 1))
        checks.wait(0.5).every(0.5, e.whole(1, 6)).ask(size=e.between(20, 200))


def finding_a_way(e: Episode) -> None:
    """An app tries a few ports on a few hosts until one works, as chat and VPN clients and Windows do."""
    host, ports = (
        e.inside()[0],
        e.rng.choice([*COMMON_PORTS, *e.ports(6, 1025)], e.whole(2, 5), replace=False),
    )
    servers = e.outside(e.whole(1, 6), 0.5)
    times, whose = e.rounds(e.between(5, 600), len(ports) * len(servers), e.between(0.01, 20))
    flows = e.flows(
        times, host, servers[whose // len(ports)], ports[whose % len(ports)], e.pick(TCP, TCP, UDP)
    )
    if flows.rows["protocol"][0] == UDP:
        query(e, flows, e.between(12, 300), 100, e.pick(0.3, 0.8, 1))
    else:
        fail_some(e, flows, e.pick(0.3, 0.8, 1)).connect().exchange(flows.vary(50, 900), 3000).close()


def server_pool(e: Episode) -> None:
    """A device works through the addresses of its cloud service, which are neighbours, and may reach none."""
    times = e.arrivals(e.between(0.02, 4), 8)
    pool = (e.outside()[0] & ~0xFF) + e.rng.choice(np.arange(1, 255), e.whole(4, 36), replace=False)
    servers, host = np.resize(pool, len(times)), e.inside()
    if e.chance(0.25):
        query(
            e,
            e.flows(times, host, servers, e.pick(53, 123, 443, 3478, *e.ports(2, 1025)), UDP),
            e.between(20, 1200),
            80,
            e.pick(0.1, 1),
        )
    else:
        flows = e.flows(
            times, host, servers, e.pick(443, 443, 443, 80, 5223, 8443, 8883, e.ports(1, 1025)[0])
        )
        fail_some(e, flows, e.pick(0.1, 0.5, 1, 1)).connect().secure().close()


def strays(e: Episode) -> None:
    """Any reachable host gets the odd ping, late answer and misdirected packet, a few from each sender."""
    for host in e.scene.hosts[:BUSY_HOSTS]:
        times = e.arrivals(e.between(0.05, 3), 4)[: e.most // BUSY_HOSTS]
        senders, ports = (
            e.outside(len(times)),
            e.pick(e.ports(len(times), 1), e.draw(COMMON_PORTS, len(times))),
        )
        pings = e.flows(times[::4], senders[::4], host, ECHO, ICMP)
        query(e, pings.every(1, pings.vary(1, 5)), size := e.between(8, 64), size, e.pick(0, 1))
        query(e, e.flows(times[1::4], senders[1::4], host, ports[1::4], UDP), e.between(1, 500), 0, 1)
        fail_some(e, e.flows(times[2::4], senders[2::4], host, ports[2::4]), 1)
        late = e.flows(times[3::4], senders[3::4], host, e.ports(len(times[3::4])), src_port=e.pick(80, 443))
        late.ask(e.pick(SYN | ACK, RST, ACK, FIN | ACK, FIN))


def nearest_server(e: Episode) -> None:
    """Games, VPN clients and speed tests time a whole list of servers, often neighbours."""
    servers = e.outside(e.whole(5, 600), e.between(0.1, 0.8))
    times, whose = e.rounds(e.between(30, 3000), len(servers), e.between(0.05, 30))
    protocol, port = e.pick(
        (ICMP, ECHO),
        (UDP, 27015),
        (UDP, 3478),
        (UDP, 123),
        (UDP, e.ports(1, 1025)[0]),
        (UDP, 27015 + whose % 12),
    )
    query(
        e,
        e.flows(times, e.inside(), servers[whose], port, protocol),
        e.between(16, 1200),
        60,
        e.between(0.01, 0.3),
    )


def offline(e: Episode) -> None:
    """The uplink is down or a firewall says no, and everything that a host tries fails."""
    times, host = e.arrivals(e.between(0.05, 20), 5), e.inside()
    servers = e.draw(e.outside(e.whole(2, 300), e.between(0.02, 0.25)), len(times), 2)
    fail_some(e, e.flows(times, host, servers, np.where(servers % 16, e.pick(443, 443, 80), 5223)), 1)
    query(e, e.flows(times, host, e.draw(e.outside(3), len(times)), 53, UDP), 40, 0, 1)
    query(e, e.flows(times[:12], host, e.outside(len(times[:12])), 123, UDP), 48, 0, 1)


def traceroute(e: Episode) -> None:
    host = e.anyone()
    for start, target in zip(e.arrivals(0.05, 8), e.draw(e.outside(e.whole(1, 8)), 8), strict=False):
        count = e.whole(5, 30) * e.pick(1, 3, 3)
        protocol, port = e.pick(
            (UDP, 33434 + np.arange(count)), (UDP, 33434 + np.arange(count)), (ICMP, ECHO), (TCP, 443)
        )
        times = start + e.between(0.001, 2) * np.arange(count)
        probes = e.flows(times, host, target, port, protocol, e.pick(None, e.ports(1)))
        probes.ask(SYN, 0 if protocol == TCP else e.pick(0, 12, 24, 32, 64, 1400))
        probes[-3:].some(0.7).bounce()
        hops = probes.some(e.rng.uniform(0.2, 1))
        hops.bounce(TIME_EXCEEDED, e.outside(len(hops)))


def pinging(e: Episode) -> None:
    rate, count = e.pick(1, 1, 1, 5, 20, 0.1), e.whole(1, 5)
    pings = e.flows(np.full(count, e.start(30)), e.anyone(), e.outside(count), ECHO, ICMP)
    echoes = pings.every(1 / rate, min(e.whole(1, rate * e.scene.seconds), e.most))
    if e.chance(0.2) and rate <= 1:  # a script that runs `ping -c 1`
        echoes = e.flows(echoes.rows["now"], echoes.rows["src"], echoes.rows["dst"], ECHO, ICMP)
    size = e.pick(0, 32, 56, 56, 1472, 8000)
    query(e, echoes, size, size, e.pick(0, 0.05, 1))


def discovery(e: Episode) -> None:
    """Broadcasts that nobody answers, and answers from many devices that nobody seems to have asked for."""
    hosts, subnet = e.inside(e.whole(1, len(e.scene.hosts))), e.scene.hosts[0] | 0xFF
    kinds = (
        (MDNS, 5353),
        (LLMNR, 5355),
        (SSDP, 1900),
        (SSDP, 3702),
        (subnet, 137),
        (subnet, 138),
        (BROADCAST, 67),
    )
    for group, port in (*kinds, (BROADCAST, e.ports(1, 1025)[0]), (subnet, e.ports(1, 1025)[0])):
        times = e.arrivals(len(hosts) * e.between(0.002, 0.2) + e.between(0.01, 3))[: e.most // 9 + 1]
        calls = e.flows(times, e.draw(hosts, len(times), 2), group, port, UDP, e.pick(None, port))
        calls.every(calls.vary(0.01, 2), calls.vary(1, 6)).ask(size=e.between(4, 500))
    times, whose = e.rounds(e.between(2, 300), min(len(hosts), 40) * e.pick(1, 4), e.between(0.05, 3))
    seeker = e.pick(e.ports(1), e.ports(len(times) // (whose.max() + 1)).repeat(whose.max() + 1))
    answers = e.flows(
        times,
        np.resize(hosts[:40], whose.max() + 1)[whose],
        e.inside(),
        seeker,
        UDP,
        e.pick(None, 1900, 5353, 137),
    )
    answers.every(0.01, e.whole(1, 10)).ask(size=e.between(60, 500))
    answers.some(e.pick(0, 0.5)).bounce()
    e.flows(times[:20], hosts[0], ALL_ROUTERS, 0, IGMP).ask(size=16)
    for kind in (133, 134, 135, 136, 143) if e.ipv6 else (9, 10):
        e.flows(times[:30], e.draw(hosts, len(times[:30])), e.pick(ALL_ROUTERS, hosts[0]), kind, ICMP).ask(
            size=24
        )


def idle_sessions(e: Episode) -> None:
    """Push channels, long polls and pools: many connections held open, often from before the capture."""
    count = min(e.whole(2, 3000), e.most)
    times = e.rng.uniform(-e.pick(0, 100), e.between(0.1, e.scene.seconds), count)
    clients = e.draw(e.inside(e.pick(1, len(e.scene.hosts))), count)
    flows = e.flows(
        times,
        clients,
        e.draw(e.outside(e.pick(1, 3, count), 0.3), count),
        e.pick(443, 443, 80, 8080, 5432, 5222, 1883),
    )
    flows.connect().upload(e.between(100, 900))
    if e.chance(0.7):
        flows.download(flows.vary(30, 5000))
    gap = e.between(10, 120)
    beats = flows.wait(gap * e.rng.random(count)).every(gap, e.whole(1, 4))
    size = e.pick(0, 30)
    beats.ask(ACK, size).answer(ACK, size)
    flows.download(300).close()
