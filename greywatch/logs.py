"""Logging to standard error. A program that runs for months gets a bound on how fast its log can grow."""

import logging
import re
import time
from collections.abc import Iterable

PACKAGES = ("greywatch", "greywatch_sensor", "greywatch_service", "greywatch_training")

# For each place in the code that logs.
BURST = 10  # messages
REFILL_SECONDS = 60.0  # for each one after that

LONGEST_MESSAGE = 1000  # characters
LONGEST_TRACEBACK = 3000
SHORTEST_SECRET = 8  # hiding a shorter one would garble ordinary words, and so give it away
URL_PASSWORD = re.compile(r"(://[^/\s:@]{0,200}:)[^/\s]{1,500}@")


def start_logging() -> None:
    logging.basicConfig(format="%(message)s", level=logging.WARNING)  # httpx names each URL at INFO
    for package in PACKAGES:
        logging.getLogger(package).setLevel(logging.INFO)
    logging.getLogger("matplotlib").setLevel(logging.ERROR)  # it warns of a home where it can keep no cache


def start_daemon_logging(secrets: Iterable[str] = ()) -> None:
    """No code means to log one of `secrets`; this is for what a library's exception may quote."""
    start_logging()
    for handler in logging.getLogger().handlers:
        handler.filters[:] = [Throttle()]
        handler.setFormatter(SafeFormatter(secrets))


class Throttle(logging.Filter):
    """A token bucket for each place, so that a noisy one hides no other."""

    def __init__(self) -> None:
        super().__init__()
        self._places: dict[tuple[str, int], tuple[float, int]] = {}  # when it is full again, and the skipped

    def filter(self, record: logging.LogRecord) -> bool:
        place, now = (record.pathname, record.lineno), time.monotonic()
        full_at, skipped = self._places.get(place, (now, 0))
        if full_at - now > (BURST - 1) * REFILL_SECONDS:
            self._places[place] = full_at, skipped + 1
            return False
        self._places[place] = max(full_at, now) + REFILL_SECONDS, 0
        record.skipped = skipped
        return True


class SafeFormatter(logging.Formatter):
    """A message is one line of bounded length, so text from a request cannot pass for another message."""

    def __init__(self, secrets: Iterable[str]) -> None:
        super().__init__()
        self._secrets = sorted((s for s in secrets if len(s) >= SHORTEST_SECRET), key=len, reverse=True)

    def format(self, record: logging.LogRecord) -> str:
        text = _printable(self._hidden(record.getMessage().strip())[:LONGEST_MESSAGE])
        if skipped := getattr(record, "skipped", 0):
            text += f" ({skipped:,} more like this were left out)"
        if record.exc_info:
            traceback = self._hidden(self.formatException(record.exc_info))[-LONGEST_TRACEBACK:]
            text += "".join(f"\n    {_printable(line)}" for line in traceback.splitlines())
        return text

    def _hidden(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "***")
        return URL_PASSWORD.sub(r"\1***@", text)


def _printable(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)
