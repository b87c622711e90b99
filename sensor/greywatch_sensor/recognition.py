"""Tells a capture or a flow log by its first bytes, decompressed. It loads none of the sensor's libraries."""

import re
import struct
from typing import Literal

MAGIC_BYTES = 12  # enough to tell a capture

# By magic number: nanoseconds in a tick, and bytes in a record's header. The last is Kuznetzov's variant.
_PCAP_VARIANTS = {0xA1B2C3D4: (1000, 16), 0xA1B23C4D: (1, 16), 0xA1B2CD34: (1000, 24)}
PCAP_MAGICS = {
    struct.pack(order + "I", magic): (order == ">", *variant)
    for magic, variant in _PCAP_VARIANTS.items()
    for order in "<>"
}
PCAPNG_MAGIC = b"\n\r\r\n"
PCAPNG_BYTE_ORDERS = {b"\x1a\x2b\x3c\x4d": ">", b"\x4d\x3c\x2b\x1a": "<"}

_LOG = re.compile(rb'(?P<zeek>#separator |id[._]orig_h)|"event_type"\s*:')
_RECORDS = re.compile(rb"protocol_type|port_use")  # a model's fields, which may have a log's beside them


def is_capture(head: bytes) -> bool:
    """Whether they are those of pcap or pcapng. Four are enough."""
    if head[:4] == PCAPNG_MAGIC:
        return len(head) < MAGIC_BYTES or head[8:MAGIC_BYTES] in PCAPNG_BYTE_ORDERS
    return head[:4] in PCAP_MAGICS


def writer_of(text: bytes) -> Literal["Zeek", "Suricata"] | None:
    sign = _LOG.search(text)
    return None if sign is None else "Zeek" if sign["zeek"] else "Suricata"


def is_traffic(head: bytes) -> bool:
    """Give it 64 kB, since a log may start with lines that tell nothing."""
    return is_capture(head) or (writer_of(head) is not None and not _RECORDS.search(head))
