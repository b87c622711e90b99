"""Writes flow logs and captures of NetFlow exports, of generated traffic."""

import struct


def write_exports(datagrams, path):
    """As a raw-IP capture, sent from 192.0.2.1 to 192.0.2.2. Gives their number."""
    count = 0
    with path.open("wb") as file:
        file.write(struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 1 << 16, 101))
        for count, datagram in enumerate(datagrams, 1):
            size = 28 + len(datagram)
            file.write(struct.pack("<4I", *divmod(1_700_000_000_000_000 + 100 * count, 10**6), size, size))
            file.write(
                struct.pack(">BxHH2xBB2xII", 0x45, size, count & 0xFFFF, 64, 17, 0xC0000201, 0xC0000202)
            )
            file.write(struct.pack(">HHH2x", 50000, 2055, size - 20) + datagram)
    return count
