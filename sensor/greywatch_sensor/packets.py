"""A decoded packet, as it passes from the decoder to the connection table, and the meter's counters."""

import numpy as np

from greywatch.jit import Row, inline

SECOND = 1_000_000_000
MILLISECOND = SECOND // 1000

# IP protocols
ICMP, TCP, UDP, ICMPV6 = 1, 6, 17, 58

# TCP flags
FIN, SYN, RST, PSH, ACK, URG = 1, 2, 4, 8, 16, 32

# What a row stands for
TICK = 0  # only the passing of time: a frame that was set aside, or a quiet link
TRAFFIC = 1
UNREACHABLE = 2  # the packet quoted in an ICMP "destination unreachable"
END = 3  # of the input: everything held is to be reported

# An IPv4 address is kept as ::ffff:a.b.c.d, in the low word.
IPV4_MAPPED = 0xFFFF << 32

FAULTS = np.dtype(
    [
        ("total", np.uint16),  # fragments with any of the faults below
        ("overlap", np.uint16),  # covers part of another, as in teardrop
        ("oversize", np.uint16),  # ends past 65,535 bytes, as in ping of death
        ("misshapen", np.uint16),  # not the last, yet no multiple of 8 bytes or too short for the TCP header
    ]
)
MAX_COUNT = 0xFFFF  # where 16-bit counts stop

FRAGMENT = np.dtype(
    [
        ("datagram", np.int64),  # a keyed hash of what its fragments share; 0 in a whole packet
        ("offset", np.int32),
        ("length", np.int32),
        ("header", np.int16),  # bytes of the datagram before its payload; 0 if this fragment does not tell
        ("more", np.bool_),
        ("tunnel", np.bool_),  # the datagram wraps another packet, whose own headers gave the sizes
    ],
    align=True,
)

PACKET = np.dtype(
    [
        ("time", np.int64),  # nanoseconds since the epoch
        ("clock", np.int64),  # nanoseconds on the meter's clock, which never goes back
        ("src_high", np.int64),
        ("src_low", np.int64),
        ("dst_high", np.int64),
        ("dst_low", np.int64),
        ("scope", np.int64),  # tells tunnels apart, and VLANs if asked
        ("fingerprint", np.int64),  # equal in a mirror port's copies
        ("payload_at", np.int64),  # in the block's data
        ("payload_captured", np.int64),
        ("payload", np.int64),  # bytes, by the headers
        ("ip_bytes", np.int64),
        ("sequence", np.int64),
        ("fragment", FRAGMENT),
        ("faults", FAULTS),
        ("count", np.int32),  # packets that the row stands for: fragments can wait for their first
        ("ip_id", np.int32),
        ("src_port", np.int32),  # for ICMP, numbers that pair a query with its reply
        ("dst_port", np.int32),
        ("icmp_id", np.int32),
        ("tag", np.int32),  # the connection table's hash
        ("kind", np.int8),
        ("protocol", np.uint8),
        ("flags", np.uint8),
        ("icmp_type", np.uint8),
        ("icmp_code", np.uint8),
    ],
    align=True,
)

# Every frame adds to `packets` and to exactly one of these.
FATES = ("metered", "undecodable", "non_ip", "duplicates", "ignored")
COUNTERS = np.dtype(
    [
        (name, np.int64)
        for name in (
            "packets",
            *FATES,
            "connections",
            "reports",
            "evictions",  # connections ended early for lack of room
            "fragment_evictions",  # unfinished datagrams given up early for lack of room
            "wild_timestamps",
        )
    ]
)


@inline
def is_icmp(protocol: int) -> bool:
    return (protocol == ICMP) | (protocol == ICMPV6)


@inline
def is_ipv4(high: int, low: int) -> bool:
    return high == 0 and low >> 32 == IPV4_MAPPED >> 32


@inline
def is_group(high: int, low: int) -> bool:
    """A multicast address or 255.255.255.255, which cannot have opened anything."""
    if is_ipv4(high, low):
        return low >> 28 & 0xF == 0xE or low & 0xFFFF_FFFF == 0xFFFF_FFFF
    return high >> 56 & 0xFF == 0xFF


@inline
def add_faults(total: Row, more: Row) -> None:
    total.total = min(total.total + more.total, MAX_COUNT)
    total.overlap = min(total.overlap + more.overlap, MAX_COUNT)
    total.oversize = min(total.oversize + more.oversize, MAX_COUNT)
    total.misshapen = min(total.misshapen + more.misshapen, MAX_COUNT)
