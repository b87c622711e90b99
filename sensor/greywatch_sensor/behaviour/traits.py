"""What one connection shows by itself. The names are those of `greywatch.live`."""

from collections.abc import Sequence

import numpy as np

from greywatch.jit import Array, Row, inline
from greywatch.live import OPENINGS, OUTCOMES, PORT_USES, PROTOCOLS, SHELLS
from greywatch_sensor.connections import OPEN
from greywatch_sensor.content import ssh
from greywatch_sensor.packets import (
    ACK,
    FIN,
    ICMP,
    RST,
    SECOND,
    SYN,
    TCP,
    UDP,
    is_group,
    is_icmp,
    is_ipv4,
)
from greywatch_sensor.services import EPHEMERAL, KNOWN, PORT_RANKS, REGISTERED

_FIRST_HOP = 33434

# fmt: off
_TCP_USES: dict[str, Sequence[int]] = {
    "web": (80, 81, 443, 3128, 8000, 8008, 8080, 8081, 8443, 8888),
    "dns": (53, 853),
    "mail": (25, 110, 143, 465, 587, 993, 995),
    "ssh": ssh.PORTS,
    "login": (21, 23, 512, 513, 514, 990, 2323),
    "desktop": (3389, 5900, 5901, 5902),
    "files": (88, 135, 139, 389, 445, 636, 2049),
    "database": (1433, 1521, 3306, 5432, 6379, 9200, 11211, 27017),
}
_UDP_USES: dict[str, Sequence[int]] = {
    "web": (80, 443),
    "dns": (53,),
    "amplifier": (17, 19, 69, 111, 123, 161, 389, 500, 520, 1434, 4500, 5683, 11211),
    "discovery": (67, 68, 137, 138, 546, 547, 1900, 3702, 5353, 5355),
    "traceroute": range(_FIRST_HOP, _FIRST_HOP + 101),
}
# fmt: on

_TCP, _UDP, _ICMP, _OTHER = map(PROTOCOLS.index, ("tcp", "udp", "icmp", "other"))
_LOW, _REGISTERED, _EPHEMERAL, _ECHO, _ECHO_REPLY, ERROR, _CONTROL, _NO_PORT = map(
    PORT_USES.index, ("low", "registered", "ephemeral", "echo", "echo_reply", "error", "control", "none")
)
_SYN, _SYN_ACK, _ACK, _RST, ODD, _LAND, _DATAGRAM, BROADCAST = map(
    OPENINGS.index, ("syn", "syn_ack", "ack", "rst", "odd", "land", "datagram", "broadcast")
)
EXCHANGED, EMPTY, HALF_OPEN, _ABORTED, _REFUSED, _UNANSWERED, _MIDSTREAM = map(
    OUTCOMES.index, ("exchanged", "empty", "half_open", "aborted", "refused", "unanswered", "midstream")
)
_SSH, _TRACEROUTE = map(PORT_USES.index, ("ssh", "traceroute"))
_NO_SHELL, _GRANTED, _SEIZED = map(SHELLS.index, ("none", "granted", "seized"))

# A stalled connection has trickled for this long, in at least this many packets, and sent no more bytes.
_STALL_TIME, _STALL_PACKETS, _STALL_BYTES = 4 * SECOND, 4, 4096
# A short session, such as a few tries at a login, is over within these.
_SESSION_TIME, _SESSION_PACKETS = 120 * SECOND, 60


def _uses_by_port() -> Array:
    """[is UDP, port]"""
    by_rank = np.select([PORT_RANKS == EPHEMERAL, PORT_RANKS == REGISTERED], [_EPHEMERAL, _REGISTERED], _LOW)
    uses = np.tile(by_rank.astype(np.int8), (2, 1))
    for row, table in zip(uses, (_TCP_USES, _UDP_USES), strict=True):
        for use, ports in table.items():
            row[list(ports)] = PORT_USES.index(use)
    return uses


USES_BY_PORT = _uses_by_port()


@inline
def is_reversed(report: Row) -> bool:
    """Whether the responder spoke unasked: the originator has sent nothing, or only a reset in return."""
    src = report.src
    return bool(
        src.packets == 0 or (src.flags & (SYN | FIN | RST) == RST and not src.acked and report.dst.packets)
    )


