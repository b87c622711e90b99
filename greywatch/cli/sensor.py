"""`greywatch sensor` and `greywatch resend`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from greywatch.cli.options import (
    TlsCaOption,
    TlsCertOption,
    TlsKeyOption,
    TokenFileOption,
    TokenOption,
    setting,
)
from greywatch.cli.traffic import ExportsOption, KeyByVlanOption
from greywatch.errors import GreywatchError
from greywatch_sensor.settings import DEFAULT_METRICS
from greywatch_sensor.settings import SensorSettings as Defaults
from greywatch_sensor.shipping.link import Link

Url = Annotated[str, setting("--url", "URL", "The service, such as http://127.0.0.1:8000.")]
Model = Annotated[str | None, setting("--model", "NAME", "One of the service's models. By default it picks.")]


def sensor(
    url: Url,
    more: Annotated[list[str] | None, typer.Argument(hidden=True, metavar="MORE")] = None,
    interface: Annotated[
        list[str] | None, setting("--interface", "IF...", "Interfaces to listen on.")
    ] = None,
    read: Annotated[
        list[Path] | None,
        setting("--read", "FILE...", "Captures or flow logs to read; - is standard input."),
    ] = None,
    follow: Annotated[
        Path | None, setting("--follow", "LOG", "A Zeek conn.log or Suricata EVE log to follow.")
    ] = None,
    netflow: Annotated[
        str | None,
        setting("--netflow", "[HOST:]PORT", "Collect NetFlow and IPFIX over UDP; on loopback by default."),
    ] = None,
    exporter: Annotated[
        list[str] | None, setting("--exporter", "NET", "Take NetFlow from these addresses only; repeatable.")
    ] = None,
    name: Annotated[
        str | None, setting("--name", "NAME", "Marks each record. By default the host's.")
    ] = None,
    model: Model = None,
    token: TokenOption = None,
    token_file: TokenFileOption = None,
    tls_ca: TlsCaOption = None,
    tls_cert: TlsCertOption = None,
    tls_key: TlsKeyOption = None,
    capture_filter: Annotated[str | None, setting("--filter", "BPF", "A filter in tcpdump's syntax.")] = None,
    buffer_mb: Annotated[int, setting("--buffer-mb", "MB", "Each interface's ring.")] = Defaults.buffer_mb,
    key_by_vlan: KeyByVlanOption = Defaults.key_by_vlan,
    max_connections: Annotated[
        int, setting("--max-connections", "N", "The cap on connections tracked at once.")
    ] = Defaults.max_connections,
    duplicate_window: Annotated[
        float, setting("--duplicate-window", "S", "How soon an identical packet is a mirror's copy.")
    ] = Defaults.duplicate_window,
    exports: ExportsOption = Defaults.exports,
    round_seconds: Annotated[
        float,
        setting("--round-seconds", "S", "How long followed or collected flows gather, to be put in order."),
    ] = Defaults.round_seconds,
    batch_records: Annotated[
        int, setting("--batch-records", "N", "The most records in a request.")
    ] = Defaults.batch_records,
    batch_seconds: Annotated[
        float, setting("--batch-seconds", "S", "How long live records gather for a request.")
    ] = Defaults.batch_seconds,
    spool: Annotated[Path | None, setting("--spool", "DIR", "Where batches wait for the service.")] = None,
    spool_mb: Annotated[int, setting("--spool-mb", "MB", "The cap on the spool.")] = Defaults.spool_mb,
    drain_seconds: Annotated[
        float, setting("--drain-seconds", "S", "How long to go on sending after a signal to stop.")
    ] = Defaults.drain_seconds,
    metrics: Annotated[
        str | None,
        setting(
            "--metrics", "[HOST:]PORT", "Serves /metrics, or off. By default {}:{}.".format(*DEFAULT_METRICS)
        ),
    ] = None,
) -> None:
    """Stream flow records from interfaces, files, a growing log or NetFlow to a service.

    MORE are further interfaces or files, after one --interface or --read.
    """
    interfaces, files = list(interface or ()), list(read or ())
    if more:
        if len(interfaces) + len(files) != 1:
            raise GreywatchError(f"{more[0]!r} must follow a single --interface or --read")
        if files:
            files += map(Path, more)
        else:
            interfaces += more
    named: dict[str, Any] = {} if name is None else {"name": name}
    settings = Defaults(
        url=url,
        interfaces=tuple(interfaces),
        files=tuple(files),
        follow=follow,
        netflow=netflow,
        exporters=tuple(exporter or ()),
        model=model,
        token=token,
        token_file=token_file,
        tls_ca=tls_ca,
        tls_cert=tls_cert,
        tls_key=tls_key,
        filter=capture_filter,
        buffer_mb=buffer_mb,
        key_by_vlan=key_by_vlan,
        max_connections=max_connections,
        duplicate_window=duplicate_window,
        exports=exports,
        round_seconds=round_seconds,
        batch_records=batch_records,
        batch_seconds=batch_seconds,
        spool=spool,
        spool_mb=spool_mb,
        drain_seconds=drain_seconds,
        metrics=metrics,
        **named,
    )

    from prometheus_client import CollectorRegistry

    from greywatch_sensor.daemon import run_sensor
    from greywatch_sensor.live.stop import stop_on_signals

    with stop_on_signals() as stop:
        complete = run_sensor(settings, CollectorRegistry(), stop)
    if not complete:
        raise typer.Exit(128 + stop.signal if stop.signal else 1)


def resend(
    spool: Annotated[Path, typer.Argument(metavar="SPOOL", help="A sensor's spool folder.")],
    url: Url,
    model: Model = None,
    token: TokenOption = None,
    token_file: TokenFileOption = None,
    tls_ca: TlsCaOption = None,
    tls_cert: TlsCertOption = None,
    tls_key: TlsKeyOption = None,
) -> None:
    """Send the batches that a sensor set aside or left behind."""
    from contextlib import closing

    from greywatch_sensor.shipping.client import Client
    from greywatch_sensor.shipping.resend import resend as resend_spool

    with closing(Client(Link(url, model, token, token_file, tls_ca, tls_cert, tls_key))) as client:
        tally = resend_spool(spool, client)
    typer.echo(f"{tally.delivered:,} records delivered, {tally.rejected:,} refused and kept", err=True)
    if tally.rejected:
        raise typer.Exit(1)
