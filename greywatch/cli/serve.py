"""`greywatch serve`."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated

from greywatch.cli.options import (
    AllowOption,
    Device,
    DeviceOption,
    EveLogOption,
    HomeNetOption,
    MaxEveOption,
    PublicUrlOption,
    SyslogOption,
    WebhookOption,
    setting,
)
from greywatch_service.settings import Settings

TOKEN_FILE = "A file of {} tokens, one a line. Unlike an option, it does not show in `ps`."


def serve(
    host: Annotated[str, setting("--host", "ADDRESS", "The address to listen on.")] = Settings.host,
    port: Annotated[
        int, setting("--port", "N", "The port; 0 takes a free one.", min=0, max=65535)
    ] = Settings.port,
    model: Annotated[
        list[Path] | None,
        setting(
            "--model",
            "M",
            "A shipped name or a bundle folder; repeatable, and the first is the default. "
            "With none, the shipped ones are served.",
            path_type=str,
        ),
    ] = None,
    device: DeviceOption = Device.auto,
    workers: Annotated[
        int, setting("--workers", "N", "Processes; up to one a core.", min=1)
    ] = Settings.workers,
    stop_delay: Annotated[
        int, setting("--stop-delay", "S", "How long to serve on, not ready, after SIGTERM.", min=0)
    ] = Settings.stop_delay,
    data_dir: Annotated[
        Path | None,
        setting(
            "--data-dir",
            "DIR",
            "Holds the database and made tokens. By default greywatch in $XDG_DATA_HOME or ~/.local/share.",
        ),
    ] = None,
    database: Annotated[
        str | None,
        setting("--database", "URL", "A PostgreSQL or SQLite URL. By default SQLite in --data-dir."),
    ] = None,
    retention_days: Annotated[
        float, setting("--retention-days", "DAYS", "How long incidents are kept.", min=0.001)
    ] = Settings.retention_days,
    max_database_mb: Annotated[
        int, setting("--max-database-mb", "MB", "The cap on the database.", min=1)
    ] = Settings.max_database_mb,
    home_net: HomeNetOption = None,
    allow: AllowOption = None,
    eve_log: EveLogOption = None,
    max_eve_mb: MaxEveOption = Settings.max_eve_mb,
    syslog: SyslogOption = None,
    webhook: WebhookOption = None,
    digest_minutes: Annotated[
        float, setting("--digest-minutes", "MINUTES", "How often low incidents are summed up.", min=0.001)
    ] = Settings.digest_minutes,
    max_outbox_mb: Annotated[
        int, setting("--max-outbox-mb", "MB", "The cap on undelivered notices.", min=1)
    ] = Settings.max_outbox_mb,
    public_url: PublicUrlOption = None,
    send_token: Annotated[str | None, setting("--send-token", "TOKEN", "For sensors: posts records.")] = None,
    read_token: Annotated[
        str | None, setting("--read-token", "TOKEN", "For people and Prometheus: changes nothing.")
    ] = None,
    admin_token: Annotated[str | None, setting("--admin-token", "TOKEN", "May do everything.")] = None,
    send_token_file: Annotated[
        Path | None, setting("--send-token-file", "FILE", TOKEN_FILE.format("send"))
    ] = None,
    read_token_file: Annotated[
        Path | None, setting("--read-token-file", "FILE", TOKEN_FILE.format("read"))
    ] = None,
    admin_token_file: Annotated[
        Path | None, setting("--admin-token-file", "FILE", TOKEN_FILE.format("admin"))
    ] = None,
    tls_cert: Annotated[
        Path | None, setting("--tls-cert", "PEM", "Serves HTTPS with this certificate chain.")
    ] = None,
    tls_key: Annotated[Path | None, setting("--tls-key", "PEM", "The certificate's private key.")] = None,
    tls_client_ca: Annotated[
        Path | None, setting("--tls-client-ca", "PEM", "Clients must show a certificate that this CA signed.")
    ] = None,
    max_body_mb: Annotated[
        int, setting("--max-body-mb", "MB", "The largest body, after decompression.", min=1)
    ] = Settings.max_body_mb,
    max_records: Annotated[
        int, setting("--max-records", "N", "The most records in a body.", min=1)
    ] = Settings.max_records,
    max_queue_mb: Annotated[
        int, setting("--max-queue-mb", "MB", "What a worker's requests may hold in all before 503.", min=1)
    ] = Settings.max_queue_mb,
    max_capture_mb: Annotated[
        int, setting("--max-capture-mb", "MB", "The largest capture that the console analyses.", min=1)
    ] = Settings.max_capture_mb,
    body_timeout: Annotated[
        float, setting("--body-timeout", "S", "Seconds a body may take to arrive.", min=0.1)
    ] = Settings.body_timeout,
) -> None:
    """Run the HTTP service."""
    settings = Settings(
        host=host,
        port=port,
        models=tuple(map(str, model or ())),
        device=device.value,
        workers=workers,
        stop_delay=stop_delay,
        data_dir=data_dir,
        database=database,
        home_nets=tuple(home_net or ()),
        allow=tuple(allow or ()),
        webhooks=tuple(webhook or ()),
        retention_days=retention_days,
        max_database_mb=max_database_mb,
        eve_log=eve_log,
        max_eve_mb=max_eve_mb,
        syslog=syslog,
        digest_minutes=digest_minutes,
        max_outbox_mb=max_outbox_mb,
        public_url=public_url,
        send_token=send_token,
        read_token=read_token,
        admin_token=admin_token,
        send_token_file=send_token_file,
        read_token_file=read_token_file,
        admin_token_file=admin_token_file,
        tls_cert=tls_cert,
        tls_key=tls_key,
        tls_client_ca=tls_client_ca,
        max_capture_mb=max_capture_mb,
        max_body_mb=max_body_mb,
        max_records=max_records,
        max_queue_mb=max_queue_mb,
        body_timeout=body_timeout,
    )

    from greywatch_sensor.live.stop import Interrupted
    from greywatch_service.signals import handling_signals

    with handling_signals() as signals, suppress(Interrupted):
        with signals.stop.interruptible():
            from greywatch_service.daemon import run_service
        run_service(settings, signals)
