"""Logins and shells: honest ones, guessed ones, and ones that seize root."""

from typing import NamedTuple

import numpy as np

from greywatch.jit import Array
from greywatch.live import SHELLS
from greywatch_sensor.packets import ACK, PSH, TCP
from greywatch_training.traffic.clients import fail_some
from greywatch_training.traffic.episode import Episode
from greywatch_training.traffic.flows import Flows


class Cleartext(NamedTuple):
    port: int
    greeting: bytes
    attempt: tuple[bytes, ...]  # client and server in turn, ending with the client
    refusal: bytes
    welcome: bytes


FTP = Cleartext(
    21,
    b"220 ready\r\n",
    (b"USER kim\r\n", b"331 Password?\r\n", b"PASS secret\r\n"),
    b"530 Login incorrect.\r\n",
    b"230 Logged in.\r\n",
)
TELNET = Cleartext(
    23,
    b"\r\nlogin: ",
    (b"kim\r\n", b"Password: ", b"secret\r\n"),
    b"\r\nLogin incorrect\r\nlogin: ",
    b"\r\nLast login: today\r\n$ ",
)
POP3 = Cleartext(
    110,
    b"+OK ready\r\n",
    (b"USER kim\r\n", b"+OK\r\n", b"PASS secret\r\n"),
    b"-ERR denied\r\n",
    b"+OK welcome\r\n",
)
IMAP = Cleartext(
    143, b"* OK ready\r\n", (b"a LOGIN kim secret\r\n",), b"a NO denied\r\n", b"a OK welcome\r\n"
)
SMTP = Cleartext(
    587,
    b"220 ready\r\n",
    (b"AUTH PLAIN AGtpbQBzZWNyZXQ=\r\n",),
    b"535 5.7.8 denied\r\n",
    b"235 2.7.0 welcome\r\n",
)
HTTP = Cleartext(
    80,
    b"",
    (b"GET / HTTP/1.1\r\nHost: a\r\nAuthorization: Basic a2ltOg==\r\n\r\n",),
    b"HTTP/1.1 401 No\r\n\r\n",
    b"HTTP/1.1 200 OK\r\n\r\n",
)
CLEARTEXT = (FTP, FTP, TELNET, TELNET, POP3, IMAP, SMTP, HTTP)


def _try_passwords(e: Episode, flows: Flows, service: Cleartext, wrong: int, right: bool) -> Flows:
    flows.connect()
    if service.greeting:
        flows.hear(service.greeting).ask(PSH | ACK, e.whole(1, 200)).hear(b"\r\n" + service.greeting)
    delay = e.pick(0.001, e.between(0.5, 4))
    for verdict in [service.refusal] * wrong + [service.welcome] * right:
        for turn, line in enumerate(service.attempt):
            (flows.hear if turn % 2 else flows.say)(line)
        flows.wait(delay if verdict == service.refusal else 0.01).hear(verdict).ask(ACK)
    return flows


def _ssh(e: Episode, flows: Flows, wrong: int, right: bool, delay: float) -> Flows:
    """Sizes run from a small library's key exchange to OpenSSH's post-quantum one, alike for the whole
    episode.
    """
    flows.connect().exchange(e.between(15, 45), e.between(20, 45)).ask(ACK)
    share = e.pick(0, 0, 0, 1100)
    flows.exchange(e.between(500, 2000), e.between(400, 1150)).exchange(
        e.between(48, 300) + share, e.between(280, 1100) + share
    )
    accept = e.pick(44, 44, 48, 52, 56, 64)  # by the cipher; the other messages are sized from it
    refusal = accept + e.pick(0, 8, 16, 32)
    flows.upload(16).exchange(accept, accept).every(0, e.pick(0, 1, 2, 3)).ask(ACK)
    for _ in range(e.pick(0, 1, 1, 2, 3)):  # asks which methods there are, and offers keys
        flows.exchange(e.between(60, 400), refusal)
    size, acks = e.between(64, 200), e.pick(0, 1)
    for _ in range(wrong):
        flows.upload(size).wait(delay * flows.vary(0.8, 1.3)).download(refusal).every(0, acks).ask(ACK)
    if right:  # a key, its signature, a channel with the server's host keys, and a command
        success = accept - 16 if e.chance(0.85) else 200  # a few servers send more in the same segment
        flows.exchange(e.between(100, 700), e.between(100, 600)).exchange(e.between(200, 1200), success)
        flows.exchange(112, e.between(200, 1600)).ask(ACK).download(e.between(44, 200)).ask(ACK)
        flows.exchange(e.between(50, 700), 72).ask(ACK)
    return flows


