"""The highest loss-free rate of interface -> sensor -> service -> store, and of `tcpdump -w`.

    sudo python benchmarks/live_loss.py FOLDER [--traffic short bulk] [--rates PACKETS_A_SECOND...]

One core sends TCP connections over a veth pair between two test hosts. All that is measured shares one other
core, and gets a ring of the same size. FOLDER takes a few GB for a while.

A rate is loss-free if every packet reaches the meter and the store counts every connection, or if every
packet reaches tcpdump's file. Neither may be more than LAG behind when the last is sent, so that a ring or a
spool does not pass for speed.
"""

import argparse
import ctypes
import os
import re
import signal
import socket
import struct
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import httpx
import numpy as np
from lab import open_lab
from processes import GREYWATCH, LOAD_CORE, SERVER_CORE, megabytes, serving
from prometheus_client.parser import text_string_to_metric_families

from greywatch_sensor.settings import DEFAULT_METRICS, SensorSettings

FIN, SYN, RST, ACK = 0x01, 0x02, 0x04, 0x10
OUT, BACK = 0, 1
OPEN = [(OUT, SYN, 0), (BACK, SYN | ACK, 0), (OUT, ACK, 0)]
CLOSE = [(OUT, FIN | ACK, 0), (BACK, FIN | ACK, 0), (OUT, ACK, 0)]
REFUSED = [(OUT, SYN, 0), (BACK, RST | ACK, 0)]
EXCHANGE = [*OPEN, (OUT, ACK, 80), (BACK, ACK, 300), (OUT, ACK, 0), *CLOSE]
DOWNLOAD = [*OPEN, (OUT, ACK, 200), *[(BACK, ACK, 1460), (BACK, ACK, 1460), (OUT, ACK, 0)] * 11, *CLOSE]
# Dialogues of (direction, flags, payload bytes), and how many connections have each. They are sent over and
# over, and each has ended by the time that its ports come round again.
TRAFFIC = {"short": [(REFUSED, 360_000), (EXCHANGE, 60_000)], "bulk": [(DOWNLOAD, 10_000)]}
SERVER_PORTS = (80, 443, 22, 25, 8080, 3306, 445, 993)
STAGGER = 50  # connections that start between one packet of a connection and its next

SOL_PACKET, QDISC_BYPASS = 263, 20  # <linux/if_packet.h>
BURST = 256  # packets in one system call

SECONDS = 6  # of sending, in each trial
HALVINGS = 3  # of the range of rates, if the sender's top speed is too much
LAG = 0.5  # seconds
REPORTING = 1.35  # seconds that an idle sensor may hold a connection: its first report, the ring and a batch
PATIENCE = 3.0  # seconds after the last packet

HEADER = (
    "| traffic | receiver | packets/s | connections/s | lost | behind | CPU | peak MB |\n"
    "| --- | --- | ---: | ---: | ---: | ---: | ---: | ---: |"
)


class Sent(NamedTuple):
    packets: int
    connections: int
    rate: float  # packets a second
    at_top_speed: bool


class Trial(NamedTuple):
    sent: Sent
    lost: float  # the share of packets, or of connections if that is more
    behind: float  # seconds
    cpu: float  # the share of a core
    megabytes: list[float]  # of each process

    @property
    def is_loss_free(self):
        return not self.lost and self.behind <= LAG

    def row(self, traffic, receiver):
        sent = self.sent
        rate = f"{sent.rate:,.0f}" + " (the sender's limit)" * sent.at_top_speed
        cells = [traffic, receiver, rate, f"{sent.rate * sent.connections / sent.packets:,.0f}"]
        cells += [f"{self.lost:.2%}" if self.lost else "0", f"{self.behind:.1f} s", f"{self.cpu:.0%}"]
        return f"| {' | '.join(cells)} | {' + '.join(f'{size:,.0f}' for size in self.megabytes)} |"


