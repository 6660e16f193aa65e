"""Keep other sites out. A page of theirs can make a visitor's browser call this service."""

import ipaddress
import socket
from collections.abc import Sequence

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from mlcl_plugins.files.errors import excerpt

MAX_BODY_BYTES = 20_000

_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
}


class Guard:
    def __init__(self, app: ASGIApp, hosts: Sequence[str]) -> None:
        self._app = app
        self._hosts = {_without_port(host) for host in ("localhost", socket.gethostname(), *hosts)}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        app = self._app
        if scope["type"] == "http" and (refusal := self._refusal(scope)):
            app = JSONResponse({"detail": refusal[1]}, refusal[0])
        await app(scope, receive, send_with_headers)

    def _refusal(self, scope: Scope) -> tuple[int, str] | None:
        headers = Headers(scope=scope)
        host = _without_port(headers.get("host", "localhost"))
        # Another site can point its own name at this machine, and would then be our origin.
        if host not in self._hosts and not _is_address(host):
            return 400, f"the name {excerpt(host)} is not allowed. Give it as --allow-host."
        if scope["method"] in ("POST", "DELETE") and _is_from_elsewhere(headers):
            return 403, "another site may not change the marks."
        if scope["method"] != "POST":
            return None
        if headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
            return 415, "send JSON, with Content-Type: application/json."
        if "transfer-encoding" in headers or not headers.get("content-length", "").isdecimal():
            return 411, "send a Content-Length."
        if int(headers["content-length"]) > MAX_BODY_BYTES:
            return 413, f"the body has more than {MAX_BODY_BYTES:,} bytes."
        return None


def _is_from_elsewhere(headers: Headers) -> bool:
    """Browsers set these headers, and no page can change them. Other clients send neither."""
    if site := headers.get("sec-fetch-site"):
        return site != "same-origin"
    origin = headers.get("origin")
    return origin is not None and origin.partition("://")[2] != headers.get("host")


def _without_port(host: str) -> str:
    return (host[1:].partition("]")[0] if host[:1] == "[" else host.partition(":")[0]).lower()


def _is_address(host: str) -> bool:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return False
    return True
