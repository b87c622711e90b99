"""Bearer tokens, as both the service and its sensors read them. No message here quotes one."""

import re
from ipaddress import ip_address
from pathlib import Path

from greywatch.errors import GreywatchError

TOKEN = re.compile(r"[!-~]{1,512}")
LARGEST_FILE = 1 << 16  # characters


def checked(token: str, source: object) -> str:
    token = token.strip()
    if not TOKEN.fullmatch(token):
        raise GreywatchError(f"{source} must hold a token: up to 512 ASCII characters with no space")
    return token


def read_tokens(path: Path, called: str) -> list[str]:
    """One a line, and at least one. A path that fails may be a token, so the error has `called` for it."""
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            text = file.read(LARGEST_FILE + 1)
    except OSError as error:
        raise GreywatchError(f"cannot read {called}: {error.strerror}") from None
    if len(text) > LARGEST_FILE:
        raise GreywatchError(f"{path} is over {LARGEST_FILE >> 10} KB, too large for a file of tokens")
    return [checked(line, path) for line in [line for line in text.splitlines() if line.strip()] or [""]]


def is_loopback(host: str) -> bool:
    """Whether a name or address can only mean this machine, whatever DNS says (RFC 6761, 6.3)."""
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower().removesuffix(".") == "localhost"
