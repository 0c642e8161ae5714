"""What a request must pass before its body is read as JSON, and the memory that clients may hold."""

import re
from asyncio import CancelledError
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from hmac import compare_digest
from ipaddress import ip_address

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from recbole_ext.runtime.server import limits
from recbole_ext.runtime.server.refusal import Refused, refusal

_OPEN = ("/health", "/docs", "/openapi.json")
_TOO_LARGE = f"The body has more than {limits.MOST_BYTES:,} bytes. Split the request."


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


class _Budget:
    """The bytes that all requests together may hold."""

    def __init__(self, most: int, what: str) -> None:
        self._most, self._what, self._held = most, what, 0

    @contextmanager
    def share(self) -> Iterator[Callable[[int], None]]:
        """Gives a function by which one request says how many bytes it holds by now."""
        own = 0

        def hold(size: int) -> None:
            nonlocal own
            if size > limits.SMALL_BYTES:
                if self._held - own >= self._most:
                    raise Refused(503, f"The server holds too many large {self._what}. Try again.")
                self._held, own = self._held + size - own, size

        try:
            yield hold
        finally:
            self._held -= own


class Guard:
    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self._app, self._token = app, token
        self._bodies = _Budget(limits.MOST_BYTES_OF_BODIES, "requests")
        self._replies = _Budget(limits.MOST_BYTES_OF_REPLIES, "replies that are not read yet")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        try:
            self._check(scope["path"], Headers(scope=scope))
            reply = await self._answer(scope, receive)
            with self._replies.share() as hold:
                hold(sum(len(message.get("body", b"")) for message in reply))
                await _send_whole(reply, send)
        except Refused as refused:
            await refusal(refused.status, str(refused))(scope, receive, send)

    async def _answer(self, scope: Scope, receive: Receive) -> list[Message]:
        unread: list[Message] = []
        reply: list[Message] = []

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        async def keep(message: Message) -> None:
            reply.append(message)

        with self._bodies.share() as hold:
            try:
                unread.append({"type": "http.request", "body": await _read_whole(receive, hold)})
                await self._app(scope, replay, keep)
            except CancelledError:
                raise Refused(503, "The server is stopping. Try again.") from None
        return reply

    def _check(self, path: str, headers: Headers) -> None:
        if self._token is None:
            # A web page could otherwise reach this port through a name of its own that points here.
            if not is_loopback(re.sub(r":\d+$", "", headers.get("host", "localhost"))):
                raise Refused(403, "With no token, the server answers only as localhost. Give it a token.")
        elif path not in _OPEN:
            scheme, _, given = headers.get("authorization", "").partition(" ")
            if scheme.lower() != "bearer" or not compare_digest(given.strip().encode(), self._token.encode()):
                raise Refused(401, "Send the server's token in the header `Authorization: Bearer TOKEN`.")
        if int(headers.get("content-length", 0)) > limits.MOST_BYTES:
            raise Refused(413, _TOO_LARGE)


async def _read_whole(receive: Receive, hold: Callable[[int], None]) -> bytes:
    body = bytearray()
    while (message := await receive())["type"] != "http.disconnect":
        body += message.get("body", b"")
        # A body that comes in chunks has not said how large it is.
        if len(body) > limits.MOST_BYTES:
            raise Refused(413, _TOO_LARGE)
        hold(len(body))
        if not message.get("more_body"):
            return bytes(body)
    raise Refused(408, "The client has left.")


async def _send_whole(reply: list[Message], send: Send) -> None:
    """Returns once the client has read nearly all of it, since Uvicorn waits for that before each part."""
    # At the server's end, a reply that is under way can only be cut off.
    with suppress(CancelledError):
        while reply:
            await send({**reply.pop(0), "more_body": True})
        await send({"type": "http.response.body"})
