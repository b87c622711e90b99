"""A sensor's settings and their defaults. It imports little, since `greywatch --help` shows the defaults."""

import ipaddress
import math
import socket
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Any

from greywatch.errors import GreywatchError
from greywatch_sensor.shipping.link import Link

LOOPBACK = "127.0.0.1"
DEFAULT_METRICS = (LOOPBACK, 9587)
LONGEST_NAME = 64

Network = ipaddress.IPv4Network | ipaddress.IPv6Network


class Exports(StrEnum):
    """What becomes of the NetFlow and IPFIX datagrams in a capture."""

    auto = "auto"  # their flows are read, and so is any other traffic
    only = "only"
    ignore = "ignore"  # they are packets like any others


@dataclass(frozen=True)
class SensorSettings:
    url: str = field(repr=False)  # may hold a password
    interfaces: tuple[str, ...] = ()
    files: tuple[Path, ...] = ()
    follow: Path | None = None
    netflow: str | None = None  # [HOST:]PORT
    exporters: tuple[str, ...] = ()  # the networks that may send it; none means any
    name: str = field(default_factory=lambda: socket.gethostname()[:LONGEST_NAME])
    model: str | None = None  # None lets the service pick
    token: str | None = field(default=None, repr=False)
    token_file: Path | None = None
    tls_ca: Path | None = None
    tls_cert: Path | None = None
    tls_key: Path | None = None
    filter: str | None = None
    buffer_mb: int = 128  # for each interface
    key_by_vlan: bool = False
    max_connections: int = 500_000
    duplicate_window: float = 0.01  # seconds
    exports: Exports = Exports.auto
    round_seconds: float = 5.0  # how long a live flow source's records gather, to be put in order
    batch_records: int = 16384
    batch_seconds: float = 0.25
    spool: Path | None = None  # None gives each name, source and service a folder of its own
    spool_mb: int = 1024
    drain_seconds: float = 5.0
    metrics: str | None = None  # [HOST:]PORT or "off"; None is DEFAULT_METRICS, or else a free port

    def __post_init__(self) -> None:
        if sum(map(bool, (self.interfaces, self.files, self.follow, self.netflow))) != 1:
            raise GreywatchError("give one of --interface, --read, --follow and --netflow")
        if self.exporters and not self.netflow:
            raise GreywatchError("--exporter is for --netflow")
        if self.filter and not self.interfaces:
            raise GreywatchError(
                "--filter is for interfaces; for a file, pipe `tcpdump -r FILE -w - FILTER` in"
            )
        if not (0 < len(self.name) <= LONGEST_NAME and self.name.isprintable()):
            raise GreywatchError(f"--name must be 1 to {LONGEST_NAME} printable characters")
        for setting, low, high in (
            ("buffer_mb", 1, 4095),  # the kernel's ring has a 32-bit size
            ("batch_records", 1, 1_000_000),
            ("batch_seconds", 0, 3600),
            ("round_seconds", 0.1, 3600),
            ("spool_mb", 1, math.inf),
            ("drain_seconds", 0, math.inf),
        ):
            value = getattr(self, setting)
            if not low <= value <= high:
                rule = f"{low} or more" if high == math.inf else f"from {low} to {high}"
                raise GreywatchError(f"--{setting.replace('_', '-')} is {value}; it must be {rule}")
        _ = self.link, self.metrics_address, self.exporter_networks, self.netflow and self.netflow_address

    @property
    def link(self) -> Link:
        return Link(
            self.url, self.model, self.token, self.token_file, self.tls_ca, self.tls_cert, self.tls_key
        )

    @property
    def source(self) -> str:
        """Names where the records come from."""
        if self.follow:
            return f"follow-{self.follow.absolute()}"
        if self.netflow:
            return f"netflow-{spell_address(*self.netflow_address)}"
        return "+".join(sorted(set(self.interfaces))) or "read"

    @property
    def metering(self) -> dict[str, Any]:
        """Those that are the meter's."""
        return {
            name: getattr(self, name)
            for name in ("key_by_vlan", "max_connections", "duplicate_window", "exports")
        }

    @property
    def metrics_address(self) -> tuple[str, int] | None:
        if self.metrics is None:
            return DEFAULT_METRICS
        if self.metrics == "off":
            return None
        return _address("--metrics", self.metrics, "PORT, HOST:PORT or off")

    @property
    def netflow_address(self) -> tuple[str, int]:
        return _address("--netflow", self.netflow or "", "PORT or HOST:PORT")

    @property
    def exporter_networks(self) -> list[Network]:
        try:
            return [ipaddress.ip_network(text, strict=False) for text in self.exporters]
        except ValueError as error:
            raise GreywatchError(f"--exporter must be an address or a network: {error}") from None


def spell_address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def _address(option: str, text: str, forms: str) -> tuple[str, int]:
    """On loopback, unless a host is named."""
    host, _, port = text.rpartition(":")
    if not port.isdecimal() or len(port) > 5 or int(port) > 65535:
        raise GreywatchError(f"{option} is {text!r}; it must be {forms}")
    return host.strip("[]") or LOOPBACK, int(port)
