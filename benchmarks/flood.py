"""Writes a flood from forged addresses to a capture. It is a file only; nothing is sent."""

import struct
from pathlib import Path

import numpy as np

FILE_HEADER = struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 262144, 1)
START = 1_700_000_000 * 10**6  # microseconds


def write_flood(path: Path, packets: int = 20_000_000, rate: int = 1_000_000) -> None:
    """SYNs to one server from random addresses and ports."""
    ethernet = bytes(12) + b"\x08\x00"
    ip = struct.pack(">BBHHHBBH4B4B", 0x45, 0, 40, 0, 0, 64, 6, 0, 0, 0, 0, 0, 192, 0, 2, 1)
    tcp = struct.pack(">HHIIBBHHH", 0, 80, 0, 0, 0x50, 2, 1024, 0, 0)
    template = np.frombuffer(struct.pack("<IIII", 0, 0, 54, 54) + ethernet + ip + tcp, np.uint8)
    random = np.random.default_rng(0)
    with path.open("wb") as file:
        file.write(FILE_HEADER)
        for first in range(0, packets, 500_000):
            times = START + np.arange(first, min(first + 500_000, packets)) * 10**6 // rate
            rows = np.tile(template, (len(times), 1))
            rows[:, :8] = np.stack(np.divmod(times, 10**6), axis=1).astype("<u4").view(np.uint8)
            for at, size in ((34, 2), (42, 4), (50, 2), (54, 4)):  # identifier, source, its port, sequence
                rows[:, at : at + size] = random.integers(0, 256, (len(times), size), np.uint8)
            file.write(rows.data)
