"""Community ID version 1 with seed 0: the name that Zeek, Suricata and Wireshark give one and the same flow.

The specification is at https://github.com/corelight/community-id-spec.
"""

import base64
import hashlib
import struct
from ipaddress import ip_address

from greywatch.incidents.incident import Flow

SEED = 0
TRANSPORTS = {"tcp": 6, "udp": 17}
ECHOES = {4: (1, 8, 0), 6: (58, 128, 129)}  # by IP version: protocol, the request's type and the reply's


def community_id(flow: Flow) -> str | None:
    """None where the record does not hold the whole tuple, as for ICMP other than an echo."""
    if flow.src_ip is None or flow.dst_ip is None:
        return None
    source, target = ip_address(flow.src_ip), ip_address(flow.dst_ip)
    if source.version != target.version:
        return None
    if flow.protocol == "icmp" and flow.port_use in ("echo", "echo_reply"):
        protocol, request, reply = ECHOES[source.version]  # the types stand in for ports
        src_port, dst_port = (request, reply) if flow.port_use == "echo" else (reply, request)
    elif flow.protocol in TRANSPORTS and flow.src_port is not None and flow.dst_port is not None:
        protocol, src_port, dst_port = TRANSPORTS[flow.protocol], flow.src_port, flow.dst_port
    else:
        return None
    (low, low_port), (high, high_port) = sorted([(source.packed, src_port), (target.packed, dst_port)])
    content = struct.pack("!H", SEED) + low + high + struct.pack("!BxHH", protocol, low_port, high_port)
    return "1:" + base64.b64encode(hashlib.sha1(content, usedforsecurity=False).digest()).decode()
