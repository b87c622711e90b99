"""Denial of service."""

import numpy as np

from greywatch.jit import Array
from greywatch.live import OPENINGS, SHORT_SECONDS
from greywatch_sensor.packets import ACK, FIN, ICMP, PSH, RST, SYN, TCP, UDP
from greywatch_training.traffic.clients import COMMON_PORTS, ESP
from greywatch_training.traffic.episode import Episode
from greywatch_training.traffic.flows import Flows
from greywatch_training.traffic.probes import ECN, XMAS
from greywatch_training.traffic.wire import ECHO, ECHO_REPLY, MORE_FRAGMENTS

AMPLIFIERS = (17, 19, 53, 53, 111, 123, 137, 161, 389, 500, 1434, 1900, 3702, 4500, 5353, 11211)
FASTEST = 500_000  # packets a second


def _times(e: Episode, slowest: float, shows_after: int) -> Array:
    e.victim, e.most = int(e.inside()[0]), max(e.most, 3 * shows_after)
    e.shows(dst_packet_rate=shows_after / SHORT_SECONDS)
    return e.arrivals(e.between(slowest, FASTEST), 3 * shows_after)


def _senders(e: Episode, slowest_forged: float, slowest_real: float) -> tuple[Array, Array]:
    """Times and sources: each forged anew, a botnet, or one host. Real ones must be faster to stand out."""
    kind = e.pick("forged", "forged", "botnet", "one", "one")
    if kind == "forged":
        times = _times(e, slowest_forged, int(1.5 * slowest_forged))
        return times, e.outside(len(times), e.pick(0, 0, 0.9))
    times = _times(
        e, slowest_real * (1 if kind == "one" else 2), int(slowest_real * (1.5 if kind == "one" else 3))
    )
    if kind == "botnet":
        return times, e.draw(e.outside(e.whole(5, 3000)), len(times))
    e.attacker = int(e.pick(e.outside()[0], e.inside()[0] ^ 0x100))
    return times, np.full(len(times), e.attacker)


def _flood(e: Episode, times: Array, sources: Array, port: int, protocol: int) -> Flows:
    """Source ports are random or counted up. Many sources may spray ports too; from one that is a scan."""
    counted = (e.ports(1, 0) + np.arange(len(times))) % 65536
    src_port = e.pick(
        e.ports(len(times), 0),
        e.ports(len(times), 1024),
        counted,
        e.ports(1) if e.attacker is None else counted,
    )
    sprayed = e.attacker is None and protocol != ICMP and e.chance(0.25)
    return e.flows(times, sources, e.victim, e.ports(len(times), 1) if sprayed else port, protocol, src_port)


def syn_flood(e: Episode) -> None:
    response = e.pick("accepts", "accepts", "refuses", "silent", "silent")
    times, sources = _senders(e, *((30, 60) if response == "accepts" and all(e.sides) else (120, 300)))
    syns = _flood(e, times, sources, e.pick(80, 80, 443, 443, *COMMON_PORTS, *e.ports(6, 1025)), TCP)
    syns.ask(e.pick(SYN, SYN, SYN, SYN | ECN), e.pick(0, 0, 0, 0, e.whole(1, 1400)))
    if response == "refuses":
        syns.some(e.pick(1, 0.3)).answer(RST | ACK)
    elif response == "accepts":
        accepted = syns.some(e.pick(1, 1, 0.5)).answer(SYN | ACK)
        accepted.some(e.pick(0, 0.1, 1 if e.attacker else 0.3)).ask(RST)  # from the address's real owner
        accepted.some(e.pick(0.05, 1)).wait(1).every(2, 2).answer(SYN | ACK)


def tcp_flood(e: Episode) -> None:
    """Segments that belong to no connection."""
    times, sources = _senders(e, 600, 600)
    flags = e.pick(ACK, ACK, PSH | ACK, RST, RST | ACK, FIN, FIN | ACK, XMAS, 0, SYN | FIN)
    strays = _flood(e, times, sources, e.pick(80, 443, *COMMON_PORTS), TCP).ask(
        flags, e.whole(1, 1400) * bool(flags & PSH)
    )
    strays.some(0 if flags & RST else e.pick(0, 1)).answer(RST)


def connection_flood(e: Episode) -> None:
    """Handshakes with nothing to say, to use up the server's slots."""
    times, e.attacker = _times(e, 150, 400), int(e.outside()[0])
    e.shows(repeats_short=400)
    e.flows(times, e.attacker, e.victim, e.pick(80, 443, *COMMON_PORTS)).connect().some(e.pick(0, 1)).wait(
        e.between(0.001, 60)
    ).close()


