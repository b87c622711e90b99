"""Times a live attack from its launch to its incident at /incidents. It needs root, iproute2 and nmap.

    python benchmarks/detect_latency.py [--model live] [--rounds 3]

A sensor and a service with default settings run in one network namespace, and the attacker in another.
Neither has a way out. The clock runs from before the attacker's first packet until a poll shows the incident.
"""

import argparse
import socket
import subprocess
import tempfile
import threading
import time
from contextlib import ExitStack
from pathlib import Path

import httpx
from lab import open_lab
from live_loss import sensing
from scapy.layers.inet import IP, TCP

PATIENCE = 8  # seconds
POLL_SECONDS = 0.02
FLOOD_RATE, FLOOD_SECONDS = 2000, 3


def scan(lab):
    command = ["nmap", "-sS", "-Pn", "-n", "-T4", "--send-ip", "--host-timeout", "5s", lab.near.address()]
    subprocess.run([*lab.far.prefix, *command], stdout=subprocess.DEVNULL, check=True)


def flood(lab):
    """SYNs to one port from the attacker's own address. The kernel fills in the IP header."""
    header = IP(src=lab.far.address(), dst=lab.near.address())
    template = bytes(header / TCP(sport=0, dport=80))[20:]
    with lab.far.inside(), socket.socket(socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_TCP) as sender:
        started = time.monotonic()
        for number in range(FLOOD_RATE * FLOOD_SECONDS):
            # The window gives up what the port adds, which keeps the checksum right.
            window = int.from_bytes(template[14:16]) - (1024 + number)
            segment = (1024 + number).to_bytes(2) + template[2:14] + window.to_bytes(2) + template[16:]
            sender.sendto(segment, (lab.near.address(), 0))
            time.sleep(max(started + number / FLOOD_RATE - time.monotonic(), 0))


def measure(attack, model):
    with ExitStack() as stack:
        lab, home = stack.enter_context(open_lab()), stack.enter_context(tempfile.TemporaryDirectory())
        stack.enter_context(lab.near.inside())
        stack.enter_context(socket.create_server((lab.near.address(), 80)))
        (url, *_), _ = stack.enter_context(sensing(Path(home), "--model", model))
        client = stack.enter_context(httpx.Client(trust_env=False))

        attacker = threading.Thread(target=attack, args=[lab])
        started = time.monotonic()
        attacker.start()
        stack.callback(attacker.join)
        while time.monotonic() - started < PATIENCE:
            if found := client.get(f"{url}/incidents").json()["incidents"]:
                return f"{time.monotonic() - started:.2f} s, {found[0]['label']}: {found[0]['summary']}"
            time.sleep(POLL_SECONDS)
        return f"no incident in {PATIENCE} s"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--model", default="live")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    for attack in (scan, flood):
        for _ in range(arguments.rounds):
            print(f"{attack.__name__}: {measure(attack, arguments.model)}", flush=True)


if __name__ == "__main__":
    main()