class Traffic:
    """Interleaved TCP connections between the two hosts. With no checksums, their own stacks stay silent."""

    def __init__(self, lab, kinds):
        self._far = lab.far
        dialogues = [dialogue for dialogue, count in kinds for _ in range(count)]
        hosts, packets = (lab.far, lab.near), []
        for number, pick in enumerate(np.random.default_rng(0).permutation(len(dialogues)).tolist()):
            ports, sequence = (1024 + number % 64_000, SERVER_PORTS[number // 64_000]), [number, number]
            for step, (side, flags, size) in enumerate(dialogues[pick]):
                ends = ports[side], ports[1 - side], sequence[side], sequence[1 - side]
                segment = struct.pack("!HHIIBBHI", *ends, 0x50, flags, 512, 0) + b"x" * size
                sequence[side] += size + bool(flags & (SYN | FIN))
                frame = hosts[side].ip_frame(hosts[1 - side], 6, segment, identification=step)
                packets.append((number + step * STAGGER, step == 0, frame))
        packets.sort(key=lambda packet: packet[0])
        self._begun = np.cumsum([0, *(is_first for _, is_first, _ in packets)])
        self._data = np.frombuffer(b"".join(frame for *_, frame in packets), np.uint8)
        sizes = np.array([len(frame) for *_, frame in packets])
        self._vectors = np.column_stack([self._data.ctypes.data + sizes.cumsum() - sizes, sizes])  # iovecs
        self._messages = np.zeros((len(sizes), 8), np.int64)  # struct mmsghdr, on a 64-bit machine
        self._messages[:, 2] = self._vectors.ctypes.data + self._vectors.strides[0] * np.arange(len(sizes))
        self._messages[:, 3] = 1

    def send(self, rate):
        """Rate 0 is as fast as it will go."""
        with ThreadPoolExecutor(1) as thread:
            packets = thread.submit(self._send, rate).result()
        loops, rest = divmod(packets, len(self._messages))
        return Sent(packets, int(loops * self._begun[-1] + self._begun[rest]), packets / SECONDS, not rate)

    def _send(self, rate):
        """With sendmmsg, which the socket module lacks. tcpreplay makes a system call for each packet."""
        os.sched_setaffinity(0, [int(LOAD_CORE)])
        sendmmsg, packets = ctypes.CDLL(None, use_errno=True).sendmmsg, 0
        with self._far.inside(), socket.socket(socket.AF_PACKET, socket.SOCK_RAW, 0) as sender:
            sender.setsockopt(SOL_PACKET, QDISC_BYPASS, 1)
            sender.bind(("wire0", 0))
            started = time.monotonic()
            while (elapsed := time.monotonic() - started) < SECONDS:
                if rate and packets > rate * elapsed:
                    continue
                burst = self._messages[packets % len(self._messages) :][:BURST]
                if (count := sendmmsg(sender.fileno(), burst.ctypes, len(burst), 0)) < 0:
                    raise OSError(ctypes.get_errno(), "sendmmsg failed")
                packets += count
        return packets


@contextmanager
def listening(command):
    """Runs a receiver on SERVER_CORE, from when it says that it is listening."""
    pinned = ["taskset", "-c", SERVER_CORE, *map(str, command)]
    with subprocess.Popen(pinned, stderr=subprocess.PIPE, text=True) as process:
        try:
            said = []
            while "listening on" not in (line := process.stderr.readline()):
                said.append(line)
                if not line:
                    raise SystemExit(f"{command} did not start: {''.join(said)}")
            yield process
        finally:
            process.kill()


def cpu_seconds(*pids):
    stats = (Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split() for pid in pids)
    return sum(int(stat[11]) + int(stat[12]) for stat in stats) / os.sysconf("SC_CLK_TCK")


def try_tcpdump(traffic, rate, folder):
    ring = SensorSettings.buffer_mb << 10
    with listening(
        ["tcpdump", "-i", "wire0", "-B", ring, "-Z", "root", "-w", folder / "out.pcap"]
    ) as tcpdump:

        def captured():
            tcpdump.send_signal(signal.SIGUSR1)
            return int(re.search(r"(\d+) packets? captured", tcpdump.stderr.readline())[1])

        idle = cpu_seconds(tcpdump.pid)
        sent = traffic.send(rate)
        behind = (sent.packets - captured()) / sent.rate
        lost = shortfall(captured, sent.packets)
        return Trial(
            sent, lost, behind, (cpu_seconds(tcpdump.pid) - idle) / SECONDS, [megabytes(tcpdump.pid)]
        )


@contextmanager
def sensing(folder, *options):
    """A service with these options and a store in the folder, and a sensor that sends to it."""
    with serving(
        [*GREYWATCH, "serve", "--device", "cpu", "--data-dir", folder / "store", *options]
    ) as service:
        sensor = [*GREYWATCH, "sensor", "--interface", "wire0", "--url", service.url]
        with listening([*sensor, "--spool", folder / "spool"]) as process:
            yield service, process


def try_greywatch(traffic, rate, folder):
    with sensing(folder) as (service, sensor), httpx.Client(trust_env=False, timeout=30) as client:

        def total(url, name):
            families = text_string_to_metric_families(client.get(f"{url}/metrics").text)
            return sum(
                sample.value for family in families for sample in family.samples if sample.name == name
            )

        def stored():
            return total(service.url, "greywatch_flows_total")  # it counts what the store has committed

        def metered():
            return total("http://{}:{}".format(*DEFAULT_METRICS), "greywatch_sensor_metered_total")

        pids = sensor.pid, service.pid
        idle = cpu_seconds(*pids)
        sent = traffic.send(rate)
        behind = max((1 - stored() / sent.connections) * SECONDS - REPORTING, 0)
        lost = max(shortfall(stored, sent.connections), shortfall(metered, sent.packets))
        return Trial(sent, lost, behind, (cpu_seconds(*pids) - idle) / SECONDS, list(map(megabytes, pids)))


def shortfall(count, expected):
    """The share by which a growing count ends up off."""
    deadline = time.monotonic() + PATIENCE
    while (reached := count()) < expected and time.monotonic() < deadline:
        time.sleep(0.25)
    return abs(1 - reached / expected)


RECEIVERS = {"sensor, service and store": try_greywatch, "`tcpdump -w`": try_tcpdump}


def highest(trial):
    """The fastest loss-free trial, or else the slowest that was tried."""
    latest = trial(0)
    if latest.is_loss_free:
        return latest
    best, low, high = None, 0, latest.sent.rate
    for _ in range(HALVINGS):
        latest = trial(rate := round((low + high) / 2))
        best, low, high = (latest, rate, high) if latest.is_loss_free else (best, low, rate)
    return best or latest


def print_rates(folder, kinds=tuple(TRAFFIC), rates=()):
    """Prints a table of each receiver's highest loss-free rate, or of these `rates`."""
    print(HEADER)
    with open_lab() as lab, lab.near.inside():
        for kind in kinds:
            traffic = Traffic(lab, TRAFFIC[kind])
            for name, receive in RECEIVERS.items():

                def trial(rate, receive=receive, traffic=traffic):
                    with tempfile.TemporaryDirectory(dir=folder) as scratch:
                        return receive(traffic, rate, Path(scratch))

                for result in map(trial, rates) if rates else [highest(trial)]:
                    print(result.row(kind, name), flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--traffic", nargs="+", choices=TRAFFIC, default=list(TRAFFIC))
    parser.add_argument("--rates", type=int, nargs="+", default=(), help="try only these; 0 is top speed")
    options = parser.parse_args()
    print_rates(options.folder.absolute(), options.traffic, options.rates)


if __name__ == "__main__":
    main()