def udp_flood(e: Episode) -> None:
    port = e.pick(53, 80, 443, 123, 27015, *e.ports(4, 1))
    times, sources = _senders(e, *((1500, 1500) if port in (53, 123) else (200, 400)))
    datagrams = _flood(e, times, sources, port, UDP)
    size = e.pick(0, e.whole(1, 1472), 512, 1024, datagrams.vary(1, 1472))
    datagrams.ask(size=size).some(e.pick(0, 0.01, 1)).bounce()


def udp_spray(e: Episode) -> None:
    """One host sends large datagrams to random ports. A scan would send empty ones."""
    times, e.attacker = _times(e, 300, 250), int(e.outside()[0])
    datagrams = e.flows(times, e.attacker, e.victim, e.ports(len(times), 1), UDP, e.pick(None, e.ports(1)))
    datagrams.ask(size=e.whole(64, 1472)).some(e.pick(0, 0.01, 1)).bounce()


def _train(e: Episode, slowest: float, port: int, protocol: int) -> Flows:
    """A flood from one socket, which is a single connection."""
    rate = e.between(slowest, FASTEST / 5)
    e.attacker, e.victim = int(e.outside()[0]), int(e.inside()[0])
    e.shows(sent_rate=0.8 * slowest)
    count = int(max(min(rate * e.between(2, 30), 10 * e.most), slowest * 1.5))
    return e.flows(e.start(count / rate), e.attacker, e.victim, port, protocol).every(1 / rate, count)


def udp_stream_flood(e: Episode) -> None:
    """Media streams look the same, unless it is refused, aimed at a port that carries none, or too fast."""
    refused, port = e.chance(0.4) and all(e.sides), e.pick(7, 19, 53, 80, 80, 123, e.ports(1, 1025)[0])
    size = e.pick(0, e.whole(1, 1472), 1024)
    slowest = 1000 if refused or port < 1024 or size < 20 else 8000 if size < 500 else 15_000
    _train(e, slowest, port, UDP).ask(size=size)[:: e.pick(1, 500)].some(refused).bounce()


def icmp_flood(e: Episode) -> None:
    size = e.pick(0, 56, 56, e.whole(1, 1472), 1472)
    pings = _train(e, 150, ECHO, ICMP) if e.chance(0.5) else _flood(e, *_senders(e, 100, 150), ECHO, ICMP)
    pings.ask(size=size).some(e.pick(0, 0.3, 1)).answer(size=size)


def tunnel_flood(e: Episode) -> None:
    times = _times(e, 500, 400)
    e.flows(times, e.outside(len(times)), e.victim, 0, ESP).ask(size=e.whole(100, 1400))


def _reflect(e: Episode, port: int, protocol: int, slowest: float) -> Flows:
    """Answers to questions that were asked in the victim's name."""
    times = _times(e, slowest, int(1.5 * slowest))
    reflectors = e.outside(e.whole(slowest, 3 * len(times)), e.pick(0, 0.5))
    victim_port = e.pick(
        e.ports(len(times), 1), e.ports(len(times), 1024), e.pick(80, 443, 53, e.ports(1, 1025)[0])
    )
    return e.flows(times, e.draw(reflectors, len(times)), e.victim, victim_port, protocol, port)


def udp_reflection(e: Episode) -> None:
    """A resolver also gets many small answers from port 53, so those must come far faster to be a flood."""
    port, large = e.pick(*AMPLIFIERS, *e.ports(3, 1025)), e.chance(0.7)
    answers = _reflect(e, port, UDP, 150 if port != 53 else 400 if large else 2000)
    size = e.whole(900 if large else 60, 4000 if large else 900)
    answers[:].every(1e-4, e.pick(1, 1, 1, 3, 8)).ask(size=size)
    answers.some(e.pick(0, 0, 0.02, 1)).bounce()


