"""What a request must pass before its body is read as JSON."""

import re
from hmac import compare_digest
from ipaddress import ip_address
from typing import Any

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from recbole_ext.server.bodies import MOST_BYTES

_OPEN = ("/health", "/docs", "/openapi.json")
_TOO_LARGE = f"The body has more than {MOST_BYTES:,} bytes. Split the request."


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


class Guard:
    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self._app, self._token = app, token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        if refusal := self._refusal(scope["path"], Headers(scope=scope)):
            return await refusal(scope, receive, send)
        body, message = bytearray(), dict[str, Any](more_body=True)
        while message.get("more_body"):
            if (message := dict(await receive()))["type"] == "http.disconnect":
                return None
            body += message.get("body", b"")
            # A body that comes in chunks has not said how large it is.
            if len(body) > MOST_BYTES:
                return await _reply(413, _TOO_LARGE)(scope, receive, send)
        unread: list[Message] = [{"type": "http.request", "body": bytes(body)}]

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        return await self._app(scope, replay, send)

    def _refusal(self, path: str, headers: Headers) -> JSONResponse | None:
        if self._token is None:
            # A web page could otherwise reach this port through a name of its own that points here.
            if not is_loopback(re.sub(r":\d+$", "", headers.get("host", "localhost"))):
                return _reply(403, "With no token, the server answers only as localhost. Give it a token.")
        elif path not in _OPEN:
            scheme, _, given = headers.get("authorization", "").partition(" ")
            if scheme.lower() != "bearer" or not compare_digest(given.strip().encode(), self._token.encode()):
                refusal = _reply(401, "Send the server's token in the header `Authorization: Bearer TOKEN`.")
                refusal.headers["WWW-Authenticate"] = "Bearer"
                return refusal
        return _reply(413, _TOO_LARGE) if int(headers.get("content-length", 0)) > MOST_BYTES else None


def _reply(status: int, message: str) -> JSONResponse:
    return JSONResponse({"detail": message}, status)
