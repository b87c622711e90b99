"""How a sensor reaches its service. It imports little, since `greywatch --help` loads it."""

from dataclasses import dataclass, field
from pathlib import Path

from greywatch.errors import GreywatchError
from greywatch.tokens import checked, read_tokens


@dataclass(frozen=True)
class Link:
    url: str = field(repr=False)  # may hold a password
    model: str | None = None  # None lets the service pick
    token: str | None = field(default=None, repr=False)
    token_file: Path | None = None
    ca_file: Path | None = None
    cert_file: Path | None = None
    key_file: Path | None = None  # None when `cert_file` holds the key too

    def __post_init__(self) -> None:
        if self.token is not None and self.token_file:
            raise GreywatchError("give --token or --token-file, not both")
        if self.key_file and not self.cert_file:
            raise GreywatchError("--tls-key needs --tls-cert")

    def authorization(self) -> dict[str, str]:
        """The header for the token as it is now. Of several in a file, the first is sent."""
        if self.token_file:
            token, *_ = read_tokens(self.token_file, "the file that --token-file names")
            return {"Authorization": f"Bearer {token}"}
        return {} if self.token is None else {"Authorization": f"Bearer {checked(self.token, '--token')}"}
