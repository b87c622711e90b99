"""Runs softflowd on a capture, and saves what it exports to a loopback socket as another capture."""

import struct
import subprocess
import tempfile
from pathlib import Path

from greywatch_sensor.netflow.listener import Listener

VERSIONS = {"v5": ("-v", "5"), "v9": ("-v", "9", "-6"), "IPFIX": ("-v", "10", "-6")}


def plain_pcap(frames, path):
    """softflowd reads one link type, uncompressed."""
    data, index = frames
    link = int(index["link"][0])
    with path.open("wb") as file:
        file.write(struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 1 << 18, link))
        for offset, captured, length, time, _ in index[index["link"] == link].tolist():
            file.write(struct.pack("<4I", *divmod(time // 1000, 10**6), captured, length))
            file.write(data[offset : offset + captured])


def send(capture, port, *options):
    """False if softflowd cannot read the capture. `-a` keeps the packets' dates."""
    with tempfile.TemporaryDirectory() as folder:
        command = ["softflowd", "-d", "-a", "-r", Path(capture).name, "-n", f"127.0.0.1:{port}", "-c", "none"]
        command += ["-p", f"{folder}/pid", *options]
        return not subprocess.run(
            command, cwd=Path(capture).parent, capture_output=True, timeout=120
        ).returncode


def export(capture, out, *options):
    """Gives the number of datagrams."""
    listener = Listener("127.0.0.1", 0)
    send(capture, listener.port, *options)
    listener.close()
    assert not listener.dropped, "the socket's buffer is too small; raise net.core.rmem_max"
    return write_exports((datagram for datagram, *_ in listener.take(1 << 30)), out)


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