def _tls_login(e: Episode, flows: Flows, wrong: int, delay: float) -> Flows:
    flows.connect().exchange(e.between(12, 50), e.between(12, 120)).secure()
    size = e.between(50, 900)
    for _ in range(wrong):
        flows.upload(size).wait(delay * flows.vary(0.8, 1.3)).download(e.between(30, 300))
    return flows


def mistyped_password(e: Episode) -> None:
    for start in e.arrivals(0.02)[:5]:
        tries, user, server = e.whole(1, 3), e.anyone(), e.inside()
        times = start + e.between(3, 20, tries + 1).cumsum()
        if e.chance(0.5):
            service = e.pick(*CLEARTEXT)
            _try_passwords(
                e,
                e.flows(times[:-1], user, server, service.port),
                service,
                1 if tries > 1 else e.whole(1, 3),
                False,
            ).close()
            session = _try_passwords(
                e, e.flows(times[-1], user, server, service.port), service, e.pick(0, 0, 1), True
            )
        else:
            port = e.pick(22, 22, 3389, 5900)
            _ssh(e, e.flows(times[:-1], user, server, port), e.whole(1, 3), False, e.between(2, 8)).close()
            session = _ssh(e, e.flows(times[-1], user, server, port), e.pick(0, 1), True, 4)
        session.every(e.between(0.2, 5), e.whole(2, 150)).ask(PSH | ACK, 36).answer(
            PSH | ACK, e.between(36, 900)
        )
        session.close()


def mail_polling(e: Episode) -> None:
    """Clients check for mail on a timer, some from behind one address. One has an outdated password."""
    clients, server = e.whole(1, 40), e.anyone()
    times, whose = e.rounds(period := e.between(45, 600), clients, period)
    who = e.pick(e.inside(clients)[whose], e.inside())
    if e.chance(0.3):
        service = e.pick(POP3, IMAP)
        checks = _try_passwords(e, e.flows(times, who, server, service.port), service, 0, True)
        _try_passwords(
            e, e.flows(e.rounds(e.between(240, 900))[0], e.inside(), server, service.port), service, 1, False
        ).close()
    else:
        checks = _tls_login(e, e.flows(times, who, server, e.pick(993, 995)), 1, 0.02)
    for _ in range(e.whole(2, 5)):
        checks.exchange(e.between(10, 120), e.between(150, 1500) * checks.vary(1, 3))
    checks.close()


def challenged_requests(e: Episode) -> None:
    """NTLM and Digest turn down a request or two on every connection before they accept it."""
    times = e.arrivals(e.between(0.05, 30), 5)
    clients = e.draw(e.inside(e.whole(1, 50)), len(times))
    _try_passwords(
        e, e.flows(times, clients, e.anyone(), e.pick(80, 8080, 3128)), HTTP, e.pick(1, 1, 2), True
    ).download(e.between(300, 2e4)).close()


