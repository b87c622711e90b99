"""Two test hosts, each a network namespace with no way out, joined by veth pairs."""

import os
import secrets
import shutil
import socket
import struct
import subprocess
from contextlib import contextmanager
from pathlib import Path


class UnavailableError(Exception):
    pass


class Host:
    """On the link `wire<n>` it holds 10.77.<n>.<number> and the MAC address 02:00:00:00:<n>:<number>."""

    def __init__(self, number):
        self.number = number
        self.namespace = f"greywatch-{secrets.token_hex(4)}"
        self.prefix = ["ip", "netns", "exec", self.namespace]

    def address(self, wire=0):
        return f"10.77.{wire}.{self.number}"

    def mac(self, wire=0):
        return bytes([2, 0, 0, 0, wire, self.number])

    def ip(self, command):
        return subprocess.check_output(["ip", "-n", self.namespace, *command.split()], text=True)

    @contextmanager
    def inside(self):
        """Moves the calling thread here. A socket stays where it was made."""
        with (
            Path("/proc/thread-self/ns/net").open() as home,
            Path("/run/netns", self.namespace).open() as here,
        ):
            os.setns(here, os.CLONE_NEWNET)
            try:
                yield
            finally:
                os.setns(home, os.CLONE_NEWNET)

    def ip_frame(self, other, protocol, content, *, identification, wire=0, tag=b""):
        """With no IP checksum, so the other host drops it in silence."""
        addresses = socket.inet_aton(self.address(wire)) + socket.inet_aton(other.address(wire))
        ip = struct.pack("!BBHHHBBH", 0x45, 0, 20 + len(content), identification, 0, 64, protocol, 0)
        return other.mac(wire) + self.mac(wire) + tag + b"\x08\x00" + ip + addresses + content

    def frame_to(self, other, source_port, *, payload=b"", **link):
        """A UDP datagram to the discard port."""
        udp = struct.pack("!HHHH", source_port, 9, 8 + len(payload), 0) + payload
        return self.ip_frame(other, socket.IPPROTO_UDP, udp, identification=source_port, **link)

    def send(self, frames, wire=0):
        with self.inside(), socket.socket(socket.AF_PACKET, socket.SOCK_RAW, 0) as sender:
            sender.bind((f"wire{wire}", 0))
            for frame in frames:
                sender.send(frame)


class Lab:
    def __init__(self):
        self.near, self.far = Host(1), Host(2)

    def connect(self, wire):
        """The link is silent: neither IPv6 nor ARP has anything to say on it."""
        name = f"wire{wire}"
        self.near.ip(f"link add name {name} type veth peer name {name} netns {self.far.namespace}")
        for host, other in ((self.near, self.far), (self.far, self.near)):
            host.ip(f"link set dev {name} address {host.mac(wire).hex(':')} addrgenmode none")
            host.ip(f"address add {host.address(wire)}/24 dev {name}")
            host.ip(f"link set dev {name} up")
            host.ip(f"neighbour add {other.address(wire)} lladdr {other.mac(wire).hex(':')} dev {name}")


@contextmanager
def open_lab():
    if not shutil.which("ip") or os.geteuid():
        raise UnavailableError("test hosts need root and iproute2")
    lab = Lab()
    try:
        for host in (lab.near, lab.far):
            made = subprocess.run(["ip", "netns", "add", host.namespace], capture_output=True, text=True)
            if made.returncode:
                raise UnavailableError(f"cannot make a network namespace: {made.stderr.strip()}")
            host.ip("link set dev lo up")
        lab.connect(0)
        yield lab
    finally:
        for host in (lab.near, lab.far):
            subprocess.run(["ip", "netns", "delete", host.namespace], capture_output=True)
