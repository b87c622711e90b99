"""Posts notices to a URL. The URL is a secret, so no part of it is in any error."""

import logging
from collections.abc import Sequence
from importlib.metadata import version

import httpx
import msgspec

from greywatch.errors import GreywatchError, without_errno
from greywatch_sensor.shipping.client import retry_after_seconds
from greywatch_service.outputs import payloads
from greywatch_service.outputs.notices import Notice
from greywatch_service.outputs.receiver import DeliveryError

logging.getLogger("httpx").setLevel(logging.WARNING)  # below that it logs each request's URL

PAYLOADS = {"webhook": payloads.plain, "slack": payloads.slack, "alertmanager": payloads.alertmanager}
SLACK_HOSTS = ("hooks.slack.com", "hooks.slack-gov.com")
ALERTS_PATH = "/api/v2/alerts"
REFUSALS = (400, 413, 415, 422)
TIMEOUT = httpx.Timeout(10, connect=5)
UNPROXIED = dict.fromkeys(("all://localhost", "all://127.0.0.1", "all://[::1]"))


class Webhook:
    is_log, batch = False, 1

    def __init__(self, setting: str) -> None:
        self.kind, self._url = _parse(setting)
        headers = {"Content-Type": "application/json", "User-Agent": f"greywatch/{version('greywatch')}"}
        try:
            self._http = httpx.Client(
                headers=headers,
                timeout=TIMEOUT,
                follow_redirects=False,
                mounts=UNPROXIED,
                limits=httpx.Limits(max_keepalive_connections=0),  # notices are rare, so nothing stays open
            )
        except ValueError, ImportError, httpx.InvalidURL:
            raise GreywatchError(
                "webhooks cannot use the proxy in HTTPS_PROXY, HTTP_PROXY or ALL_PROXY; give an http:// one"
            ) from None

    def send(self, notices: Sequence[Notice]) -> None:
        (notice,) = notices
        body, headers = msgspec.json.encode(PAYLOADS[self.kind](notice)), {"Idempotency-Key": notice.id}
        try:
            # The answer's body is left unread: it may be endless, or quote the URL.
            with self._http.stream("POST", self._url, content=body, headers=headers) as answer:
                status, wait = answer.status_code, answer.headers.get("Retry-After", "")
        except httpx.HTTPError as error:
            raise DeliveryError(self._reason(error)) from None
        if not answer.is_success:
            reason = f"it answered {status} {httpx.codes.get_reason_phrase(status)}".rstrip()
            reason += ", and redirects are not followed" * answer.is_redirect
            raise DeliveryError(reason, retry_after_seconds(wait), status in REFUSALS)

    def _reason(self, error: httpx.HTTPError) -> str:
        if isinstance(error, httpx.TimeoutException):
            return "it did not answer in time"
        if isinstance(error, httpx.NetworkError):  # the system's or OpenSSL's words, which may name the host
            return without_errno(error).replace(self._url.raw_host.decode(), "HOST") or "the connection broke"
        if isinstance(error, httpx.ProxyError):
            return "the proxy would not connect to it"
        return "it gave no HTTP answer"


def _parse(setting: str) -> tuple[str, httpx.URL]:
    prefix, plus, rest = setting.partition("+")
    kind, address = (prefix, rest) if plus and prefix in PAYLOADS else (None, setting)
    try:
        url = httpx.URL(address.strip())
        usable = url.scheme in ("http", "https") and url.host.encode("idna") and 0 < (url.port or 80) < 65536
    except httpx.InvalidURL, ValueError:
        usable = False
    if not usable:
        raise GreywatchError("--webhook must be an http(s) URL, alone or after slack+ or alertmanager+")
    is_alerts = url.path.endswith(ALERTS_PATH)
    if kind is None:
        kind = "slack" if url.host in SLACK_HOSTS else "alertmanager" if is_alerts else "webhook"
    if kind == "alertmanager" and not is_alerts:
        url = url.copy_with(path=url.path.rstrip("/") + ALERTS_PATH)
    return kind, url
