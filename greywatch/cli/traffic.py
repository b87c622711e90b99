"""The options of the commands that read traffic."""

from typing import Annotated

import typer

from greywatch.cli.options import setting
from greywatch_sensor.settings import Exports

FilesArgument = Annotated[
    list[str],
    typer.Argument(
        metavar="FILE", help="Captures, Zeek conn.logs or Suricata EVE logs; - is standard input."
    ),
]
KeyByVlanOption = Annotated[
    bool, setting("--key-by-vlan", None, "Keep equal addresses in different VLANs apart.")
]
ExportsOption = Annotated[
    Exports,
    setting("--exports", None, "NetFlow in a capture: read beside other traffic, alone, or not at all."),
]
