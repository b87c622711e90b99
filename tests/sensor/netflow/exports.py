"""Datagrams laid out as Cisco's v5 format, RFC 3954 and RFC 7011 have them, and captures of them."""

import ipaddress
import struct

from scapy.layers.inet import IP, UDP

NOW = 1_700_000_100  # the time of export
UPTIME = 500_000  # milliseconds
REVERSE = 29305
FIN, SYN, RST, PSH, ACK = 1, 2, 4, 8, 16
WHOLE = FIN | SYN | PSH | ACK

# Element or (enterprise, element), and length.
ENDS = {8: 4, 12: 4, 7: 2, 11: 2, 4: 1}
USUAL = ENDS | {2: 4, 1: 4, 6: 1, 152: 8, 153: 8}


def flow(
    start=0.0,
    end=None,
    packets=6,
    size=620,
    flags=WHOLE,
    protocol=6,
    src=("10.0.0.1", 40000),
    dst=("10.0.0.2", 80),
):
    """Values by element. Times are seconds from 100 s before the export."""
    first, last = (round((NOW - 100 + at) * 1000) for at in (start, start + 1.5 if end is None else end))
    values = {8: src[0], 27: src[0], 7: src[1], 12: dst[0], 28: dst[0], 11: dst[1], 4: protocol}
    values |= {2: packets, 1: size, 6: flags, 152: first, 153: last}
    return values | {22: UPTIME - (NOW * 1000 - first), 21: UPTIME - (NOW * 1000 - last)}


def reply(start=0.0, end=None, packets=7, size=5372, src=("10.0.0.2", 80), dst=("10.0.0.1", 40000), **more):
    return flow(start, end, packets, size, src=src, dst=dst, **more)


def field(value, size):
    if size == 0xFFFF:
        return (bytes([len(value)]) if len(value) < 255 else struct.pack(">BH", 255, len(value))) + value
    return (
        ipaddress.ip_address(value).packed
        if isinstance(value, str)
        else (value % (1 << 8 * size)).to_bytes(size)
    )


def a_set(number, body):
    body += bytes(-len(body) % 4)
    return struct.pack(">HH", number, 4 + len(body)) + body


def specifiers(layout):
    return b"".join(
        struct.pack(">HHI", key[1] | 0x8000, size, key[0])
        if isinstance(key, tuple)
        else struct.pack(">HH", key, size)
        for key, size in layout.items()
    )


def template(layout=USUAL, number=256, version=10):
    return a_set(2 * (version == 10), struct.pack(">HH", number, len(layout)) + specifiers(layout))


def options(layout, number=300, version=10):
    """The first field is the scope."""
    counts = (len(layout), 1) if version == 10 else (4, 4 * len(layout) - 4)
    return a_set(3 if version == 10 else 1, struct.pack(">3H", number, *counts) + specifiers(layout))


def data(*records, layout=USUAL, number=256):
    return a_set(
        number,
        b"".join(field(record.get(key, 0), size) for record in records for key, size in layout.items()),
    )


def message(*sets, version=10, domain=0, uptime=UPTIME, now=NOW):
    body = b"".join(sets)
    if version == 9:
        return struct.pack(">HHIIII", 9, len(sets), uptime, now, 0, domain) + body
    return struct.pack(">HHIII", 10, 16 + len(body), now, 0, domain) + body


def whole(*records, layout=USUAL, version=10, **header):
    return message(
        template(layout, version=version), data(*records, layout=layout), version=version, **header
    )


def v5(*records, uptime=UPTIME, sampling=0):
    layout = {
        8: 4,
        12: 4,
        15: 4,
        10: 2,
        14: 2,
        2: 4,
        1: 4,
        22: 4,
        21: 4,
        7: 2,
        11: 2,
        -1: 1,
        6: 1,
        4: 1,
        -2: 9,
    }
    return (
        struct.pack(">HHIIIIHH", 5, len(records), uptime, NOW, 0, 0, 0, sampling)
        + data(*records, layout=layout)[4:]
    )


def sent(datagram, src="192.0.2.1", port=50000):
    return IP(src=src, dst="192.0.2.9") / UDP(sport=port, dport=2055) / datagram


def capture(*packets):
    """Of raw IP, a packet every 20 ms. Bytes are a datagram from the usual exporter."""
    parts = [struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 65535, 101)]
    for number, packet in enumerate(packets):
        frame = bytes(sent(packet) if isinstance(packet, bytes) else packet)
        seconds, ticks = divmod(number, 50)
        parts += [struct.pack("<4I", NOW + seconds, 20_000 * ticks, len(frame), len(frame)), frame]
    return b"".join(parts)
