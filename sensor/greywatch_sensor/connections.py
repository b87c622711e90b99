"""A report on a connection: what the connection table gives and the windows take.

`src` is the originator and `dst` the responder. Counts run from the connection's start.
"""

import numpy as np

from greywatch.jit import Row, inline
from greywatch.kdd99 import STATES
from greywatch_sensor.packets import FAULTS, FIN, SYN, TCP

SF, S0, S1, S2, S3, REJ, RSTO, RSTR, RSTOS0, RSTRH, SH, SHR, OTH = map(
    STATES.index,
    ("SF", "S0", "S1", "S2", "S3", "REJ", "RSTO", "RSTR", "RSTOS0", "RSTRH", "SH", "SHR", "OTH"),
)

# Why a report is the last. OPEN means that it is not.
OPEN, CLOSED, IDLE, REUSED, EVICTED, FLUSHED = range(6)

SIDE = np.dtype(
    [
        ("packets", np.int64),  # each fragment is one
        ("bytes", np.int64),  # of payload, retransmissions included
        ("ip_bytes", np.int64),
        ("flags", np.uint8),  # every TCP flag it has sent
        ("reset", np.bool_),  # it sent RST before both sides had sent FIN
        ("acked", np.bool_),  # it sent an ACK without SYN, FIN or RST
    ],
    align=True,
)

# Named as KDD99 names them; each stops at 65,535.
CONTENT = np.dtype(
    [
        (name, np.uint16)
        for name in (
            "hot",
            "num_failed_logins",
            "logged_in",
            "num_compromised",
            "root_shell",
            "su_attempted",
            "num_root",
            "num_file_creations",
            "num_shells",
            "num_access_files",
            "is_host_login",
            "is_guest_login",
            "ssh",  # from here on they are not KDD99's
            "ssh_accepted",
            "escalations",  # a user's shell became root's with no `su` and no password
        )
    ]
)

CONNECTION = np.dtype(
    [
        ("first", np.int64),  # first packet, in nanoseconds since the epoch
        ("last", np.int64),  # latest packet; never before `first`
        ("time", np.int64),  # this report; never before `last`
        ("began", np.int64),  # `first` on the meter's clock; never falls from one revision 0 to the next
        ("clock", np.int64),  # `time` on the meter's clock; never falls from one report to the next
        ("src_high", np.int64),  # addresses, as the bits of two big-endian words; IPv4 is ::ffff:a.b.c.d
        ("src_low", np.int64),
        ("dst_high", np.int64),
        ("dst_low", np.int64),
        ("src", SIDE),
        ("dst", SIDE),
        ("new_packets", np.int64),  # both ways, since its previous report
        ("new_ip_bytes", np.int64),
        ("flow_id", np.int64),
        ("revision", np.int32),
        ("slot", np.int32),  # below `max_connections`, and its own until its final report: a place for notes
        ("src_port", np.uint16),  # 0 unless TCP or UDP
        ("dst_port", np.uint16),
        ("urgent", np.uint16),
        ("faults", FAULTS),
        ("content", CONTENT),
        ("protocol", np.uint8),
        ("state", np.int8),  # an index into kdd99.STATES
        ("ending", np.int8),
        ("first_flags", np.uint8),  # of the originator's first TCP packet
        ("icmp_type", np.uint8),  # of the first message
        ("icmp_code", np.uint8),
        ("established", np.bool_),  # TCP got past its handshake, as far as the packets seen prove
        ("unreachable", np.bool_),  # an ICMP "destination unreachable" quoted it
        ("behind", np.int32),  # milliseconds before `clock` at which a flow record that came late belongs
    ],
    align=True,
)


@inline
def is_established(connection: Row) -> bool:
    """Holds from one direction alone too: an ACK after one's own SYN shows that the other side answered."""
    src, dst = connection.src, connection.dst
    if src.acked and (src.flags & SYN or dst.flags & SYN or dst.acked):
        return True
    if dst.acked and dst.flags & SYN:
        return True
    return bool((src.acked or dst.acked) and src.packets + dst.packets > 2 and src.bytes + dst.bytes > 0)


@inline
def state_of(connection: Row) -> int:
    """Zeek's connection state, except that a handshake proved by the originator alone counts as answered."""
    if connection.protocol != TCP:
        return SF
    src, dst = connection.src, connection.dst
    asked, src_closed, dst_closed = src.flags & SYN != 0, src.flags & FIN != 0, dst.flags & FIN != 0
    answered = dst.flags & SYN != 0 or (asked and connection.established)
    if dst.reset:
        if (asked and not answered) or (src.reset and src.bytes + dst.bytes == 0):
            return REJ
        return RSTR if asked or src_closed or src.reset else RSTRH
    if src.reset:
        if answered or dst_closed:
            return RSTO
        return RSTOS0 if asked else OTH
    if src_closed:
        if dst_closed or (answered and dst.packets == 0):
            return SF
        return S2 if answered else SH
    if dst_closed:
        return S3 if asked else SHR
    if asked and answered:
        return S1
    return S0 if asked and dst.packets == 0 else OTH
