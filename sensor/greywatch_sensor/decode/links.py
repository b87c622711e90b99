"""The headers below IP. Each function takes a position and gives the next layer and its position.

A layer is named by its EtherType, or by one of the numbers here that no EtherType has.
"""

from greywatch.jit import Array, inline
from greywatch.machine import be16, u8

DONE, NOT_IP, MALFORMED = -1, -2, -3
ANY_IP, LLC = 0x10000, 0x10001

IPV4, IPV6, ETHERNET, PPP, PPPOE = 0x0800, 0x86DD, 0x6558, 0x880B, 0x8864
VLANS = (0x8100, 0x88A8, 0x9100, 0x9200)
MPLS = (0x8847, 0x8848)

LINK_ETHERNET, LINK_PPPOE, LINK_SLL, LINK_SLL2 = 1, 51, 113, 276
LINKS_LOOPBACK = (0, 108)
LINKS_PPP = (9, 50)
LINKS_RAW = (101, 12, 14, 228, 229)  # 12 and 14 are what some systems write for 101
READABLE_LINKS = (LINK_ETHERNET, LINK_PPPOE, LINK_SLL, LINK_SLL2, *LINKS_LOOPBACK, *LINKS_PPP, *LINKS_RAW)

_MAX_8023_LENGTH = 1500


@inline
def first_layer(frame: Array, link: int) -> tuple[int, int]:
    if link == LINK_ETHERNET:
        return ETHERNET, 0
    if link == LINK_SLL and len(frame) >= 16:
        return be16(frame, 14), 16
    if link == LINK_SLL2 and len(frame) >= 20:
        return be16(frame, 0), 20
    if link in LINKS_RAW:
        return ANY_IP, 0
    if link in LINKS_LOOPBACK and len(frame) > 4:
        # Each system numbers the address families its own way, so the packet's version is the surer sign.
        return (ANY_IP if u8(frame, 4) >> 4 in (4, 6) else NOT_IP), 4
    if link in LINKS_PPP:
        return PPP, 0
    return (PPPOE if link == LINK_PPPOE else MALFORMED), 0


@inline
def next_layer(frame: Array, layer: int, at: int) -> tuple[int, int]:
    left = len(frame) - at
    if layer == ETHERNET:
        return (_ether_type(frame, at + 12) if left >= 14 else MALFORMED), at + 14
    if layer in VLANS:
        return (_ether_type(frame, at + 2) if left >= 4 else MALFORMED), at + 4
    if layer in MPLS:
        return _mpls(frame, at)
    if layer == PPPOE:
        return PPP, at + 6
    if layer == PPP:
        return _ppp(frame, at)
    if layer == LLC and left >= 8 and be16(frame, at) == 0xAAAA and be16(frame, at + 4) == 0:  # SNAP
        return be16(frame, at + 6), at + 8
    if layer == ANY_IP:
        return (_ip_version(frame, at) if left >= 1 else MALFORMED), at
    return NOT_IP, at


@inline
def _ether_type(frame: Array, at: int) -> int:
    value = be16(frame, at)
    return value if value > _MAX_8023_LENGTH else LLC


@inline
def _ip_version(frame: Array, at: int) -> int:
    return IPV6 if u8(frame, at) >> 4 == 6 else IPV4


@inline
def _mpls(frame: Array, at: int) -> tuple[int, int]:
    if len(frame) - at < 5:
        return MALFORMED, at
    if not u8(frame, at + 2) & 1:  # not yet the bottom of the stack
        return MPLS[0], at + 4
    # MPLS does not name what it carries. A first nibble of 0 is a pseudowire's control word.
    nibble = u8(frame, at + 4) >> 4
    if nibble == 0:
        return ETHERNET, at + 8
    return (ANY_IP if nibble in (4, 6) else ETHERNET), at + 4


@inline
def _ppp(frame: Array, at: int) -> tuple[int, int]:
    if len(frame) - at < 4:
        return MALFORMED, at
    if be16(frame, at) == 0xFF03:  # HDLC's address and control bytes
        at += 2
    size = 1 if u8(frame, at) & 1 else 2  # a protocol number can be compressed to its odd byte
    protocol = u8(frame, at) if size == 1 else be16(frame, at)
    if protocol in (0x21, 0x57):
        return ANY_IP, at + size
    return (MPLS[0] if protocol == 0x0281 else NOT_IP), at + size
