"""KDD99's names for protocols and services, and which ports belong to servers."""

import numpy as np

from greywatch.jit import Array, Row, inline
from greywatch_sensor.packets import ICMP, ICMPV6, TCP, UDP

# fmt: off
_TCP_SERVICES = {
    5: "rje", 7: "echo", 9: "discard", 11: "systat", 13: "daytime", 15: "netstat", 20: "ftp_data", 21: "ftp",
    22: "ssh", 23: "telnet", 25: "smtp", 37: "time", 42: "name", 43: "whois", 53: "domain", 57: "mtp",
    70: "gopher", 71: "remote_job", 79: "finger", 80: "http", 84: "ctf", 87: "link", 95: "supdup",
    101: "hostnames", 102: "iso_tsap", 105: "csnet_ns", 109: "pop_2", 110: "pop_3", 111: "sunrpc",
    113: "auth", 117: "uucp_path", 119: "nntp", 137: "netbios_ns", 138: "netbios_dgm", 139: "netbios_ssn",
    143: "imap4", 150: "sql_net", 175: "vmnet", 179: "bgp", 194: "IRC", 210: "Z39_50", 389: "ldap",
    433: "nnsp", 443: "http_443", 512: "exec", 513: "login", 514: "shell", 515: "printer", 520: "efs",
    530: "courier", 540: "uucp", 543: "klogin", 544: "kshell", 2784: "http_2784", 5190: "aol", 6000: "X11",
    6667: "IRC", 8001: "http_8001",
}
_UDP_SERVICES = {53: "domain_u", 69: "tftp_u", 123: "ntp_u"}
_ICMP_SERVICES = ("eco_i", "ecr_i", "tim_i", "red_i", "urp_i", "urh_i", "oth_i")
_PROTOCOLS = {
    ICMP: "icmp", 2: "igmp", TCP: "tcp", UDP: "udp", 47: "gre", 50: "esp", 51: "ah", ICMPV6: "icmp",
    89: "ospf", 103: "pim", 112: "vrrp", 132: "sctp",
}
# Besides those below 1024 and those named above.
_SERVER_PORTS = (
    1080, 1194, 1433, 1521, 1723, 1812, 1813, 1883, 1900, 2049, 3128, 3306, 3389, 3478, 4500, 5060, 5061,
    5222, 5353, 5355, 5432, 5672, 5683, 5900, 6379, 8000, 8008, 8080, 8443, 8883, 9092, 9200, 11211, 27017,
)
# fmt: on

SERVICES = tuple(
    dict.fromkeys(("other", "private", *_ICMP_SERVICES, *_UDP_SERVICES.values(), *_TCP_SERVICES.values()))
)
_OTHER, _PRIVATE, _FTP_DATA = map(SERVICES.index, ("other", "private", "ftp_data"))
_ECHO, _ECHO_REPLY, _TIMESTAMP, _REDIRECT, _NO_PORT, _NO_HOST, _OTHER_ICMP = map(
    SERVICES.index, _ICMP_SERVICES
)

PROTOCOL_NAMES = [_PROTOCOLS.get(number, f"ip_{number}") for number in range(256)]
PROTOCOLS = tuple(dict.fromkeys(PROTOCOL_NAMES))
PROTOCOL_CODES = np.array([PROTOCOLS.index(name) for name in PROTOCOL_NAMES], np.int16)

FTP_DATA_PORT = 20
_FIRST_UNPRIVILEGED, _FIRST_EPHEMERAL = 1024, 32768


def _by_port(names: dict[int, str]) -> Array:
    codes = np.full(max(_FIRST_UNPRIVILEGED, *names) + 1, _OTHER, np.int8)
    codes[:_FIRST_UNPRIVILEGED] = _PRIVATE
    codes[list(names)] = [SERVICES.index(name) for name in names.values()]
    return codes


_TCP_CODES, _UDP_CODES = _by_port(_TCP_SERVICES), _by_port(_UDP_SERVICES)

# How surely a port is a server's: of two ends, the higher rank is taken for the responder.
EPHEMERAL, REGISTERED, KNOWN, PRIVILEGED, NAMED = range(5)
PORT_RANKS = np.full(1 << 16, EPHEMERAL, np.int8)
PORT_RANKS[:_FIRST_EPHEMERAL] = REGISTERED
PORT_RANKS[[*_SERVER_PORTS, *_TCP_SERVICES]] = KNOWN
PORT_RANKS[1:_FIRST_UNPRIVILEGED] = PRIVILEGED
PORT_RANKS[[port for port in (*_TCP_SERVICES, *_UDP_SERVICES) if port < _FIRST_UNPRIVILEGED]] = NAMED
PORT_RANKS[2049] = NAMED  # NFS clients send from privileged ports
PORT_RANKS[FTP_DATA_PORT] = -1  # the one well-known port that opens connections


@inline
def service_of(connection: Row) -> int:
    """An index into SERVICES."""
    port = connection.dst_port
    if connection.protocol == TCP:
        if connection.src_port == FTP_DATA_PORT and port >= _FIRST_UNPRIVILEGED:
            return _FTP_DATA
        return int(_TCP_CODES[port]) if port < len(_TCP_CODES) else _OTHER
    if connection.protocol == UDP:
        return int(_UDP_CODES[port]) if port < len(_UDP_CODES) else _OTHER
    if connection.protocol == ICMP:
        return _icmp_service(connection.icmp_type, connection.icmp_code)
    if connection.protocol == ICMPV6:
        return _icmpv6_service(connection.icmp_type, connection.icmp_code)
    return _OTHER


@inline
def _icmp_service(kind: int, code: int) -> int:
    if kind in (8, 0):
        return _ECHO if kind else _ECHO_REPLY
    if kind == 3 and code in (1, 3):
        return _NO_PORT if code == 3 else _NO_HOST
    if kind in (13, 14):
        return _TIMESTAMP
    return _REDIRECT if kind == 5 else _OTHER_ICMP


@inline
def _icmpv6_service(kind: int, code: int) -> int:
    if kind in (128, 129):
        return _ECHO if kind == 128 else _ECHO_REPLY
    if kind == 1 and code in (3, 4):
        return _NO_PORT if code == 4 else _NO_HOST
    return _REDIRECT if kind == 137 else _OTHER_ICMP
