"""These tests run the command itself, as separate processes."""

import struct
from contextlib import ExitStack, closing

import pytest

from benchmarks.lab import Host
from tests.sensor.live.conftest import lab
from tests.sensor.live.process import Greywatch
from tests.sensor.shipping.conftest import service

__all__ = ["lab", "service"]


@pytest.fixture
def start(tmp_path):
    with ExitStack() as running:
        yield lambda *words, **options: running.enter_context(closing(Greywatch(tmp_path, *words, **options)))


@pytest.fixture
def write_capture(tmp_path):
    """A pcap file with one UDP connection from each port, 10 ms apart."""

    def write(ports, name="capture.pcap"):
        parts = [struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 65535, 1)]
        client, server = Host(2), Host(1)
        for port in ports:
            frame = client.frame_to(server, port)
            seconds, hundredths = divmod(port, 100)
            parts += [struct.pack("<4I", 1_700_000_000 + seconds, hundredths * 10_000, 42, 42), frame]
        (tmp_path / name).write_bytes(b"".join(parts))
        return tmp_path / name

    return write