@inline
def describe(report: Row, reverse: bool, uses: Array, out: Row) -> None:
    sender, target = (report.dst, report.src) if reverse else (report.src, report.dst)
    protocol = report.protocol
    out.protocol = (
        _TCP if protocol == TCP else _UDP if protocol == UDP else _ICMP if is_icmp(protocol) else _OTHER
    )
    out.port_use = _port_use(report, uses)
    out.opening = _opening(report, reverse)
    out.outcome = _outcome(report, sender, target)
    out.reversed = reverse
    seconds = (report.last - report.first) / SECOND
    out.seconds = np.rint(seconds * 10) / 10
    out.sent_packets = sender.packets
    out.sent_size = sender.bytes // max(sender.packets, 1)
    out.sent_rate = np.rint(sender.packets / max(seconds, 1))
    out.returned_bytes = target.bytes
    out.fragment_faults = report.faults.overlap + report.faults.oversize
    out.failed_logins = report.content.num_failed_logins
    out.login_accepted = report.content.logged_in | report.content.ssh_accepted
    out.shell = (
        _SEIZED if report.content.escalations else _GRANTED if report.content.root_shell else _NO_SHELL
    )


@inline
def _port_use(report: Row, uses: Array) -> int:
    kind = report.icmp_type
    if report.content.ssh:
        return _SSH
    if report.protocol in (TCP, UDP):
        return int(uses[int(report.protocol == UDP), report.dst_port])
    if not is_icmp(report.protocol):
        return _NO_PORT
    echo, reply = (8, 0) if report.protocol == ICMP else (128, 129)
    if kind in (echo, reply):
        return _ECHO if kind == echo else _ECHO_REPLY
    is_error = kind in (3, 4, 5, 11, 12) if report.protocol == ICMP else kind < 128
    return ERROR if is_error else _CONTROL


@inline
def _opening(report: Row, reverse: bool) -> int:
    if report.protocol != TCP:
        return BROADCAST if _is_to_everyone(report) and not reverse else _DATAGRAM
    if (report.src_high, report.src_low, report.src_port) == (
        report.dst_high,
        report.dst_low,
        report.dst_port,
    ):
        return _LAND if report.src.flags & SYN else _ACK
    flags = report.dst.flags if reverse else report.first_flags
    if reverse and flags & SYN:
        return _SYN_ACK
    if flags & SYN:
        return ODD if flags & (FIN | RST) else _SYN
    if flags & RST and not (reverse and report.dst.acked):
        return _RST
    return _ACK if flags & ACK else ODD


@inline
def _is_to_everyone(report: Row) -> bool:
    """No packet tells a network's size, so an address that ends in 255 is taken for its broadcast."""
    high, low = report.dst_high, report.dst_low
    return bool(is_group(high, low) or (is_ipv4(high, low) and low & 0xFF == 0xFF))


@inline
def _outcome(report: Row, sender: Row, target: Row) -> int:
    if report.protocol != TCP:
        return EXCHANGED if target.packets else _REFUSED if report.unreachable else _UNANSWERED
    asked = (sender.flags | target.flags) & SYN != 0
    if report.established:
        return EXCHANGED if sender.bytes else EMPTY if asked else _MIDSTREAM
    if report.src.flags & SYN and (report.dst.flags & SYN or (report.src.reset and not report.dst.reset)):
        return _ABORTED if report.src.reset else HALF_OPEN
    if target.reset or report.unreachable:
        return _REFUSED
    return _MIDSTREAM if target.packets or (sender.bytes and not asked) else _UNANSWERED


@inline
def has_failed(own: Row) -> bool:
    """A broadcast or an error message expects no answer, so it cannot fail."""
    failed = own.outcome in (HALF_OPEN, _ABORTED, _REFUSED, _UNANSWERED)
    return bool(failed and own.opening != BROADCAST and own.port_use != ERROR)


@inline
def port_of(report: Row, own: Row) -> int:
    """The protocol with its port or ICMP type. Traceroute's port for each hop is all one port."""
    number = report.icmp_type if is_icmp(report.protocol) else report.dst_port
    return int(
        np.int64(report.protocol) << 16 | (_FIRST_HOP if own.port_use == _TRACEROUTE else np.int64(number))
    )


@inline
def is_known_port(report: Row, ranks: Array) -> bool:
    return bool(report.protocol not in (TCP, UDP) or ranks[report.dst_port] >= KNOWN)


@inline
def is_stalled(report: Row) -> bool:
    trickles = report.src.packets >= _STALL_PACKETS and 0 < report.src.bytes <= _STALL_BYTES
    closing = (report.src.flags | report.dst.flags) & (FIN | RST) and report.src.packets < 2 * _STALL_PACKETS
    lasts = report.last - report.first >= _STALL_TIME
    return bool(report.established and trickles and lasts and not closing and not report.dst.bytes)


@inline
def is_short_session(report: Row, own: Row) -> bool:
    short = report.last - report.first <= _SESSION_TIME and own.sent_packets <= _SESSION_PACKETS
    short = short and not own.login_accepted
    return bool(report.ending != OPEN and report.protocol == TCP and own.outcome == EXCHANGED and short)
