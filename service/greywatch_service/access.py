"""Decides who may do what, from a request's head alone: a refused request's body is never taken in."""

import logging
import re
from collections.abc import Awaitable, Callable
from functools import lru_cache

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from greywatch.tokens import is_loopback
from greywatch_service.refusals import NO_SNIFFING, Reason, Refusal
from greywatch_service.tokens import EVERY_ROLE, NO_ROLE, Role, Tokens

log = logging.getLogger(__name__)

PROBES = ("/healthz", "/readyz")
NEVER_REFUSED = (*PROBES, "/metrics")  # for overload
# The same for everybody. They have to load before a browser can be asked for a token.
PAGES = ("/", "/docs", "/openapi.json", "/favicon.ico")
PAGE_FOLDERS = ("/console/", "/docs/")
POSTS = {"/classify": Role.send, "/heartbeat": Role.send, "/analyze": Role.read}

PROXY_HEADERS = frozenset(
    b"forwarded via x-forwarded-for x-forwarded-host x-forwarded-proto x-forwarded-port x-forwarded-server "
    b"x-real-ip x-client-ip true-client-ip cf-connecting-ip x-envoy-external-address".split()
)
HOST = re.compile(rb"(?:\[([0-9a-fA-F:.]+)\]|([\w.]+))(?::\d{1,5})?")

# A route's own header of the same name stands.
SECURITY_HEADERS = (
    NO_SNIFFING,
    (b"content-security-policy", b"default-src 'none'; frame-ancestors 'none'"),
    (b"x-frame-options", b"DENY"),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"referrer-policy", b"same-origin"),
    (b"cache-control", b"no-store"),
)

Headers = dict[bytes, bytes]


def roles_for(method: str, path: str) -> frozenset[Role]:
    """The roles of which a request needs one; none for what is open."""
    if method not in ("GET", "HEAD"):
        return frozenset({POSTS.get(path, Role.admin) if method == "POST" else Role.admin})
    if path in PROBES or path in PAGES or path.startswith(PAGE_FOLDERS):
        return NO_ROLE
    return EVERY_ROLE if path == "/whoami" else frozenset({Role.read})


class Gate:
    """The outermost layer. It leaves the caller's roles in the scope, where `Request.auth` finds them.

    POST /classify goes straight to `classify`, past the router and its layers, which it has no use for.
    """

    def __init__(
        self, app: ASGIApp, classify: ASGIApp, tokens: Tokens, on_refusal: Callable[[Reason], None]
    ) -> None:
        self._app, self._classify, self._on_refusal = app, classify, on_refusal
        self._tokens = tokens or None

    def __call__(self, scope: Scope, receive: Receive, send: Send) -> Awaitable[None]:
        if scope["type"] == "lifespan":
            return self._app(scope, receive, send)
        method, path = scope.get("method", ""), scope["path"]
        try:
            scope["auth"] = self._admit(scope, method, path)
        except Refusal as refusal:
            self._on_refusal(refusal.reason)
            log.warning("refused a request from %s: %s", (scope.get("client") or "?")[0], refusal)
            return refusal.send(send)
        if path == "/classify" and method == "POST":
            return self._classify(scope, receive, send)
        return self._app(scope, receive, _with_security_headers(send))

    def _admit(self, scope: Scope, method: str, path: str) -> frozenset[Role]:
        headers: Headers = dict(scope["headers"])
        if self._tokens is None:
            if path not in PROBES:
                _check_local(scope, headers)
                _check_page(scope, headers)
            return EVERY_ROLE
        # A browser never attaches a bearer token by itself, so here Host and Origin do not matter.
        scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
        is_bearer = scheme.lower() == b"bearer"
        held = self._tokens.roles_of(token.strip()) if is_bearer else NO_ROLE
        needed = roles_for(method, path)
        if not needed or not needed.isdisjoint(held):
            return held
        if held:
            raise Refusal(Reason.forbidden, f"this needs the {min(needed)} token, which that one is not")
        problem = "the token is not one of this service's" if is_bearer else "a token is needed"
        raise Refusal(Reason.unauthorized, f'{problem}; send it as "Authorization: Bearer TOKEN"')


def _check_local(scope: Scope, headers: Headers) -> None:
    peer = scope.get("client")
    if not peer or not _is_local_peer(peer[0]):
        problem = "this one comes from another address"
    elif not _is_local_host(headers.get(b"host", b"")):  # a web page whose name was rebound to 127.0.0.1
        problem = "this one's Host is not localhost or a loopback address"
    elif not PROXY_HEADERS.isdisjoint(headers):
        problem = "this one came through a proxy"
    elif scope["http_version"] == "1.0":  # the only mark that a bare `proxy_pass` of nginx leaves
        problem = "this one is HTTP/1.0, as from a proxy"
    else:
        return
    raise Refusal(
        Reason.forbidden,
        f"without tokens only local requests are served, and {problem}; start the service with tokens",
    )


def _check_page(scope: Scope, headers: Headers) -> None:
    """Any page can post a form, whatever the route's Content-Type, so the browser's own word decides."""
    origin, site = headers.get(b"origin"), headers.get(b"sec-fetch-site")
    if origin is None and site is None:
        return
    is_own = origin in (None, b"%s://%s" % (scope["scheme"].encode(), headers[b"host"]))
    is_followed_link = scope.get("method") == "GET" and headers.get(b"sec-fetch-dest") == b"document"
    if not is_own or not (site in (None, b"same-origin", b"none") or is_followed_link):
        raise Refusal(Reason.forbidden, "a web page from another origin may not use this service")


_is_local_peer = lru_cache(64)(is_loopback)


@lru_cache(64)
def _is_local_host(host: bytes) -> bool:
    match = HOST.fullmatch(host)
    return bool(match and is_loopback((match[1] or match[2]).decode()))


def _with_security_headers(send: Send) -> Send:
    def send_secured(message: Message) -> Awaitable[None]:
        if message["type"] == "http.response.start":
            own = list(message.get("headers", ()))
            names = {name for name, _ in own}
            message["headers"] = own + [header for header in SECURITY_HEADERS if header[0] not in names]
        return send(message)

    return send_secured
