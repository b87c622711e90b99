"""The `live` schema: what a sensor can measure of today's traffic, most of it encrypted.

It holds no address, TTL or other mark of one network. A connection's *sender* is the end that sent the first
packet seen, and its *target* is the other. The sender is `src_ip` unless `reversed` is set. The *port* is
always `dst_port`, with its protocol. A *service* is a target and port.

A window is not cut off sharply. Each connection counts as 1 when it starts and fades by a factor of e every 5
seconds in the fields that end in `_short`, and every 10 minutes in those that end in `_long`. Windows count
the connection itself. A connection has *failed* when its outcome is unanswered, refused, half_open or
aborted.
"""

from greywatch.schema import Field, Schema

SHORT_SECONDS, LONG_SECONDS = 5, 600

PROTOCOLS = ("tcp", "udp", "icmp", "other")
PORT_USES = (
    *("web", "dns", "mail", "ssh", "login", "desktop", "files", "database", "amplifier", "discovery"),
    *("traceroute", "low", "registered", "ephemeral", "echo", "echo_reply", "error", "control", "none"),
)
OPENINGS = ("syn", "syn_ack", "ack", "rst", "odd", "land", "datagram", "broadcast")
OUTCOMES = ("exchanged", "empty", "half_open", "aborted", "refused", "unanswered", "midstream")
SHELLS = ("none", "granted", "seized")


def _count(name: str, meaning: str, nullable: bool = False) -> Field:
    return Field(name, "number", meaning, low=0, nullable=nullable)


def _share(name: str, meaning: str, nullable: bool = False) -> Field:
    return Field(name, "number", meaning, low=0, high=1, nullable=nullable)


# What the connection itself shows.
OWN = (
    Field("protocol", "category", "The IP protocol.", values=PROTOCOLS),
    Field(
        "port_use",
        "category",
        "What the port, or the ICMP type, is for. SSH is known on any port.",
        values=PORT_USES,
    ),
    Field(
        "opening",
        "category",
        "The first packet. `odd` is TCP flags that no stack opens with; `land` is a SYN sent to its own "
        "address and port; `broadcast` includes multicast.",
        values=OPENINGS,
    ),
    Field(
        "outcome",
        "category",
        "`empty` is a handshake with no data from the sender. `half_open` is a SYN-ACK that was ignored, and "
        "`aborted` one that was reset. Where only one direction is seen, every datagram is `unanswered`.",
        values=OUTCOMES,
    ),
    Field("reversed", "boolean", "The first packet seen was a reply, so the sender is `dst_ip`."),
    _count("seconds", "Seconds from the first packet to the latest."),
    _count("sent_packets", "Packets from the sender."),
    _count("sent_size", "The mean payload of the sender's packets, in bytes."),
    _count("sent_rate", "The sender's packets a second, taken over one second at least."),
    _count("returned_bytes", "Payload from the target; 0 too where that direction is not captured."),
    _count("fragment_faults", "Fragments that overlap or reach past 65,535 bytes.", nullable=True),
    _count("failed_logins", "Refused logins, where the protocol is cleartext.", nullable=True),
    Field(
        "login_accepted",
        "boolean",
        "A cleartext login or HTTP request succeeded, or the sizes of an SSH server's segments show a login.",
        nullable=True,
    ),
    Field(
        "shell",
        "category",
        "A cleartext shell's privilege: `seized` is a user's shell that became root's with no `su` or "
        "password, and `granted` any other root shell.",
        values=SHELLS,
        nullable=True,
    ),
)

# What the connections around it show.
AROUND = (
    _count("pair_ports_short", "Distinct ports that the sender tried on this target, in the short window."),
    _count("pair_ports_long", "Distinct ports that the sender tried on this target, in the long window."),
    _count(
        "pair_known_ports_long", "Well-known or common server ports that the sender tried on this target."
    ),
    _share("pair_failed_long", "Share of the sender's connections to this target that failed."),
    _count("pair_odd_long", "The sender's connections to this target with an `odd` opening."),
    _count("src_hosts_short", "Distinct targets of the sender."),
    _count("src_ports_long", "Distinct ports that the sender tried on any target."),
    _share("src_failed_long", "Share of the sender's connections that failed."),
    _count("sweep_hosts_short", "Distinct targets that the sender tried on this port, in the short window."),
    _count("sweep_hosts_long", "Distinct targets that the sender tried on this port, in the long window."),
    _share("sweep_failed_long", "Share of the sender's connections to this port that failed."),
    _count(
        "sweep_alike_long",
        "The sender's short sessions on this port with no login accepted, each of like size to the last.",
    ),
    _count("sweep_logins_long", "The sender's refused logins on this port.", nullable=True),
    _count(
        "subnet_hosts_long", "Distinct targets of the sender among this target's 256 neighbouring addresses."
    ),
    _share(
        "subnet_failed_long", "Share of the sender's connections to this target's 256 neighbours that failed."
    ),
    _count("repeats_short", "Connections from the sender to this target and port, in the short window."),
    _count("repeats_long", "Connections from the sender to this target and port, in the long window."),
    _share("repeats_failed_long", "Share of the sender's connections to this target and port that failed."),
    _count(
        "repeats_alike_long",
        "The sender's short sessions at this service with no login accepted, each of like size to the last.",
    ),
    _count(
        "repeats_stalled_long",
        "The sender's connections to this service held open with a trickle of data and no answer.",
    ),
    _count("service_flows_short", "Connections from anyone to this target and port."),
    _count("service_failed_short", "Failed connections from anyone to this target and port."),
    _share(
        "service_half_open_short",
        "Share of this service's connections that are half open, or open and `empty`.",
    ),
    _share(
        "service_newcomers_short",
        "Distinct senders for each connection to this service; near 1 when addresses are forged.",
    ),
    _count(
        "service_stalled_long",
        "Connections from anyone to this service held open with a trickle of data and no answer.",
    ),
    _count("service_logins_long", "Refused logins at this service, from anyone.", nullable=True),
    _count("dst_sources_short", "Distinct senders to this target."),
    _share("dst_failed_short", "Share of the connections to this target that failed."),
    _count("dst_packet_rate", "Packets a second that senders sent to this target, outside TCP sessions."),
    _count("dst_byte_rate", "IP bytes a second that senders sent to this target, outside TCP sessions."),
    _share(
        "two_way",
        "Share of working connections that the capture sees both ways; missing until there is one.",
        nullable=True,
    ),
)

SCHEMA = Schema("live", OWN + AROUND)
