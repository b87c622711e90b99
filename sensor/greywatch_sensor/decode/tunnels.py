"""Tunnel and mirror headers. Each function gives the layer inside, its position and the tunnel's number.

What does not look like the tunnel that its port suggests gives DONE, and stays the outer packet.
"""

from greywatch.jit import Array, Row, inline
from greywatch.machine import be16, be32, u8
from greywatch_sensor.decode.links import ANY_IP, DONE, ETHERNET, IPV4, IPV6, MPLS, PPP
from greywatch_sensor.packets import UDP

IP_IN_IP, IPV6_IN_IP, GRE = 4, 41, 47
VXLAN_PORTS = (4789, 8472)  # IANA's, and Linux's default
GENEVE_PORT, GTP_PORT, TZSP_PORT = 6081, 2152, 37008

_ERSPAN_II, _ERSPAN_III = 0x88BE, 0x22EB
_CARRIED = (IPV4, IPV6, ETHERNET, PPP, *MPLS)
_GRE_CHECKSUM, _GRE_ROUTING, _GRE_KEY, _GRE_SEQUENCE, _GRE_ACK = 0x8000, 0x4000, 0x2000, 0x1000, 0x0080
_MAX_OPTIONS = 32


@inline
def open_tunnel(frame: Array, at: int, packet: Row) -> tuple[int, int, int]:
    """`at` is where the packet's payload starts."""
    if packet.protocol in (IP_IN_IP, IPV6_IN_IP):
        return (IPV4 if packet.protocol == IP_IN_IP else IPV6), at, 0
    if len(frame) - at >= 8:
        if packet.protocol == GRE:
            return _gre(frame, at)
        if packet.protocol == UDP:
            if packet.dst_port in VXLAN_PORTS:
                return _vxlan(frame, at)
            if packet.dst_port == GENEVE_PORT:
                return _geneve(frame, at)
            if packet.dst_port == GTP_PORT:
                return _gtp(frame, at)
            if packet.dst_port == TZSP_PORT:
                return _tzsp(frame, at)
    return DONE, at, 0


@inline
def _vxlan(frame: Array, at: int) -> tuple[int, int, int]:
    valid = u8(frame, at) & 0x7F == 0x08 and u8(frame, at + 7) == 0  # the top bit is group policy
    return (ETHERNET if valid else DONE), at + 8, be32(frame, at + 4) >> 8


@inline
def _geneve(frame: Array, at: int) -> tuple[int, int, int]:
    version, option_words, layer = u8(frame, at) >> 6, u8(frame, at) & 0x3F, be16(frame, at + 2)
    valid = version == 0 and layer in _CARRIED
    return (layer if valid else DONE), at + 8 + 4 * option_words, be32(frame, at + 4) >> 8


@inline
def _gtp(frame: Array, at: int) -> tuple[int, int, int]:
    """Its tunnel identifier differs by direction, so it is not used."""
    flags = u8(frame, at)
    if be16(frame, at) & 0xF0FF != 0x30FF:  # version 1, user data
        return DONE, at, 0
    at += 12 if flags & 7 else 8
    for _ in range(_MAX_OPTIONS):
        if len(frame) <= at:
            break
        if not flags & 4 or not u8(frame, at - 1):  # each header ends with the type of the next
            return ANY_IP, at, 0
        at += 4 * u8(frame, at)
    return DONE, at, 0


@inline
def _tzsp(frame: Array, at: int) -> tuple[int, int, int]:
    if be32(frame, at) & 0xFFFEFFFF != 0x01000001:  # version 1, received or sent, Ethernet
        return DONE, at, 0
    at += 4
    for _ in range(_MAX_OPTIONS):
        if len(frame) - at < 2:
            break
        tag = u8(frame, at)
        if tag == 1:  # the end of the tags; 0 is padding
            return ETHERNET, at + 1, 0
        at += 2 + u8(frame, at + 1) if tag else 1
    return DONE, at, 0


@inline
def _gre(frame: Array, at: int) -> tuple[int, int, int]:
    flags, layer = be16(frame, at), be16(frame, at + 2)
    version = flags & 7
    key_at = at + (8 if flags & _GRE_CHECKSUM else 4)
    inner = key_at + (4 if flags & _GRE_KEY else 0) + (4 if flags & _GRE_SEQUENCE else 0)
    if version == 1 and flags & _GRE_ACK:
        inner += 4
    if version > 1 or flags & _GRE_ROUTING or len(frame) - inner < 12:
        return DONE, at, 0
    if layer == _ERSPAN_II and not flags & _GRE_SEQUENCE:  # type I, which has no header
        return ETHERNET, inner, 0
    if layer in (_ERSPAN_II, _ERSPAN_III):
        return _erspan(frame, inner, layer)
    # Version 1 is PPTP, whose key differs by direction.
    key = be32(frame, key_at) if flags & _GRE_KEY and version == 0 else 0
    return (layer if layer in _CARRIED else DONE), inner, key


@inline
def _erspan(frame: Array, at: int, layer: int) -> tuple[int, int, int]:
    session = be16(frame, at + 2) & 0x3FF
    if layer == _ERSPAN_II:
        return ETHERNET, at + 8, session
    has_subheader = u8(frame, at + 11) & 1
    return ETHERNET, at + (20 if has_subheader else 12), session
