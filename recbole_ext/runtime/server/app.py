"""The ASGI application. It uses no framework, whose import and routing would cost more than the model."""

import asyncio
import os
import sys
from collections.abc import Awaitable, Callable
from contextlib import suppress
from logging import getLogger
from pathlib import Path
from threading import Event, Thread
from time import perf_counter
from typing import Any

from recbole_ext.common.errors import RecboleExtError
from recbole_ext.runtime.server import guard, limits
from recbole_ext.runtime.server.budget import Budget, Share
from recbole_ext.runtime.server.current import CurrentModel
from recbole_ext.runtime.server.metrics import Metrics
from recbole_ext.runtime.server.replies import Refused, Reply
from recbole_ext.runtime.server.request_log import RequestLog
from recbole_ext.runtime.server.routes import METHODS, Request, Routes
from recbole_ext.runtime.server.settings import TOKEN, Settings
from recbole_ext.runtime.server.stopping import stop_with_parent

Message = dict[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]
# A small request gives up Python's lock hundreds of times. Beside a large one, it waits so long each time.
_SECONDS_BETWEEN_SWITCHES = 0.0005


def from_environment() -> "App":
    """Uvicorn calls this in each worker."""
    settings, metrics = Settings.from_environment(), Metrics()
    sys.setswitchinterval(_SECONDS_BETWEEN_SWITCHES)
    stop_with_parent()
    current = CurrentModel(Path(settings.model), settings.open_engine, metrics)
    log = RequestLog(settings.request_log) if settings.request_log else None
    return App(current, metrics, os.environ.get(TOKEN, ""), log)


class App:
    def __init__(
        self, current: CurrentModel, metrics: Metrics, token: str = "", log: RequestLog | None = None
    ) -> None:
        self._current, self._metrics, self._token, self._log = current, metrics, token.encode(), log
        self._routes = Routes(current, metrics, bool(token), log is not None)
        self._bodies = Budget(limits.MOST_BYTES_OF_BODIES, "requests")
        self._replies = Budget(limits.MOST_BYTES_OF_REPLIES, "replies that are not read yet")

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._live(receive, send)
        start = perf_counter()
        with Share(self._replies) as share:
            try:
                reply = await self._answer(scope, receive)
                # Events that are stored must be acknowledged.
                if scope["path"] != "/events":
                    share.hold(len(reply.body))
            except (Exception, asyncio.CancelledError) as error:
                reply = _refusal_for(error).reply
            self._note(scope["path"], reply, perf_counter() - start)
            await _send_whole(reply, send)

    async def _live(self, receive: Receive, send: Send) -> None:
        await receive()
        stopped = Event()
        Thread(target=self._current.follow, args=(stopped,), daemon=True).start()
        await send({"type": "lifespan.startup.complete"})
        await receive()
        stopped.set()
        await send({"type": "lifespan.shutdown.complete"})

    async def _answer(self, scope: Message, receive: Receive) -> Reply:
        method, path, headers = scope["method"], scope["path"], dict(scope["headers"])
        guard.check_headers(method, path, headers, self._token)
        if path not in METHODS:
            raise Refused(404, f"There is no such route. Choose from {', '.join(METHODS)}.")
        if method != METHODS[path]:
            raise Refused(405, f"Ask {path} with {METHODS[path]}.", ((b"allow", METHODS[path].encode()),))
        with Share(self._bodies) as share:
            content, kind = await _read_whole(receive, share), headers.get(b"content-type", b"")
            request = Request(path, content, kind.decode("latin-1"), lambda: _has_left(receive))
            return await self._routes.answer(request)

    def _note(self, path: str, reply: Reply, seconds: float) -> None:
        route = path if path in METHODS else "other"
        self._metrics.count(route, reply.status, seconds)
        if self._log:
            version = reply.version or self._current.served.version
            self._log.add(route, reply.status, seconds, version, reply.logged)


def _refusal_for(error: BaseException) -> Refused:
    if isinstance(error, Refused):
        return error
    if isinstance(error, RecboleExtError):
        return Refused(400, str(error))
    if isinstance(error, asyncio.CancelledError):
        return Refused(503, "The server is stopping. Try again.")
    getLogger("uvicorn.error").error("A request failed.", exc_info=error)
    return Refused(500, "The server failed. Its log says why.")


async def _read_whole(receive: Receive, share: Share) -> bytes:
    body = bytearray()
    while (message := await receive())["type"] != "http.disconnect":
        body += message["body"]
        # A body that comes in chunks has not said how large it is.
        guard.check_size(len(body))
        share.hold(len(body))
        if not message["more_body"]:
            return bytes(body)
    raise Refused(408, "The client has left.")


async def _has_left(receive: Receive) -> bool:
    """Once the body is read, `receive` answers at once only if the client has gone."""
    with suppress(TimeoutError):
        async with asyncio.timeout(0):
            return (await receive())["type"] == "http.disconnect"
    return False


async def _send_whole(reply: Reply, send: Send) -> None:
    """Returns once the client has read nearly all of it, since Uvicorn waits for that before each part."""
    size = len(reply.body)
    headers = [(b"content-type", reply.content_type), (b"content-length", b"%d" % size), *reply.headers]
    is_large = size > limits.SMALL_BYTES
    # At the server's end, a reply that is under way can only be cut off.
    with suppress(asyncio.CancelledError):
        await send({"type": "http.response.start", "status": reply.status, "headers": headers})
        await send({"type": "http.response.body", "body": reply.body, "more_body": is_large})
        if is_large:
            await send({"type": "http.response.body"})
