"""The service's tokens: those given, or those it makes for itself, and the roles that each holds."""

import hashlib
import os
import secrets
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path

from greywatch.errors import GreywatchError
from greywatch.paths import data_dir
from greywatch.tokens import checked, is_loopback, read_tokens
from greywatch_service.settings import Settings

SHORTEST = 20
FEWEST_DIFFERENT = 8  # characters


class Role(StrEnum):
    send = "send"
    read = "read"
    admin = "admin"


EVERY_ROLE = frozenset(Role)
NO_ROLE: frozenset[Role] = frozenset()


@dataclass
class Tokens:
    secrets: list[str] = field(default_factory=list, repr=False)
    folder: Path | None = None  # where they are kept, if the service made them
    _roles: dict[bytes, frozenset[Role]] = field(default_factory=dict, repr=False)

    def __bool__(self) -> bool:
        return bool(self._roles)

    def add(self, token: str, role: Role, source: object) -> None:
        is_repetition = token in (token + token)[1:-1]
        if len(token) < SHORTEST or len(set(token)) < FEWEST_DIFFERENT or is_repetition:
            raise GreywatchError(
                f"{source} holds a token that is too easy to guess; it must be {SHORTEST} or more random "
                "characters, as from `openssl rand -hex 32`"
            )
        self.secrets.append(token)
        granted = EVERY_ROLE if role is Role.admin else frozenset({role})
        self._roles[hashlib.sha256(token.encode()).digest()] = self.roles_of(token.encode()) | granted

    def roles_of(self, token: bytes) -> frozenset[Role]:
        """Only digests are compared, so the time taken says nothing of how near a guess was."""
        return self._roles.get(hashlib.sha256(token).digest(), NO_ROLE)

    @property
    def unheld(self) -> frozenset[Role]:
        """The roles that no token has."""
        return EVERY_ROLE.difference(*self._roles.values())


def load_tokens(settings: Settings) -> Tokens:
    """Given tokens replace made ones. Made ones hold on loopback too, which may be behind a proxy by now."""
    tokens = Tokens()
    for token, role, source in _given(settings):
        tokens.add(token, role, source)
    if tokens:
        return tokens
    folder = (settings.data_dir or data_dir()) / "tokens"
    if is_loopback(settings.host) and not any(_is_there(folder / role) for role in Role):
        return tokens
    tokens.folder = folder
    for role in Role:
        path = folder / role
        if not _is_there(path):
            _make(path)
        for token in read_tokens(path, str(path)):
            tokens.add(token, role, path)
    return tokens


def _given(settings: Settings) -> Iterator[tuple[str, Role, object]]:
    for role, token, path in (
        (Role.send, settings.send_token, settings.send_token_file),
        (Role.read, settings.read_token, settings.read_token_file),
        (Role.admin, settings.admin_token, settings.admin_token_file),
    ):
        option = f"--{role}-token"
        if token is not None:
            yield checked(token, option), role, option
        if path:
            for line in read_tokens(path, f"the file that {option}-file names"):
                yield line, role, path


def _is_there(path: Path) -> bool:
    """`Path.exists` says no of a file that it may not look for, which would leave the service open."""
    try:
        path.lstat()
    except FileNotFoundError, NotADirectoryError:
        return False
    except OSError as error:
        raise GreywatchError(
            f"cannot look for tokens in {path.parent}: {error.strerror}; choose another --data-dir"
        ) from None
    return True


def _make(path: Path) -> None:
    """The file appears whole or not at all, and of replicas that share the folder the first one wins."""
    try:
        for folder in (path.parent.parent, path.parent):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile("w", dir=path.parent) as file:  # mode 0600
            print(secrets.token_hex(32), file=file, flush=True)
            os.fsync(file.fileno())
            with suppress(FileExistsError):
                path.hardlink_to(file.name)
    except OSError as error:
        raise GreywatchError(
            f"cannot make tokens in {path.parent}: {error.strerror}; "
            "choose another --data-dir, or give them with --admin-token-file and the like"
        ) from None
