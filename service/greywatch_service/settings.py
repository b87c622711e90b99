"""The service's settings. `greywatch serve` fills them from its options and from GREYWATCH_* variables."""

import math
from dataclasses import dataclass, field, fields
from pathlib import Path

from greywatch.errors import GreywatchError

MB = 1 << 20


@dataclass(frozen=True)
class Settings:
    host: str = "127.0.0.1"
    port: int = 8000
    models: tuple[str, ...] = ()  # empty for all the shipped ones
    device: str = "auto"
    workers: int = 1
    stop_delay: int = 0  # seconds of serving, while not ready, after a signal to stop
    public_url: str | None = None  # where people reach the console, for links in notices

    home_nets: tuple[str, ...] = ()  # empty for the private ranges and each sensor's own addresses
    allow: tuple[str, ...] = ()

    data_dir: Path | None = None
    database: str | None = field(default=None, repr=False)
    retention_days: float = 90
    max_database_mb: int = 4096

    eve_log: Path | None = None
    max_eve_mb: int = 256
    syslog: str | None = None
    webhooks: tuple[str, ...] = field(default=(), repr=False)
    digest_minutes: float = 1440
    max_outbox_mb: int = 64

    send_token: str | None = field(default=None, repr=False)
    read_token: str | None = field(default=None, repr=False)
    admin_token: str | None = field(default=None, repr=False)
    send_token_file: Path | None = None
    read_token_file: Path | None = None
    admin_token_file: Path | None = None
    tls_cert: Path | None = None
    tls_key: Path | None = None  # None when `tls_cert` holds the key too
    tls_client_ca: Path | None = None

    max_body_mb: int = 64
    max_records: int = 1_000_000
    max_queue_mb: int = 256
    max_capture_mb: int = 256
    body_timeout: float = 60.0

    def __post_init__(self) -> None:
        if not self.tls_cert and (self.tls_key or self.tls_client_ca):
            raise GreywatchError("--tls-key and --tls-client-ca need --tls-cert")
        for setting in fields(self):
            value = getattr(self, setting.name)
            if isinstance(value, float) and not math.isfinite(value):
                raise GreywatchError(f"--{setting.name.replace('_', '-')} is {value}; it must be a number")

    @property
    def secrets(self) -> list[str]:
        """Webhooks' addresses, which are their passwords. Tokens are known to `Tokens`."""
        return [webhook.partition("://")[2] for webhook in self.webhooks if webhook.strip("/").count("/") > 2]
