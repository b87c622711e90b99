"""Checks the settings of the outputs, and makes the receivers that they name."""

import re
from collections import Counter

from greywatch.errors import GreywatchError
from greywatch_service.outputs.eve_log import EveLog
from greywatch_service.outputs.receiver import Receiver
from greywatch_service.outputs.syslog import Syslog
from greywatch_service.outputs.webhooks import Webhook
from greywatch_service.settings import MB, Settings

CONSOLE = re.compile(r"https?://[^\s/?#@<>|]+(/[^\s?#<>|]*)?")


def receivers_of(settings: Settings) -> dict[str, Receiver]:
    """By name: the kind, and from the second of a kind its number. A corrected URL thus keeps its queue."""
    receivers: list[Receiver] = []
    if settings.eve_log is not None:
        receivers.append(EveLog(settings.eve_log, settings.max_eve_mb * MB))
    if settings.syslog is not None:
        receivers.append(Syslog(settings.syslog))
    receivers += map(Webhook, dict.fromkeys(settings.webhooks))
    named: dict[str, Receiver] = {}
    kinds: Counter[str] = Counter()
    for receiver in receivers:
        kinds[receiver.kind] += 1
        number = kinds[receiver.kind]
        named[receiver.kind if number == 1 else f"{receiver.kind}-{number}"] = receiver
    return named


def console_url(settings: Settings) -> str | None:
    if settings.public_url is None:
        return None
    if not CONSOLE.fullmatch(settings.public_url):
        raise GreywatchError(
            "--public-url must be the console's address with no password or query, "
            "such as https://greywatch.example.org"
        )
    return settings.public_url.rstrip("/")
