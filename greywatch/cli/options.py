"""Options that several commands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer


class RowFormat(StrEnum):
    table = "table"
    csv = "csv"
    jsonl = "jsonl"


class Device(StrEnum):
    auto = "auto"
    cpu = "cpu"
    cuda = "cuda"


def option(metavar: str | None, meaning: str, *names: str, **limits: Any) -> Any:
    return typer.Option(*names, metavar=metavar, help=meaning, **limits)


def setting(name: str, metavar: str | None, meaning: str, **limits: Any) -> Any:
    """An option that is also a variable: --spool-mb is GREYWATCH_SPOOL_MB."""
    variable = "GREYWATCH_" + name.removeprefix("--").replace("-", "_").upper()
    return option(metavar, meaning, name, envvar=variable, **limits)


FormatOption = Annotated[RowFormat, typer.Option("--format", help="How rows are printed.")]
ModelOption = Annotated[str, option("M", "A shipped model's name, or a bundle folder.", "--model")]
SeedOption = Annotated[int, option("N", "The same seed gives the same result.", min=0, max=2**31 - 1)]
DeviceOption = Annotated[Device, setting("--device", None, "Where the model runs; auto prefers a CUDA GPU.")]
HomeNetOption = Annotated[
    list[str] | None,
    setting("--home-net", "NET", "A network of yours; repeatable. By default the private ranges."),
]
AllowOption = Annotated[
    list[str] | None,
    setting("--allow", "RULE", "Flows that raise no incident, as in 10.0.0.5,port=22,class=R2L; repeatable."),
]

EveLogOption = Annotated[
    Path | None,
    setting("--eve-log", "FILE", "A Suricata-style EVE JSON log of incidents; - is standard output."),
]
MaxEveOption = Annotated[int, setting("--max-eve-mb", "MB", "The cap on the EVE log.", min=1)]
SyslogOption = Annotated[
    str | None,
    setting(
        "--syslog",
        "ADDRESS",
        "Where notices go: udp://HOST[:PORT], tcp://HOST[:PORT] or a socket's path; after eve+, as EVE JSON.",
    ),
]
WebhookOption = Annotated[
    list[str] | None,
    setting("--webhook", "URL", "Where notices are posted: URL, slack+URL or alertmanager+URL; repeatable."),
]
PublicUrlOption = Annotated[
    str | None, setting("--public-url", "URL", "Where people reach the console, for links in notices.")
]

TokenOption = Annotated[str | None, setting("--token", "TOKEN", "The service's send token.")]
TokenFileOption = Annotated[
    Path | None, setting("--token-file", "FILE", "Holds the token, which then does not show in `ps`.")
]
TlsCaOption = Annotated[
    Path | None,
    setting("--tls-ca", "PEM", "Who signed the service's certificate. By default the system's CAs."),
]
TlsCertOption = Annotated[
    Path | None, setting("--tls-cert", "PEM", "This sensor's certificate, for a service that asks for one.")
]
TlsKeyOption = Annotated[Path | None, setting("--tls-key", "PEM", "The certificate's private key.")]