def ssh_jobs(e: Episode) -> None:
    """Scripts, Git and configuration tools: short sessions of like size, to one host or to a fleet."""
    fleet = e.inside(e.pick(1, 1, e.whole(2, len(e.scene.hosts))))
    quick = e.chance(0.6)
    times, whose = e.rounds(
        period := e.between(0.3, 60) if quick else e.between(45, 600), len(fleet), period * e.pick(0.05, 1)
    )
    e.rtt = min(e.rtt, 0.06)
    jobs = fail_some(
        e, e.flows(times, e.anyone(), fleet[whose], e.pick(22, 22, 22, 2222)), e.between(0.001, 0.1)
    )
    _ssh(e, jobs, 0, True, 0)
    lasting = e.between(0.005, 0.7) if quick else e.between(0.01, 30)
    bulky = e.between(40, 1e5) * jobs.vary(1, e.pick(1.01, 5))
    jobs.wait(lasting).exchange(*e.pick((bulky, 200), (60, bulky), (60, 200))).exchange(100, 170).close()


def ftp_jobs(e: Episode) -> None:
    """A script logs in for every batch, and each file takes a connection to another port."""
    client, server = e.anyone(), e.inside()
    times = e.rounds(e.between(1, 300))[0][: e.most // 10 + 1]
    control = _try_passwords(e, e.flows(times, client, server, FTP.port), FTP, 0, True)
    files = (
        control.every(e.between(0.02, 2), e.whole(1, max(e.most / len(times), 1))).exchange(6, 50).rows["now"]
    )
    ports = e.pick(e.ports(len(files), 1025), 50_000 + np.arange(len(files)) % e.pick(100, 5000))
    data = e.flows(files, *e.pick((client, server, ports), (server, client, ports, TCP, 20))).connect()
    e.pick(data.upload, data.download)(data.vary(100, 2e4)).close(0)
    control.close()


def _shell(e: Episode, script: list[tuple[bytes, bytes]], welcome: bytes = TELNET.welcome) -> Flows:
    """Types a script at a telnet shell."""
    e.attacker, e.victim = e.anyone(), int(e.inside()[0])
    session = e.flows(e.start(60), e.attacker, e.victim, e.pick(23, 23, 2323))
    _try_passwords(e, session, TELNET._replace(welcome=welcome), e.pick(0, 0, 1), True)
    prompt = welcome[-2:]
    chores = [
        (b"ls\r\n", b"notes\r\n"),
        (b"cd /etc\r\n", b""),
        (b"cat x\r\n", b"No such file\r\n"),
        (b"cp a b\r\n", b""),
    ]
    for command, output in [e.pick(*chores) for _ in range(e.whole(1, 20) - 1)]:
        session.wait(e.between(0.05, 5)).say(command).hear(output + prompt)
    for command, output in script:
        session.wait(e.between(0.05, 5)).say(command).hear(output)
    session.wait(1).every(e.between(0.2, 3), e.whole(1, 60)).ask(PSH | ACK, e.whole(1, 20)).answer(
        PSH | ACK, e.whole(1, 900)
    )
    return session


def administration(e: Episode) -> None:
    """Root by `su`, by logging in as root, or not at all."""
    script = e.pick([], [(b"su -\r\n", b"Password: "), (b"secret\r\n", b"\r\n# ")], [(b"sudo -i\r\n", b"# ")])
    _shell(e, script, e.pick(TELNET.welcome, TELNET.welcome, b"\r\n# ")).close()


def root_exploit(e: Episode) -> None:
    e.shows(shell=SHELLS.index("seized"))
    ending = e.pick([(b"./run\r\n", b"# ")], [(b"./run\r\n", b"done\r\n"), (b"id\r\n", b"uid=0(root)\r\n")])
    _shell(e, [(b"cc -o run run.c\r\n", b"$ ")] * e.pick(0, 1) + ending).some(0.7).close()


def _guessing_times(e: Episode, slowest: float, least: int, fastest: float = 300) -> Array:
    """A tool's threads each start again as soon as they are thrown out."""
    e.attacker, e.victim = e.anyone(), int(e.inside()[0])
    rate, threads = e.between(max(slowest, 2 * least / e.scene.seconds), fastest), e.pick(1, 1, 4, 16)
    count = int(min(rate * e.scene.seconds, max(e.whole(3 * least, e.most), 2 * least)))
    threads = threads if rate > 0.5 else 1
    return np.asarray(
        e.start(count / rate) + (np.arange(count) // threads * threads + e.rng.random(count)) / rate
    )


def cleartext_guessing(e: Episode) -> None:
    service, tries = e.pick(*CLEARTEXT), e.pick(1, 1, 1, 3, 3, e.whole(2, 20))
    times = _guessing_times(e, 0.03, max(6 // tries, 2))
    e.shows(sweep_logins_long=6, failed_logins=1)
    if service in (FTP, TELNET):  # where the refusals are out of sight, nothing else comes so often to these
        e.shows(repeats_alike_long=10, sent_size=1)
    guesses = e.flows(times, e.attacker, e.victim, service.port)
    _try_passwords(e, fail_some(e, guesses, e.pick(0, 0, 0.1)), service, tries, False).close()


def ssh_guessing(e: Episode) -> None:
    times = _guessing_times(e, 0.04, 5, 50)
    guesses = fail_some(e, e.flows(times, e.attacker, e.victim, e.pick(22, 22, 22, 2222)), e.pick(0, 0, 0.1))
    tries, delay = e.pick(1, 1, 2, 3, 3, 6), e.pick(e.between(0.002, 0.3), *e.between(1.2, 4, 3))
    tries = min(tries, 3) if delay < 1 else tries
    e.shows(repeats_alike_long=4, sent_packets=8, seconds=0.7 * tries * delay - 0.1)
    # Some get one try more, so that sizes differ a little.
    longer = _ssh(e, guesses, tries, False, delay).some(e.pick(0, 0.5))
    longer.upload(e.between(64, 150)).wait(delay).download(84).close()
    guesses.close()


def desktop_guessing(e: Episode) -> None:
    times = _guessing_times(e, 0.04, 6, 50)
    e.shows(repeats_alike_long=5, sent_size=1)
    _tls_login(
        e, e.flows(times, e.attacker, e.victim, e.pick(3389, 3389, 5900)), e.pick(1, 2), e.between(0.002, 3)
    ).close()


def mail_guessing(e: Episode) -> None:
    times, delay = _guessing_times(e, 0.2, 20, 50), e.between(1.5, 5)
    e.shows(repeats_alike_long=20, seconds=0.7 * delay)
    _tls_login(e, e.flows(times, e.attacker, e.victim, e.pick(993, 995)), e.pick(1, 1, 3), delay).close()


def _spray(e: Episode, least: int) -> tuple[Array, Array]:
    times = _guessing_times(e, 0.1, least, 30)
    e.victim = None
    return times, np.resize(e.pick(e.inside, e.outside)(e.whole(least, 300)), len(times))


def cleartext_spraying(e: Episode) -> None:
    """A password or two on every host."""
    service, (times, hosts) = e.pick(*CLEARTEXT), _spray(e, 8)
    e.shows(sweep_logins_long=8, failed_logins=1)
    _try_passwords(
        e, e.flows(times, e.attacker, hosts, service.port), service, e.pick(1, 1, 2), False
    ).close()


def ssh_spraying(e: Episode) -> None:
    (times, hosts), delay = _spray(e, 12), e.between(1.8, 4)
    e.shows(sweep_alike_long=10, seconds=0.7 * delay)
    _ssh(e, e.flows(times, e.attacker, hosts, 22), e.pick(1, 1, 3), False, delay).close()


def desktop_spraying(e: Episode) -> None:
    times, hosts = _spray(e, 15)
    e.shows(sweep_alike_long=12)
    _tls_login(e, e.flows(times, e.attacker, hosts, 3389), 1, e.between(0.01, 2)).close()


def distributed_guessing(e: Episode) -> None:
    """A botnet shares the work, so that no one address tries often."""
    service, times = e.pick(FTP, TELNET, POP3, IMAP, SMTP), _guessing_times(e, 0.3, 40, 50)
    e.attacker = None
    e.shows(service_logins_long=40, failed_logins=1)
    _try_passwords(
        e, e.flows(times, e.outside(len(times)), e.victim, service.port), service, 1, False
    ).close()
