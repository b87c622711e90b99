"""A sensor's settings and their defaults. It imports little, since `greywatch --help` shows the defaults."""

import math
import socket
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from greywatch.errors import GreywatchError

DEFAULT_METRICS = ("127.0.0.1", 9587)
LONGEST_NAME = 64


@dataclass(frozen=True)
class SensorSettings:
    url: str = field(repr=False)  # may hold a password
    interfaces: tuple[str, ...] = ()
    files: tuple[Path, ...] = ()
    name: str = field(default_factory=lambda: socket.gethostname()[:LONGEST_NAME])
    model: str | None = None  # None lets the service pick
    filter: str | None = None
    buffer_mb: int = 128  # for each interface
    key_by_vlan: bool = False
    max_connections: int | None = None  # None, here and below, keeps the meter's own default
    duplicate_window: float | None = None
    batch_records: int = 16384
    batch_seconds: float = 0.25
    spool: Path | None = None  # None gives each name, source and service a folder of its own
    spool_mb: int = 1024
    drain_seconds: float = 5.0
    metrics: str | None = (
        None  # [HOST:]PORT or "off"; None is DEFAULT_METRICS, or a free port if that is taken
    )

    def __post_init__(self) -> None:
        if bool(self.interfaces) == bool(self.files):
            raise GreywatchError("give either --interface or --read")
        if self.filter and self.files:
            raise GreywatchError(
                "--filter is for interfaces; for a file, pipe `tcpdump -r FILE -w - FILTER` in"
            )
        if not (0 < len(self.name) <= LONGEST_NAME and self.name.isprintable()):
            raise GreywatchError(f"--name must be 1 to {LONGEST_NAME} printable characters")
        for setting, low, high in (
            ("buffer_mb", 1, 4095),  # the kernel's ring has a 32-bit size
            ("batch_records", 1, 1_000_000),
            ("batch_seconds", 0, 3600),
            ("spool_mb", 1, math.inf),
            ("drain_seconds", 0, math.inf),
        ):
            value = getattr(self, setting)
            if not low <= value <= high:
                rule = f"{low} or more" if high == math.inf else f"from {low} to {high}"
                raise GreywatchError(f"--{setting.replace('_', '-')} is {value}; it must be {rule}")
        _ = self.metrics_address

    @property
    def source(self) -> str:
        """Names where the records come from."""
        return "+".join(sorted(set(self.interfaces))) or "read"

    @property
    def metering(self) -> dict[str, Any]:
        """The meter's settings that were given."""
        given = {name: getattr(self, name) for name in ("key_by_vlan", "max_connections", "duplicate_window")}
        return {name: value for name, value in given.items() if value is not None}

    @property
    def metrics_address(self) -> tuple[str, int] | None:
        if self.metrics is None:
            return DEFAULT_METRICS
        if self.metrics == "off":
            return None
        host, _, port = self.metrics.rpartition(":")
        if not port.isdecimal() or int(port) > 65535:
            raise GreywatchError(f"--metrics is {self.metrics!r}; it must be PORT, HOST:PORT or off")
        return host.strip("[]") or DEFAULT_METRICS[0], int(port)