def strong_reflection(e: Episode) -> None:
    """A few dozen reflectors, each with a long answer to one port."""
    count, rate, e.victim = e.whole(25, 400), e.between(5000, FASTEST), int(e.inside()[0])
    e.shows(dst_packet_rate=800, dst_sources_short=20)
    times, port = e.start(5) + e.rng.random(count) * e.between(0.01, 1), e.pick(*AMPLIFIERS)
    answers = e.flows(times, e.outside(count), e.victim, e.pick(80, 443, e.ports(count, 1025)), UDP, port)
    answers.every(count / rate, max(10 * e.most, 8000) // count).ask(size=e.whole(400, 1472))


def fragment_flood(e: Episode) -> None:
    """Pieces of datagrams that never become whole."""
    (times, sources), e.ipv6 = _senders(e, 300, 1000), False
    fragment = e.pick(MORE_FRAGMENTS, MORE_FRAGMENTS | 185, 370)
    pieces = _flood(e, times, sources, *e.pick((53, UDP), (e.ports(1, 1)[0], UDP), (ECHO, ICMP)))
    if fragment != MORE_FRAGMENTS:  # only a first piece has ports
        e.opened[-1][["src_port", "dst_port"]] = 0
    pieces.ask(size=8 * e.whole(8, 184), fragment=fragment)


def protocol_flood(e: Episode) -> None:
    """Forged packets of random IP protocols."""
    times = _times(e, 300, 300)
    protocols = e.draw(np.setdiff1d(np.arange(256), (ICMP, TCP, UDP)), len(times))
    e.flows(times, e.outside(len(times)), e.victim, 0, protocols).ask(size=e.pick(0, e.whole(1, 1400)))


def tcp_reflection(e: Episode) -> None:
    answers = _reflect(e, e.pick(80, 443, 22, 179), TCP, 200)
    answers.some(e.between(0.001, 0.4)).ask(RST | ACK)
    answers.ask(SYN | ACK).some(e.pick(0, 0, 1)).answer(RST)


def smurf(e: Episode) -> None:
    """Whole networks answer pings that were broadcast to them in the victim's name."""
    e.ipv6, size = False, e.pick(56, 1024, e.whole(8, 1472))
    times = _times(e, 300, 200)
    amplifiers = (e.outside(e.whole(1, 20))[:, None] & ~0xFF) + np.arange(1, e.whole(60, 254))
    e.flows(times, np.resize(amplifiers, len(times)), e.victim, ECHO_REPLY, ICMP, e.ports(1)).ask(size=size)


def slow_http(e: Episode) -> None:
    """Holds a server's every slot with requests that never end."""
    count, gap = max(min(e.whole(60, 5000), e.most), 60), e.between(2, 20)
    e.attacker, e.victim = int(e.outside()[0]), int(e.inside()[0])
    e.shows(repeats_stalled_long=25)
    times = e.start(60) + np.arange(count) / e.between(10, 2000)
    held = (
        e.flows(times, e.attacker, e.victim, e.pick(80, 80, 8080))
        .connect()
        .ask(PSH | ACK, e.whole(20, 400))
        .answer(ACK)
    )
    held.wait(gap).every(gap, e.whole(4, 12)).ask(PSH | ACK, e.whole(1, 70)).answer(ACK)
    held.some(0.5).close()


def _malformed(e: Episode) -> Array:
    e.attacker, e.victim, e.ipv6 = e.anyone(), int(e.inside()[0]), False
    e.shows(fragment_faults=1)
    return np.asarray(e.start(5) + e.between(0.001, 1) * np.arange(e.pick(1, 1, e.whole(1, 100))))


def land(e: Episode) -> None:
    times, port = _malformed(e), e.pick(*COMMON_PORTS, *e.ports(4, 1))
    e.attacker = None
    e.shows(opening=OPENINGS.index("land"))
    e.flows(times, e.victim, e.victim, port, TCP, port).ask(SYN)


def teardrop(e: Episode) -> None:
    """A second fragment that ends inside the first."""
    times, size = _malformed(e), 8 * e.whole(3, 100)
    protocol, port = e.pick((UDP, e.ports(1, 1)[0]), (UDP, e.pick(*AMPLIFIERS)), (ICMP, ECHO))
    datagrams, ip_id = (
        e.flows(times, e.attacker, e.victim, port, protocol, e.pick(None, e.ports(1, 1))),
        e.ports(len(times), 0),
    )
    datagrams.ask(size=size + e.pick(0, 4), fragment=MORE_FRAGMENTS, ip_id=ip_id).ask(
        size=4, fragment=size // 8, ip_id=ip_id
    )


def ping_of_death(e: Episode) -> None:
    """Fragments that add up to more than an IP datagram may hold."""
    times = _malformed(e)[:10]
    pings, ip_id = e.flows(times, e.attacker, e.victim, ECHO, ICMP), e.ports(len(times), 0)
    pings.ask(size=1472, fragment=MORE_FRAGMENTS, ip_id=ip_id)
    for offset in range(185, 8140, 185):
        pings.ask(size=1480, fragment=MORE_FRAGMENTS | offset, ip_id=ip_id)
    pings.ask(size=e.whole(420, 1480), fragment=8140, ip_id=ip_id)
