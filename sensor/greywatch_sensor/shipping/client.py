"""Posts batches and heartbeats to the service, and says what its answer means for them."""

import logging
import socket
import time
from contextlib import suppress
from email.utils import parsedate_to_datetime
from enum import Enum, auto
from typing import Any, NamedTuple

import httpx

from greywatch.errors import GreywatchError, without_errno
from greywatch.tls import client_context
from greywatch.tokens import is_loopback
from greywatch_sensor.shipping.batches import Batch
from greywatch_sensor.shipping.link import Link

log = logging.getLogger(__name__)

ARROW_STREAM = "application/vnd.apache.arrow.stream"
INVALID_STATUSES = (400, 415, 422)
DENIED_STATUSES = (401, 403)
TIMEOUT = httpx.Timeout(60, connect=5)
HEARTBEAT_TIMEOUT = httpx.Timeout(3)


class Outcome(Enum):
    COUNTED = auto()
    TOO_LARGE = auto()
    INVALID = auto()
    RETRY = auto()


class Answer(NamedTuple):
    outcome: Outcome
    reason: str = ""
    retry_after: float = 0.0  # seconds


class Client:
    """Safe to share between threads."""

    def __init__(self, link: Link) -> None:
        self._link = link
        parsed = _parse(link.url)
        base = parsed.copy_with(path=parsed.path.rstrip("/").removesuffix("/classify") or "/", fragment=None)
        auth = (base.username, base.password) if base.userinfo else None
        base = base.copy_with(userinfo=b"")
        self.address = str(base.copy_with(query=None)).rstrip("/")  # fit for logs: no credentials
        self._heartbeats = base.copy_with(path=f"{base.path.rstrip('/')}/heartbeat")
        self._target = base.copy_with(path=f"{base.path.rstrip('/')}/classify")
        if link.model:
            self._target = self._target.copy_set_param("model", link.model)

        self._authorization = link.authorization()
        if auth and self._authorization:
            raise GreywatchError("a request carries a token or the password in --url, not both; drop one")
        secure = base.scheme == "https"
        if not secure and (link.ca_file or link.cert_file):
            raise GreywatchError("--tls-ca and --tls-cert need an https:// address in --url")
        if not secure and self._authorization and not is_loopback(base.host):
            log.warning("the token goes to %s unencrypted; an https:// address protects it", self.address)
        tls = client_context(link.ca_file, link.cert_file, link.key_file) if secure else True
        # Naming the transport turns off HTTP_PROXY, which would send records to a host nobody chose for them.
        self._http = httpx.Client(transport=httpx.HTTPTransport(tls), auth=auth, timeout=TIMEOUT)

    def endpoints(self) -> frozenset[tuple[str, int]]:
        """The addresses and port that requests may go to; none while the name does not resolve."""
        port = self._target.port or (443 if self._target.scheme == "https" else 80)
        try:
            found = socket.getaddrinfo(self._target.raw_host, port, type=socket.SOCK_STREAM)
        except OSError:
            return frozenset()
        # A service's own "any address", pasted into --url, is reached over loopback.
        reached = {"0.0.0.0": "127.0.0.1", "::": "::1"}
        addresses = (str(address[0]).partition("%")[0] for *_, address in found)
        return frozenset((reached.get(address, address), port) for address in addresses)

    def post(self, batch: Batch) -> Answer:
        headers = {
            "Content-Type": ARROW_STREAM,
            "Content-Encoding": "zstd",
            "Accept": ARROW_STREAM,
            "Idempotency-Key": batch.key,
        }
        try:
            response = self._http.post(
                self._target, content=batch.body, headers=headers | self._authorization
            )
        except (httpx.HTTPError, OSError) as error:
            return Answer(Outcome.RETRY, self._explained(error))
        status = response.status_code
        # Only the service's own word removes a batch: a login page says 200 too, and a proxy 400.
        if status == 200:
            if response.headers.get("Content-Type", "").startswith(ARROW_STREAM):
                return Answer(Outcome.COUNTED)
            return Answer(Outcome.RETRY, "the answer is not a Greywatch service's; check --url")
        detail = _detail(response)
        reason = f"{status} {detail or httpx.codes.get_reason_phrase(status)}"
        if status in DENIED_STATUSES:
            return Answer(Outcome.RETRY, f"{reason}; {self._renew_token()}")
        if status in INVALID_STATUSES and detail:
            return Answer(Outcome.INVALID, reason)
        # Records are all about one size, so refusing a single one is a fault of the limit, not of the record.
        if status == 413 and batch.records > 1:
            return Answer(Outcome.TOO_LARGE, reason)
        return Answer(Outcome.RETRY, reason, retry_after_seconds(response.headers.get("Retry-After", "")))

    def beat(self, heartbeat: dict[str, Any]) -> bool:
        """Whether the service took it."""
        try:
            response = self._http.post(
                self._heartbeats, json=heartbeat, headers=self._authorization, timeout=HEARTBEAT_TIMEOUT
            )
        except httpx.HTTPError, OSError:
            return False
        if response.status_code in DENIED_STATUSES:
            self._renew_token()
        return response.is_success

    def close(self) -> None:
        self._http.close()

    def _explained(self, error: Exception) -> str:
        reason = without_errno(error) or type(error).__name__
        if self._target.scheme != "https":
            return reason
        if "CERTIFICATE_VERIFY_FAILED" in reason:
            return f"{reason}; --tls-ca names who signed the service's certificate"
        # In TLS 1.3 a server that wants a certificate, or another one, just hangs up after the handshake.
        if isinstance(error, httpx.ReadError | httpx.RemoteProtocolError):
            return f"{reason.rstrip('.')}; if this lasts, the service may want a --tls-cert that it trusts"
        return reason

    def _renew_token(self) -> str:
        """Reads the token's file again, so that mending it needs no restart. Says what to mend."""
        with suppress(GreywatchError):
            self._authorization = self._link.authorization()
        if self._link.token_file:
            return f"put the service's send token in {self._link.token_file}"
        return "give the service's send token with --token-file or --token"


def _parse(url: str) -> httpx.URL:
    try:
        parsed = httpx.URL(url)
        if parsed.scheme in ("http", "https") and parsed.host and 0 < (parsed.port or 80) < 65536:
            return parsed
    except httpx.InvalidURL, ValueError:
        pass
    # The URL itself is left out, since it may hold a password.
    raise GreywatchError("--url must be the service's address, such as http://127.0.0.1:8000")


def _detail(response: httpx.Response) -> str:
    try:
        detail = str(response.json()["detail"])
    except ValueError, KeyError, TypeError:
        return ""
    return "".join(character if character.isprintable() else " " for character in detail[:300])


def retry_after_seconds(retry_after: str) -> float:
    """Retry-After is a number of seconds or a date (RFC 9110, 10.2.3)."""
    if retry_after.isdecimal():
        return float(retry_after)
    try:
        return max(0.0, parsedate_to_datetime(retry_after).timestamp() - time.time())
    except ValueError, OverflowError:
        return 0.0
